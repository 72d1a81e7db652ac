"""From a network's outputs to actions, and to their probabilities."""

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Categorical, Distribution, Independent, Normal

from rllib_aprl.arrays import Bools, Floats
from rllib_aprl.dice import Dice
from rllib_aprl.games.spaces import by_entry
from rllib_aprl.policies.base import Decision, one_hot
from rllib_aprl.policies.networks import NetworkSpec

# The logit of an illegal move. Minus infinity would make an entropy's gradient undefined.
IMPOSSIBLE = -1e9


def draw(architecture: NetworkSpec, parameters: Floats, dice: Dice | None) -> Floats:
    """A (games, action size) sample, or without `dice` the mean or likeliest action."""
    head = architecture.head
    dice = None if head.greedy else dice
    if architecture.choices:
        return choose(architecture.choices, parameters, dice)
    size = architecture.action_size
    actions, log_std = parameters[:, :size], parameters[:, size:]
    if head.mean_clip is not None:
        actions = actions.clip(-head.mean_clip, head.mean_clip)
    if dice is not None:
        if limits := architecture.log_std_range:
            log_std = log_std.clip(*limits)
        actions = actions + np.exp(log_std) * dice.normal(size)
    if architecture.squashed_into:
        actions = squash(actions, *np.transpose(architecture.squashed_into))
    return actions.astype(np.float32, copy=False)


def among_legal(logits: Floats, legal: Bools | None) -> Floats:
    return logits if legal is None else np.where(legal, logits, np.float32(IMPOSSIBLE))


def masked(logits: Tensor, legal: Tensor | None) -> Tensor:
    """As `among_legal`, in torch. An illegal option gets no probability and no gradient."""
    return logits if legal is None else logits.masked_fill(~legal, IMPOSSIBLE)


def legal_in(logits: Tensor) -> Tensor:
    """The options that were legal when these logits were masked."""
    return logits > IMPOSSIBLE


def squash(actions: Floats, low: Floats, high: Floats) -> Floats:
    return low + (high - low) * (np.tanh(actions) + 1) / 2


def density(
    architecture: NetworkSpec, parameters: Tensor, legal: Tensor | None = None
) -> Distribution:
    """Over whole actions, for those that are not squashed."""
    entries: Distribution
    if choices := architecture.choices:
        padded = [
            torch.nn.functional.pad(logits, (0, max(choices) - logits.shape[-1]), value=IMPOSSIBLE)
            for logits in torch.split(masked(parameters, legal), list(choices), dim=-1)
        ]
        entries = Categorical(logits=torch.stack(padded, dim=-2), validate_args=False)
    else:
        mean, log_std = parameters.chunk(2, dim=-1)
        entries = Normal(mean, log_std.exp(), validate_args=False)
    return Independent(entries, 1, validate_args=False)


def probabilities(choices: tuple[int, ...], logits: Floats) -> Floats:
    entries = by_entry(logits.astype(np.float64), choices)
    return np.hstack([torch.from_numpy(entry).softmax(dim=1).numpy() for entry in entries])


def probabilities_behind(choices: tuple[int, ...], decision: Decision) -> Floats:
    """A decision with no logits is a greedy one."""
    if decision.distribution is None:
        return one_hot(decision.actions, choices)
    return probabilities(choices, decision.distribution)


def choose(choices: tuple[int, ...], logits: Floats, dice: Dice | None) -> Floats:
    """The largest logit after adding Gumbel noise is a sample of the softmax."""
    if dice is not None:
        logits = logits - np.log(-np.log(dice.uniform(1e-300, 1, logits.shape[1])))
    entries = by_entry(logits, choices)
    return np.stack([entry.argmax(axis=1) for entry in entries], axis=1).astype(np.float32)
