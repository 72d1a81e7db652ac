"""A game in which only a keeper that counts the kicks of its own episode saves them all."""

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from pettingzoo import ParallelEnv

from rllib_aprl import scope
from rllib_aprl.dice import Dice
from rllib_aprl.games import find_game
from rllib_aprl.policies.loading import load_player
from rllib_aprl.policies.python.finding import name_of
from rllib_aprl.policies.trust import trusting_code
from rllib_aprl.rollout import Entrant, Match

GAME = "tests.policies.penalties:Penalties"


def corner(kick):
    """Options are numbered from 1 here. The pattern changes late."""
    return 1 + (kick % 2 if kick < 12 else 2)


class Penalties(ParallelEnv):
    """From 14 to 17 kicks, so that episodes drift apart. A save earns 1. Nobody sees a clock."""

    def __init__(self):
        self.metadata, self.possible_agents = {}, ["keeper", "kicker"]

    def observation_space(self, agent):
        return Dict({"crowd": Discrete(3, start=5), "wind": Box(-1, 1, (2, 2))})

    def action_space(self, agent):
        return Discrete(3, start=1)

    def reset(self, seed=None, options=None):
        self.random = np.random.default_rng(seed)
        self.agents, self.kick = list(self.possible_agents), 0
        self.kicks = self.random.integers(14, 18)
        return self.look(), {agent: {} for agent in self.agents}

    def look(self):
        wind = self.random.uniform(-1, 1, (2, 2)).astype(np.float32)
        seen = {"crowd": int(self.random.integers(5, 8)), "wind": wind}
        return dict.fromkeys(self.possible_agents, seen)

    def step(self, actions):
        saved = float(actions["keeper"] == corner(self.kick))
        self.kick += 1
        both, over = self.possible_agents, bool(self.kick == self.kicks)
        self.agents = [] if over else self.agents
        flags = dict.fromkeys(both, over), dict.fromkeys(both, False)
        return self.look(), {"keeper": saved, "kicker": 0.0}, *flags, {a: {} for a in both}


class Keeper:
    """A bot that saves every kick."""

    def __init__(self):
        self.kick = 0

    def act(self, observation):
        assert observation["crowd"] in (5, 6, 7)
        assert observation["wind"].shape == (2, 2)
        self.kick += 1
        return corner(self.kick - 1)


def play(keeper, episodes=5, kicker="zero", slots=2):
    """More episodes than are played at once, so that slots are used again."""
    game, entrants = find_game(GAME), {}
    with scope.command(), trusting_code():
        for seat, player in zip(game.seats, (keeper, kicker), strict=True):
            entrants[seat.name] = Entrant(load_player(name_of(player, seat.name), game, seat))
    match, finished = Match(game.make_batch(slots), entrants, Dice.from_seed(0), episodes), []
    while not match.over:
        finished += match.play_turn().finished
    return sorted(finished, key=lambda episode: episode.index)


def saves(episodes):
    return [e.sparse_returns["keeper"] + e.dense_returns["keeper"] for e in episodes]


def saves_all(keeper, **settings):
    episodes = play(keeper, **settings)
    return saves(episodes) == [episode.length for episode in episodes]
