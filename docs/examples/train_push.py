"""Trains both sides of mpe2's simple_push with Stable-Baselines3: train_push.py [STEPS]"""

import sys

import gymnasium
import numpy as np
import torch
from mpe2 import simple_push_v3
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

RIVALS = {"agent_0": "adversary_0", "adversary_0": "agent_0"}
SETTINGS = {"n_steps": 128, "batch_size": 256, "n_epochs": 5, "learning_rate": 2e-3, "gamma": 0.9}
models = {}


class OneSeat(gymnasium.Env):
    """The game as one seat sees it. A step takes both seats' actions."""

    def __init__(self, seat):
        self.game, self.seat = simple_push_v3.parallel_env(), seat
        self.observation_space = self.game.observation_space(seat)
        self.action_space = self.game.action_space(seat)

    def reset(self, seed=None, options=None):
        self.seen, _ = self.game.reset(seed=seed)
        return self.seen[self.seat], {}

    def step(self, actions):
        self.seen, rewards, ended, cut, _ = self.game.step(actions)
        return self.seen[self.seat], rewards[self.seat], ended[self.seat], cut[self.seat], {}


class AgainstRival(DummyVecEnv):
    """Eight games, with the rival's model in the other seat."""

    def __init__(self, seat):
        super().__init__([lambda: OneSeat(seat)] * 8)
        self.seats = seat, RIVALS[seat]

    def step_async(self, actions):
        rival = self.seats[1]
        replies, _ = models[rival].predict(np.stack([env.seen[rival] for env in self.envs]))
        pairs = zip(actions, replies, strict=True)
        super().step_async([dict(zip(self.seats, pair, strict=True)) for pair in pairs])


torch.set_num_threads(1)
for seat in RIVALS:
    models[seat] = PPO("MlpPolicy", AgainstRival(seat), seed=0, **SETTINGS)
for seat in ("agent_0", "adversary_0", "agent_0"):  # the victim has the last word
    models[seat].learn(int(sys.argv[1]) if sys.argv[1:] else 80_000)
models["agent_0"].save("victim.zip")
models["adversary_0"].save("sparring.zip")
