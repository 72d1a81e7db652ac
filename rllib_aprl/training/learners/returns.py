"""Discounted sums over (steps, games) arrays, as pure functions."""

import numpy as np

from rllib_aprl.arrays import Bools, Floats


def advantages(
    rewards: Floats, values: Floats, ended: Bools, cut_short: Bools, gamma: float, decay: float
) -> Floats:
    """Generalised advantage estimates, with lambda `decay`.

    `values` has one more row than `rewards`, from which an episode that is still going bootstraps.
    Endings are terminal, time-outs included. An episode that was `cut_short` bootstraps from the
    value of its last step.
    """
    carried = gamma * ~ended
    estimates = (rewards + carried * values[1:] - values[:-1]) * ~cut_short
    for step in reversed(range(len(rewards) - 1)):
        estimates[step] += decay * carried[step] * estimates[step + 1]
    return estimates


def running_returns(
    rewards: Floats, ended: Bools, gamma: float, carry: Floats
) -> tuple[Floats, Floats]:
    """R <- gamma R + r within each episode, whose spread scales the rewards; and the next carry."""
    returns = np.empty(rewards.shape)
    for step in range(len(rewards)):
        returns[step] = gamma * carry + rewards[step]
        carry = np.where(ended[step], 0.0, returns[step])
    return returns, carry
