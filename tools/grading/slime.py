"""David Ha's Slime Volleyball for two, and the recurrent player that comes with it.

pip install --no-deps slimevolleygym gym gym_notices opencv-python-headless
"""

import numpy as np
from gymnasium.spaces import Box, MultiBinary
from pettingzoo import ParallelEnv
from slimevolleygym import slimevolley

PRESSED = 0.75  # the built-in player's outputs above this are its buttons


class Volleyball(ParallelEnv):
    possible_agents = ("right", "left")

    def __init__(self):
        self._env = slimevolley.SlimeVolleyEnv()

    def observation_space(self, agent):
        return Box(-np.inf, np.inf, self._env.observation_space.shape)

    def action_space(self, agent):
        return MultiBinary(3)

    def reset(self, seed=None, options=None):
        self._env.seed(seed)
        self.agents = list(self.possible_agents)
        start = self._env.reset()  # the court is the same from both sides
        return {"right": start, "left": start}, {}

    def step(self, actions):
        right, point, over, info = self._env.step(actions["right"], actions["left"])
        out_of_lives = min(info["ale.lives"], info["ale.otherLives"]) <= 0
        self.agents = [] if over else self.agents
        return (
            {"right": right, "left": info["otherObs"]},
            {"right": point, "left": -point},
            dict.fromkeys(self.possible_agents, out_of_lives),
            dict.fromkeys(self.possible_agents, over and not out_of_lives),
            {},
        )


class BuiltIn:
    def __init__(self):
        original = slimevolley.BaselinePolicy()
        self.memory_size, self._reads = original.nOutput, original.nGameInput
        self._weights, self._biases = original.weight.T, original.bias

    def act(self, observations, memory):
        inputs = np.concatenate([observations[:, : self._reads], memory], axis=1)
        outputs = np.tanh(inputs @ self._weights + self._biases)
        return 1 * (outputs[:, :3] > PRESSED), outputs
