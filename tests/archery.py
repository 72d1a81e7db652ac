"""A game in which skill is slow to find by trial, and quick to copy."""

import numpy as np
import torch
from gymnasium.spaces import Box
from pettingzoo import ParallelEnv

from rllib_aprl.games import find_game
from rllib_aprl.policies.exported import export_policy
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.policies.networks import NOISELESS, ActorCritic, NetworkSpec

GAME, SIZE = "tests.archery:Archery", 8
SHORT = 0.7  # of the way to the target, as far as the victims shoot


class Archery(ParallelEnv):
    """Both shoot once at a target that both see. Each earns the other's miss, less its own."""

    possible_agents = ("left", "right")

    def observation_space(self, agent):
        return Box(-1, 1, (SIZE,))

    action_space = observation_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        self.target = np.random.default_rng(seed).uniform(-1, 1, SIZE).astype(np.float32)
        return dict.fromkeys(self.agents, self.target), {}

    def step(self, actions):
        both, self.agents = self.possible_agents, []
        left, right = (float(np.abs(actions[seat] - self.target).mean()) for seat in both)
        seen, over, cut = (dict.fromkeys(both, value) for value in (self.target, True, False))
        return seen, {"left": right - left, "right": left - right}, over, cut, {}


def archer(observations):
    return SHORT * observations


def trained_archer(folder):
    sizes = {"observation_size": SIZE, "action_size": SIZE}
    network = ActorCritic(NetworkSpec(**sizes, hidden=(), observation_clip=None))
    with torch.no_grad():
        for weights in network.parameters():
            weights.zero_()
        network.policy.head.weight.copy_(SHORT * torch.eye(SIZE))
        network.log_std.fill_(NOISELESS)
    game = find_game(GAME)
    export_policy(folder, NetworkPlayer(network), game, game.seats[0], None)
    return folder
