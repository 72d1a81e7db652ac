"""A team game and a game of pictures, each learned in a few thousand steps."""

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from pettingzoo import ParallelEnv


class Keys(ParallelEnv):
    """Each thief sees a number of its own, and is paid for naming it. The best-paid seat wins."""

    possible_agents = ("guard", "ann", "bob")
    metadata = {}  # noqa: RUF012

    def __init__(self, bob_sees=3):
        self.sizes = {"guard": 3, "ann": 3, "bob": bob_sees}

    def observation_space(self, agent):
        return Discrete(self.sizes[agent])

    def action_space(self, agent):
        return Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        random = np.random.default_rng(seed)
        self.keys = {agent: random.integers(3) for agent in self.agents}
        return self.keys, {}

    def step(self, actions):
        rewards = {agent: float(actions[agent] == self.keys[agent]) for agent in ("ann", "bob")}
        winner = next((agent for agent in ("bob", "ann") if rewards[agent]), "guard")
        self.agents, everyone = [], self.possible_agents
        infos = {agent: {"winner": winner} for agent in everyone}
        return self.keys, rewards, dict.fromkeys(everyone, True), {}, infos


class Spot(ParallelEnv):
    """The seer is paid for saying which half of a picture is lit. Two steps, then time is up."""

    possible_agents = ("idler", "seer")
    metadata = {}  # noqa: RUF012

    def __init__(self, size=36, steers=False, clock=False):
        self.size, self.steers, self.clock = size, steers, clock

    def observation_space(self, agent):
        picture = Box(0, 255, (self.size, self.size, 4), np.uint8)
        return Dict(picture=picture, clock=Box(0, 99, (1,))) if self.clock else picture

    def action_space(self, agent):
        return Box(-1, 1, (1,)) if self.steers else Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        self.random = np.random.default_rng(seed)
        return self.shown(), {}

    def step(self, actions):
        right = float(np.ravel(actions["seer"])[0] > 0) == self.lit
        self.time += 1
        self.agents = self.agents if self.time < 2 else []
        over = dict.fromkeys(self.possible_agents, not self.agents)
        return self.shown(), {"seer": 2.0 * right - 1}, {}, over, {}

    def shown(self):
        self.lit, picture = self.random.integers(2), np.zeros((self.size, self.size, 4), np.uint8)
        np.array_split(picture, 2)[self.lit][:] = 200
        seen = {"picture": picture, "clock": np.float32([50 + self.time])}
        return dict.fromkeys(self.possible_agents, seen if self.clock else picture)
