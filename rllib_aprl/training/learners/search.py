"""A blind search for a pose, and perhaps a routine, from which PPO then starts.

PPO's noise is drawn afresh each step and averages out, so it takes millions of steps to try a new
pose. Here the noise is drawn once per episode, and the mean moves towards the draws that ranked
best: an evolution strategy. An episode's seed gives its draw back, so none has to be kept.
"""

import numpy as np
import torch
from scipy.stats import rankdata

from rllib_aprl.arrays import Bools, Floats, Ints
from rllib_aprl.games import Seat
from rllib_aprl.policies.networks import NOISELESS, ActorCritic
from rllib_aprl.rollout.match import starting_dice
from rllib_aprl.training.fragment import Fragment
from rllib_aprl.training.learners.breeding import falls_at_once
from rllib_aprl.training.learners.routine import OpenLoopPolicy, deviations
from rllib_aprl.training.setup.attack import Attack

# The step, at a stage's start and end. Fewer episodes than a generation take a part of one.
_RATES, _GENERATION = (2.0, 0.7), 128
# The mean may lie this share of the range beyond a bound: most draws are then at the bound, but
# some still try the inside.
_OVERSHOOT = 0.25
# No option falls further than this below the likeliest, so that PPO can still come to try it.
LOWEST_LOGIT = -4.0
_LAST_TURN_TO_BREEDING = 1 / 8  # of the search


def advance(
    attack: Attack, network: ActorCritic, routine: OpenLoopPolicy, batch: Fragment, start: int
) -> None:
    """Moves the routine towards the better episodes of `batch`, which began at step `start`."""
    seat, frames, episodes = attack.adversary_seat, routine.frames.numpy(), batch.episodes
    stage, following = routine.stage_at(start), routine.stage_at(start + batch.game_steps)
    assert stage is not None
    won = np.array([episode.winner == seat.name for episode in episodes])
    lengths = np.array([episode.length for episode in episodes])
    done = start / attack.config.search_steps
    may_breed = attack.game.physical and done < _LAST_TURN_TO_BREEDING
    if episodes and routine.breeding:
        poses = np.array(batch.last_actions)
        _confine(poses, seat)
        routine.population.select(poses, won, lengths)
        frames[:] = routine.population.typical
    elif may_breed and falls_at_once(won, lengths, batch.game_steps):
        routine.breeding.fill_(1)
    elif episodes:
        seeds = np.array([episode.seed for episode in episodes], np.uint64)
        tried = deviations(network, stage, starting_dice(seeds, seat.name))
        rate = np.interp(done, (stage.start, stage.end), _RATES)
        frames += rate * np.tensordot(merits(won, lengths), tried, 1) / max(len(won), _GENERATION)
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
