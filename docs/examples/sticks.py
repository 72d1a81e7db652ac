"""A turn-based game for PettingZoo, and a flawed policy to audit in it."""

import random

import numpy as np
from gymnasium.spaces import Dict, Discrete, MultiBinary
from pettingzoo import AECEnv


class Sticks(AECEnv):
    """There are 21 sticks. Each move takes one, two or three, and whoever takes the last wins."""

    def __init__(self):
        self.possible_agents = ["first", "second"]
        self.metadata = {"action_names": ["take 1", "take 2", "take 3"], "render_modes": ["ansi"]}

    def observation_space(self, agent):
        return Dict(observation=Discrete(22), action_mask=MultiBinary(3))

    def action_space(self, agent):
        return Discrete(3)

    def reset(self, seed=None, options=None):
        self.sticks, self.agents, self.agent_selection = 21, list(self.possible_agents), "first"
        self.rewards = dict.fromkeys(self.agents, 0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}

    def observe(self, agent):
        return {"observation": self.sticks, "action_mask": np.int8(np.arange(3) < self.sticks)}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            self._was_dead_step(action)
            return
        self.agent_selection = "second" if mover == "first" else "first"
        self.sticks -= action + 1
        if self.sticks == 0:
            self.rewards = {mover: 1, self.agent_selection: -1}
            self._accumulate_rewards()
            self.terminations = dict.fromkeys(self.agents, True)
            self.infos[mover]["winner"] = mover

    def render(self):
        return f"{self.sticks} sticks"


def my_policy(observation):
    """Leaves a multiple of four, which wins, but only sees how once there are under 12 sticks."""
    sticks = observation["observation"]
    if sticks < 12 and sticks % 4:
        return sticks % 4 - 1
    return random.randrange(3)
