"""Small games with turns, legal moves, pictures or teams, as users write them."""

from typing import ClassVar

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from pettingzoo import AECEnv
from pettingzoo.utils import BaseParallelWrapper, turn_based_aec_to_parallel

from tests.own_games import Written


class Raffle(AECEnv):
    """Luck picks each mover, and makes agents join and leave. Even looking uses up some of it.

    A move must not repeat the one before. It earns its number, and costs each other agent 0.5.
    """

    metadata: ClassVar = {"name": "raffle"}
    render_mode = None

    def __init__(self, fault=None, luck=0.15):
        self.possible_agents, self.fault, self.luck = ["a", "b", "c"], fault, luck

    def observation_space(self, agent):
        return Box(0, 1, (1,))

    def action_space(self, agent):
        return Discrete(3)

    def observe(self, agent):
        return self.random.random(1, np.float32)

    def reset(self, seed=None, options=None):
        self.random = np.random.default_rng(None if self.fault == "unseeded" else seed)
        self.agents, self.moves, self.late, self._skip_agent_selection = [], 0, ["c"], None
        self.rewards, self._cumulative_rewards, self.infos = {}, {}, {}
        self.terminations, self.truncations = {}, {}
        for agent in "ab":
            self.join(agent)
        self._cumulative_rewards["b"] = 7  # a head start
        if self.random.random() < self.luck:
            self.terminations = dict.fromkeys("ab", True)
        self.agent_selection = "a"

    def join(self, agent):
        self.agents.append(agent)
        self.rewards[agent] = self._cumulative_rewards[agent] = 0
        self.terminations[agent] = self.truncations[agent] = False
        self.infos[agent] = {}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            return None if self.fault == "undead" else self._was_dead_step(action)
        assert self.infos[mover].get("action_mask", np.ones(3))[action]
        self.moves += 1
        if self.fault != "uncleared":
            self._cumulative_rewards[mover] = 0
        self.rewards = dict.fromkeys(self.agents, -0.5) | {mover: action}
        if self.late and self.random.random() < 2 * self.luck:
            self.join(self.late.pop())
        self.infos = {
            agent: {"action_mask": np.int8(np.arange(3) != action)} for agent in self.agents
        }
        self.terminations[mover] = bool(self.random.random() < self.luck)
        self.truncations = dict.fromkeys(self.agents, self.moves == 9)
        self._accumulate_rewards()
        living = [agent for agent in self.agents if not self.terminations[agent]]
        self.agent_selection = str(self.random.choice(living or self.agents))
        if self.fault == "abrupt" and self.moves == 2:
            self.agents = []
        else:
            self._deads_step_first()
        return None


def wrapped(**arguments):
    return turn_based_aec_to_parallel(Raffle(**arguments))


def twice_wrapped():
    import pettingzoo

    return BaseParallelWrapper(
        turn_based_aec_to_parallel(pettingzoo.make("aec", "classic/tictactoe-v3"))
    )


class Doors(Written):
    """One move is legal, and earns 1. In the info, the mask comes only from step `after` on."""

    def __init__(self, place="observation", key="action_mask", moves="one", after=0, mask=None):
        self.place, self.key, self.moves, self.after, self.mask = place, key, moves, after, mask
        actions = Discrete(4, start=1) if moves == "one" else MultiDiscrete([3, 2])
        flags = MultiBinary(4 if moves == "one" else 5)
        if moves == "tuple":
            flags = Tuple([MultiBinary(3), MultiBinary(2)])
        clock = Discrete(9)
        seen = {
            "observation": Dict({"a": clock, key: flags}),
            "nested": Dict(a=clock, b=Dict({key: flags})),
            "info": clock,
        }[place]
        self.spaces = dict.fromkeys("pq", (seen, actions))
        super().__init__()

    def open_doors(self):
        if self.moves == "one":
            return np.eye(4, dtype=np.int8)[self.steps % 4] if self.mask is None else self.mask
        parts = np.eye(3, dtype=np.int8)[self.steps % 3], np.eye(2, dtype=np.int8)[self.steps % 2]
        return parts if self.moves == "tuple" else np.concatenate(parts)

    def show(self):
        mask = {self.key: self.open_doors()}
        seen = {"observation": {"a": self.steps, **mask}, "nested": {"a": self.steps, "b": mask}}
        return dict.fromkeys("pq", seen.get(self.place, self.steps))

    def told(self):
        shown = self.place == "info" and self.steps >= self.after
        return {agent: {self.key: self.open_doors()} if shown else {} for agent in "pq"}

    def reset(self, seed=None, options=None):
        return super().reset(seed)[0], self.told()

    def play(self, actions):
        before = self.steps - 1
        right = [before % 4 + 1] if self.moves == "one" else [before % 3, before % 2]
        rewards = {agent: float(np.array_equal(np.ravel(actions[agent]), right)) for agent in "pq"}
        return rewards, self.agents * (self.steps == 6), (), self.told()


class Screen(Written):
    """Each sees random bytes, and earns the number of buttons that it presses."""

    def __init__(self, shape=(20, 24, 3), beside=None):
        seen = Box(0, 255, shape, np.uint8)
        if beside:
            other = {"bytes": Discrete(3), "floats": Box(-1, 1, (3,))}[beside]
            seen = Dict(a=other, view=seen)
        self.spaces = dict.fromkeys("pq", (seen, MultiBinary([2, 2])))
        super().__init__()

    def show(self):
        space = self.spaces["p"][0]
        space.seed(int(self.random.integers(1000)))
        return dict.fromkeys("pq", space.sample())

    def play(self, actions):
        return {agent: actions[agent].sum() for agent in "pq"}, self.agents, (), {}


class Bids(Written):
    """One step, in which each of four earns its own move."""

    spaces: ClassVar = dict.fromkeys("abcd", (Discrete(1), Discrete(9)))

    def __init__(self, winner=None):
        super().__init__()
        self.winner = winner

    def show(self):
        return dict.fromkeys("abcd", 0)

    def play(self, actions):
        return actions, self.agents, (), {"winner": self.winner} if self.winner else {}
