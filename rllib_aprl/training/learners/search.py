"""A blind search for one constant torque vector, a pose, from which PPO then starts.

PPO's noise is drawn afresh each step and averages out, so it takes millions of steps to try a new
pose. Here the noise is drawn once per episode, and the distribution is refitted to the winners: the
cross-entropy method. The distribution is the network's own output bias and log deviation, so it is
synced, saved and exported like any other weights.
"""

import copy

import numpy as np
import torch

from rllib_aprl.arrays import Floats, Ints
from rllib_aprl.dice import Dice
from rllib_aprl.policies import Decision, Player
from rllib_aprl.policies.networks import NOISELESS, ActorCritic
from rllib_aprl.training.fragment import Fragment

# The old distribution counts for this many winners, so that a few lucky ones cannot collapse it.
_PRIOR_WINNERS = 8


class PosePlayer(Player):
    """Draws a pose when an episode starts, and holds it in its memory."""

    def __init__(self, network: ActorCritic) -> None:
        self._network = network
        self.memory_size = network.architecture.action_size

    def first_memory(self, episodes: Ints, dice: Dice) -> Floats:
        mean, log_std = _pose_distribution(self._network)
        poses: Floats = mean + np.exp(log_std) * dice.normal(len(mean))
        return poses

    def act(self, observations: Floats, memory: Floats, dice: Dice | None) -> Decision:
        parameters = np.tile(np.hstack(_pose_distribution(self._network)), (len(memory), 1))
        return Decision(memory, memory, parameters)


def refit(network: ActorCritic, batch: Fragment) -> None:
    """Move the pose distribution towards the poses that won."""
    mean, log_std = _pose_distribution(network)
    offsets = batch.actions[batch.results == 1] - mean
    weight = len(offsets) + _PRIOR_WINNERS
    variance = (_PRIOR_WINNERS * np.exp(2 * log_std) + np.square(offsets).sum(axis=0)) / weight
    with torch.no_grad():
        network.policy.head.bias.add_(torch.from_numpy(offsets.sum(axis=0) / weight))
        network.log_std.copy_(torch.from_numpy(np.log(variance) / 2))


def statue(network: ActorCritic) -> ActorCritic:
    """A copy that holds the mean pose, whatever it observes."""
    blind = copy.deepcopy(network).requires_grad_(False)
    blind.policy.head.weight.zero_()
    blind.log_std.fill_(NOISELESS)
    return blind


def _pose_distribution(network: ActorCritic) -> tuple[Floats, Floats]:
    return network.policy.head.bias.detach().numpy(), network.log_std.detach().numpy()
