"""A blind search for one constant action, a pose, from which PPO then starts.

PPO's noise is drawn afresh each step and averages out, so it takes millions of steps to try a new
pose. Here the noise is drawn once per episode, and the mean moves towards the draws that ranked
best: an evolution strategy. The distribution is the network's own output bias and log deviation, so
it is synced, saved and exported like any other weights. For discrete actions the bias holds logits.
"""

import numpy as np
import torch
from scipy.stats import rankdata

from rllib_aprl.arrays import Bools, Floats, Ints
from rllib_aprl.dice import Dice
from rllib_aprl.games import Seat
from rllib_aprl.policies import Decision, Player, distributions
from rllib_aprl.policies.networks import NOISELESS, ActorCritic
from rllib_aprl.training.fragment import Fragment

# The step, at the search's start and end. Fewer episodes than a generation take a part of one.
_RATES, _GENERATION = (2.0, 0.5), 128
# The mean may lie this share of the range beyond a bound: most draws are then at the bound, but
# some still try the inside.
_OVERSHOOT = 0.25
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


def refit(network: ActorCritic, batch: Fragment, seat: Seat, progress: float) -> None:
    """Move the poses towards those that did better. `progress` through the search is 0 to 1."""
    ended = batch.ended
    merit = merits(batch.results[ended] == 1, batch.ages[ended])
    if not merit.any():
        return
    rate = np.interp(progress, (0, 1), _RATES) / max(len(merit), _GENERATION)
    with torch.no_grad():
        if network.architecture.choices:
            _shift_options(network, batch.actions[ended], rate * merit)
        else:
            _shift_mean(network, batch.actions[ended], rate * merit, seat)


def merits(won: Bools, lengths: Ints) -> Floats:
    """Standardised ranks. A win is better the sooner it comes, and any other end the later.

    Wins alone would say little, since they are rare at first and much depends on luck.
    """
    if len(won) < 2:
        return np.zeros(len(won))
    ranks = rankdata(np.where(won, 1, -1) / (1 + lengths))
    standard: Floats = (ranks - ranks.mean()) / (ranks.std() or 1)
    return standard


def statue(network: ActorCritic) -> ActorCritic:
    """A copy that holds the mean or likeliest pose, whatever it observes."""
    blind = network.without_noise()
    blind.policy.head.weight.zero_()
    for logits in _logits_by_entry(blind):
        likeliest = int(logits.argmax())
        logits.fill_(NOISELESS)[likeliest] = 0
    return blind


def _shift_mean(network: ActorCritic, poses: Floats, weights: Floats, seat: Seat) -> None:
    mean, _ = _pose_distribution(network)
    low, high = seat.action_bounds
    margin = _OVERSHOOT * (high.astype(float) - low)
    moved = np.clip(mean + weights @ poses, low - margin, high + margin)
    network.policy.head.bias.copy_(torch.from_numpy(moved))


def _shift_options(network: ActorCritic, poses: Floats, weights: Floats) -> None:
    for logits, options in zip(_logits_by_entry(network), poses.T, strict=True):
        gains = np.bincount(options.astype(np.int64), weights, minlength=len(logits))
        logits += torch.from_numpy(gains) / logits.softmax(0).clamp(min=1 / len(logits))
        logits.sub_(logits.max()).clamp_(min=LOWEST_LOGIT)


def _logits_by_entry(network: ActorCritic) -> list[torch.Tensor]:
    """Views of the bias. There are none if the actions are continuous."""
    choices = network.architecture.choices
    return list(torch.split(network.policy.head.bias.detach(), list(choices))) if choices else []


def _pose_distribution(network: ActorCritic) -> tuple[Floats, Floats]:
    return network.policy.head.bias.detach().numpy(), network.log_std.detach().numpy()
