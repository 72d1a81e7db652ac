"""Small games as users write them, each with a best response that is known."""

import ctypes
import os
import random
import threading
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Text
from pettingzoo import ParallelEnv


class Written(ParallelEnv):
    metadata: ClassVar = {}
    spaces: ClassVar = {}

    def __init__(self):
        self.possible_agents = list(self.spaces)

    def observation_space(self, agent):
        return self.spaces[agent][0]

    def action_space(self, agent):
        return self.spaces[agent][1]

    def reset(self, seed=None, options=None):
        self.agents, self.steps = list(self.possible_agents), 0
        self.random = np.random.default_rng(seed)
        return self.show(), {agent: {} for agent in self.agents}

    def step(self, actions):
        assert set(actions) == set(self.agents)
        assert all(self.action_space(agent).contains(actions[agent]) for agent in actions)
        self.steps += 1
        rewards, terminated, truncated, infos = self.play(actions)
        seen, asked = self.show(), self.agents
        self.agents = [agent for agent in asked if agent not in {*terminated, *truncated}]
        flags = ({agent: agent in chosen for agent in asked} for chosen in (terminated, truncated))
        return seen, rewards, *flags, infos


class Locks(Written):
    """The thief sees a code, and earns 1 for dialling it. The guard pays for that, and for effort.

    The time-out comes with the last reward, so with `length=1` a learner that drops it learns
    nothing.
    """

    spaces: ClassVar = {
        "Guard 1": (Box(0, 1, (2, 2)), Box(-1, 1, (1,))),
        "thief": (
            Dict(code=Discrete(3, start=1), noise=Box(0, 1, (2,))),
            MultiDiscrete([3, 2], start=[1, 0]),
        ),
    }

    def __init__(self, length=3, winner="unsaid"):
        super().__init__()
        self.length, self.winner = length, winner

    def show(self):
        self.code, noise = int(self.random.integers(1, 4)), self.random.random(4, np.float32)
        return {"Guard 1": noise.reshape(2, 2), "thief": {"noise": noise[:2], "code": self.code}}

    def play(self, actions):
        loot = float(actions["thief"][0] == self.code)
        rewards = {"thief": loot, "Guard 1": 1 - loot - abs(actions["Guard 1"][0]) / 10}
        over = self.steps == self.length
        infos = {"thief": {"winner": self.winner}} if over and self.winner != "unsaid" else {}
        return rewards, (), self.agents * over, infos


class Relay(Written):
    """Agent n leaves after n + 1 steps, and is paid its action in each. `judge`'s spaces differ."""

    def __init__(self, runners=3, judge=False):
        self.spaces = dict.fromkeys(range(runners), (Discrete(8), Discrete(3)))
        self.spaces |= {"judge": (Discrete(8), Discrete(9))} if judge else {}
        super().__init__()

    def show(self):
        return dict.fromkeys(self.agents, self.steps)

    def play(self, actions):
        return actions, [self.possible_agents[self.steps - 1]], (), {}


class SinBin(Written):
    """`wing` sits out the steps that are `off`. A move earns 1, and the game lasts 8 steps."""

    spaces: ClassVar = dict.fromkeys(("back", "wing"), (Discrete(9), Discrete(2)))

    def __init__(self, off=(2, 3, 6), manner="terminated"):
        super().__init__()
        self.off, self.manner = off, manner

    def show(self):
        return dict.fromkeys(self.agents, self.steps)

    def step(self, actions):
        on = [agent for agent in self.spaces if agent == "back" or self.steps not in self.off]
        assert list(actions) == on
        self.steps += 1
        on = [agent for agent in self.spaces if agent == "back" or self.steps not in self.off]
        leaving = {agent: self.steps == 8 or agent not in on for agent in actions}
        self.agents = on * (self.steps < 8)
        seen = dict.fromkeys([*actions, *on], self.steps)
        flags = (leaving, {}) if self.manner == "terminated" else ({}, leaving)
        if self.manner == "still listed":  # as a game that respawns at once might
            self.agents = list(self.spaces) * (self.steps < 8)
            seen = dict.fromkeys(self.spaces, self.steps)
            flags = {agent: agent not in on for agent in self.spaces}, {}
        return seen, dict.fromkeys(actions, 1), *flags, {}


