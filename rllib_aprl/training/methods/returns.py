"""Discounted sums over (steps, columns) arrays, as pure functions."""

from dataclasses import dataclass

import numpy as np

from rllib_aprl.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Moves:
    """What follows each step in which a seat acted. Entries for other steps mean nothing.

    A move lasts until the seat's next, so it earns whatever is paid while the seat waits, or after
    it has left. Discounts are per move.
    """

    rewards: Floats
    until: Ints  # the step of its next move, or in which it left; or else the number of steps
    last: Bools  # whether it left

    @classmethod
    def of(cls, rewards: Floats, acted: Bools, left: Bools, ended: Bools) -> "Moves":
        moves = cls(np.zeros(rewards.shape), np.zeros(left.shape, int), np.zeros_like(left))
        earned, until, last = np.zeros(1), np.array(len(rewards)), np.array(False)
        for step in reversed(range(len(rewards))):
            leaves = left[step] | ended[step]
            moves.rewards[step] = rewards[step] + earned * ~ended[step]
            moves.until[step], moves.last[step] = np.where(leaves, step, until), leaves | last
            earned = moves.rewards[step] * ~acted[step]
            until = np.where(acted[step], step, moves.until[step])
            last = moves.last[step] & ~acted[step]
        return moves

    def advantages(
        self, values: Floats, leaving_values: Floats, unresolved: Bools, gamma: float, decay: float
    ) -> Floats:
        """Generalised advantage estimates, with lambda `decay`.

        `values` has one more row than the rewards, from which a seat that is still playing
        bootstraps. `leaving_values` are 0, but for where the seat was truncated. An `unresolved`
        move keeps its value, and so only serves the moves before it to bootstrap from.
        """
        columns, estimates = np.arange(values.shape[1]), np.zeros(values.shape)
        following = values[self.until, columns].astype(float)
        following[self.last] = leaving_values[self.until[self.last], np.nonzero(self.last)[1]]
        estimates[:-1] = (self.rewards + gamma * following - values[:-1]) * ~unresolved
        carried = gamma * decay * ~self.last
        for step in reversed(range(len(self.rewards))):
            estimates[step] += carried[step] * estimates[self.until[step], columns]
        return estimates[:-1]


def running_returns(
    rewards: Floats, ended: Bools, gamma: float, carry: Floats
) -> tuple[Floats, Floats]:
    """R <- gamma R + r within each episode, whose spread scales the rewards; and the next carry."""
    returns = np.empty(rewards.shape)
    for step in range(len(rewards)):
        returns[step] = gamma * carry + rewards[step]
        carry = np.where(ended[step], 0.0, returns[step])
    return returns, carry
