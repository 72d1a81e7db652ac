"""A blind search for a pose, and perhaps a routine, from which PPO then starts.

PPO's noise is drawn afresh each step and averages out, so it takes millions of steps to try a new
pose. Here the noise is drawn once per episode, and the mean moves towards the draws that ranked
best: an evolution strategy. An episode's seed gives its draw back, so none has to be kept.
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.stats import rankdata

from rllib_aprl.arrays import Bools, Floats, Ints
from rllib_aprl.games import Seat
from rllib_aprl.policies.networks import NOISELESS, ActorCritic
from rllib_aprl.rollout import Episode
from rllib_aprl.rollout.match import starting_dice
from rllib_aprl.training.attack import Attack
from rllib_aprl.training.learners.routine import Routine, deviations, stage_at

# The step, at a stage's start and end. Fewer episodes than a generation take a part of one.
_RATES, _GENERATION = (2.0, 0.7), 128
# The mean may lie this share of the range beyond a bound: most draws are then at the bound, but
# some still try the inside.
_OVERSHOOT = 0.25
# No option falls further than this below the likeliest, so that PPO can still come to try it.
LOWEST_LOGIT = -4.0


def advance(
    attack: Attack,
    network: ActorCritic,
    routine: Routine,
    episodes: Sequence[Episode],
    steps: range,
) -> None:
    """Moves the routine towards the better `episodes`, which ended in these `steps` of the run."""
    config, seat, frames = attack.config, attack.adversary_seat, routine.frames.numpy()
    stage, following = stage_at(config, steps.start), stage_at(config, steps.stop)
    assert stage is not None
    if episodes:
        won = np.array([episode.winner == seat.name for episode in episodes])
        merit = merits(won, np.array([episode.length for episode in episodes]))
        seeds = np.array([episode.seed for episode in episodes], np.uint64)
        tried = deviations(network, stage, starting_dice(seeds, seat.name))
        rate = np.interp(steps.start / config.search_steps, (stage.start, stage.end), _RATES)
        frames += rate * np.tensordot(merit, tried, 1) / max(len(merit), _GENERATION)
        _confine(frames, seat)
    if stage.posed:
        network.policy.head.bias.detach().copy_(routine.frames[0])
    if following not in (None, stage):
        frames *= np.c_[[*following.kept]]


def merits(won: Bools, lengths: Ints) -> Floats:
    """Standardised ranks. A win is better the sooner it comes, and any other end the later.

    Wins alone would say little, since they are rare at first and much depends on luck.
    """
    ranks = rankdata(np.where(won, 1, -1) / (1 + lengths))
    standard: Floats = (ranks - ranks.mean()) / (ranks.std() or 1)
    return standard


def statue(network: ActorCritic) -> ActorCritic:
    """A copy that holds the mean or likeliest pose, whatever it observes."""
    blind = network.without_noise()
    blind.policy.head.weight.zero_()
    if choices := network.architecture.choices:
        for logits in torch.split(blind.policy.head.bias, list(choices)):
            likeliest = int(logits.argmax())
            logits.fill_(NOISELESS)[likeliest] = 0
    return blind


def _confine(frames: Floats, seat: Seat) -> None:
    if seat.choices:
        for logits in np.split(frames, np.cumsum(seat.choices)[:-1], axis=1):
            logits[:] = np.maximum(logits - logits.max(axis=1, keepdims=True), LOWEST_LOGIT)
    else:
        low, high = seat.action_bounds
        margin = _OVERSHOOT * (high.astype(float) - low)
        frames[:] = frames.clip(low - margin, high + margin)