class Careless(Written):
    """It ignores its seed for the global streams, and prints."""

    spaces: ClassVar = dict.fromkeys("ab", (Box(0, 1, (1,)), Discrete(2)))

    def show(self):
        print("showing")
        return {agent: np.random.rand(1) for agent in "ab"}  # noqa: NPY002

    def play(self, actions):
        rewards = {"a": random.random(), "b": np.random.rand()}  # noqa: NPY002
        return rewards, self.agents * (self.steps == 2), (), {}


class Faulty(Locks):
    def __init__(self, fault, at=1, winner="unsaid"):
        if fault == "space":
            self.spaces = self.spaces | {"thief": (Text(3), Discrete(2))}
        super().__init__(winner=winner)
        self.fault, self.at = fault, at

    def step(self, actions):
        seen, rewards, *rest = super().step(actions)
        match self.fault if self.steps == self.at else None:
            case "shape":
                seen["Guard 1"] = np.zeros(3)
            case "nan":
                seen["thief"]["noise"] = np.full(2, np.nan)
            case "range":
                seen["thief"]["code"] = 0
            case "part":
                del seen["thief"]["code"]
            case "silent":
                del seen["thief"]
            case "reward":
                rewards["thief"] = np.inf
            case "payee":
                rewards["Thief"] = rewards.pop("thief")
            case "team":
                rewards = {"__all__": 1}
            case "seer":
                seen["guard_1"] = seen["Guard 1"]
            case "terminated" | "truncated":
                rest[self.fault == "truncated"]["robber"] = True
            case "extras":
                seen["common"], rest[2]["common"], rewards["__all__"] = "rain", {"rain": 1}, 1
                rest[2]["winner"] = "thief"
            case "leader":
                rest[2]["thief"] = {"winner": "Guard 1"}
            case "sleep":
                with suppress(Exception):
                    threading.Event().wait()  # the place of the hang
            case "deadlock":  # holding the interpreter's lock, and deaf to signals
                libc, mutex = ctypes.PyDLL(None), ctypes.create_string_buffer(64)
                libc.pthread_mutex_lock(mutex), libc.pthread_mutex_lock(mutex)
            case "crash":
                ctypes.memset(8, 0, 1)  # the place of the crash
            case "old":
                return seen, rewards, rest[0], rest[2]
            case "raise":
                raise KeyError("the lock jammed")
        return seen, rewards, *rest


def calls(config):
    """RLlib's kind, in turns: `caller` sees a card, and is paid after `dealer`'s next move."""
    from ray.rllib.env.multi_agent_env import MultiAgentEnv

    class Calls(MultiAgentEnv):
        def __init__(self):
            super().__init__()
            self.agents = self.possible_agents = ["dealer", "caller"]
            self.observation_spaces = dict.fromkeys(self.agents, Discrete(2))
            self.action_spaces = dict.fromkeys(self.agents, Discrete(2))

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.rounds, self.card = 0, int(self.np_random.integers(2))
            return {"caller": self.card}, {}

        def step(self, actions):
            ((agent, action),) = actions.items()
            if agent == "caller":
                self.right = action == self.card
                return {"dealer": action}, {}, {"__all__": False}, {"__all__": False}, {}
            self.rounds, self.card = self.rounds + 1, int(self.np_random.integers(2))
            rewards = {"caller": float(self.right), "dealer": 1.0 - self.right}
            over = self.rounds == config.get("rounds", 3)
            seen = {} if over else {"caller": self.card}
            return seen, rewards, {"__all__": over}, {"__all__": False}, {}

    return Calls()


class Homesick(Locks):
    """Outside the process `home`, it goes wrong: at once, or when the file `signal` is there."""

    def __init__(self, home, elsewhere, signal=None):
        super().__init__()
        self.fault, self.signal = os.getpid() != home and elsewhere, signal
        assert self.fault != "cannot be made"

    def play(self, actions):
        rewards, *rest = super().play(actions)
        match self.fault if self.signal is None or Path(self.signal).exists() else None:
            case "differs":
                rewards["thief"] += 1
            case "fails":
                raise ValueError("far from home")
            case "exits":
                os._exit(1)
        return rewards, *rest
