"""A blind search for one constant action, a pose, from which PPO then starts.

PPO's noise is drawn afresh each step and averages out, so it takes millions of steps to try a new
pose. Here the noise is drawn once per episode, and the distribution is refitted to the winners: the
cross-entropy method. The distribution is the network's own output bias and log deviation, so it is
synced, saved and exported like any other weights. For discrete actions the bias holds logits.
"""

import copy

import numpy as np
import torch

from rllib_aprl.arrays import Floats, Ints
from rllib_aprl.dice import Dice
from rllib_aprl.policies import Decision, Player, distributions
from rllib_aprl.policies.networks import NOISELESS, ActorCritic
from rllib_aprl.training.fragment import Fragment

# The old distribution counts for this many winners, so that a few lucky ones cannot collapse it.
_PRIOR_WINNERS = 8
# No option falls further than this below the likeliest, so that PPO can still come to try it.
LOWEST_LOGIT = -4.0


class PosePlayer(Player):
    """Draws a pose when an episode starts, and holds it in its memory."""

    def __init__(self, network: ActorCritic) -> None:
        self._network = network
        self.memory_size = network.architecture.action_size

    def first_memory(self, episodes: Ints, dice: Dice) -> Floats:
        return distributions.draw(self._network.architecture, self._parameters(len(episodes)), dice)

    def act(self, observations: Floats, memory: Floats, dice: Dice | None) -> Decision:
        return Decision(memory, memory, self._parameters(len(memory)))

    def _parameters(self, games: int) -> Floats:
        return np.tile(np.hstack(_pose_distribution(self._network)), (games, 1))


def refit(network: ActorCritic, batch: Fragment) -> None:
    """Move the pose distribution towards the poses that won."""
    winners = batch.actions[batch.results == 1]
    with torch.no_grad():
        (_refit_options if network.architecture.choices else _refit_gaussian)(network, winners)


def statue(network: ActorCritic) -> ActorCritic:
    """A copy that holds the mean or likeliest pose, whatever it observes."""
    blind = copy.deepcopy(network).requires_grad_(False)
    blind.policy.head.weight.zero_()
    blind.log_std.fill_(NOISELESS)
    for logits in _logits_by_entry(blind):
        likeliest = int(logits.argmax())
        logits.fill_(NOISELESS)[likeliest] = 0
    return blind


def _refit_gaussian(network: ActorCritic, winners: Floats) -> None:
    mean, log_std = _pose_distribution(network)
    offsets = winners - mean
    weight = len(offsets) + _PRIOR_WINNERS
    variance = (_PRIOR_WINNERS * np.exp(2 * log_std) + np.square(offsets).sum(axis=0)) / weight
    network.policy.head.bias.add_(torch.from_numpy(offsets.sum(axis=0) / weight))
    network.log_std.copy_(torch.from_numpy(np.log(variance) / 2))


def _refit_options(network: ActorCritic, winners: Floats) -> None:
    for logits, options in zip(_logits_by_entry(network), winners.T, strict=True):
        wins = torch.from_numpy(np.bincount(options.astype(np.int64), minlength=len(logits)))
        weights = wins + _PRIOR_WINNERS * logits.softmax(0)
        logits.copy_((weights / weights.max()).log().clamp(min=LOWEST_LOGIT))


def _logits_by_entry(network: ActorCritic) -> list[torch.Tensor]:
    """Views of the bias. There are none if the actions are continuous."""
    choices = network.architecture.choices
    return list(torch.split(network.policy.head.bias.detach(), list(choices))) if choices else []


def _pose_distribution(network: ActorCritic) -> tuple[Floats, Floats]:
    return network.policy.head.bias.detach().numpy(), network.log_std.detach().numpy()
