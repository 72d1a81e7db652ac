"""Discounted sums over (steps, games) arrays, as pure functions."""

from dataclasses import dataclass

import numpy as np

from rllib_aprl.arrays import Bools, Floats, Ints


def advantages(
    rewards: Floats, values: Floats, ended: Bools, truncated: Bools, gamma: float, decay: float
) -> Floats:
    """Generalised advantage estimates, with lambda `decay`.

    `values` has one more row than `rewards`, from which an episode that is still going bootstraps.
    Endings are terminal, time-outs included. An episode that was `truncated` bootstraps from the
    value of its last step.
    """
    carried = gamma * ~ended
    estimates = (rewards + carried * values[1:] - values[:-1]) * ~truncated
    for step in reversed(range(len(rewards) - 1)):
        estimates[step] += decay * carried[step] * estimates[step + 1]
    return estimates


@dataclass(frozen=True)
class Moves:
    """What follows each step in which a seat acted, where it does not act in every step.

    A move lasts until the seat's next, so it earns whatever is paid while the seat waits, or after
    it has left. Discounts are per move. Entries for other steps mean nothing.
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

    def following(self, going_on: np.ndarray, at_leaving: np.ndarray) -> np.ndarray:
        """For each move, one of `going_on` (which has a row more) or of `at_leaving`."""
        games = np.arange(self.until.shape[1])
        found: np.ndarray = going_on[self.until, games]
        found[self.last] = at_leaving[self.until[self.last], np.nonzero(self.last)[1]]
        return found

    def advantages(
        self, values: Floats, leaving_values: Floats, gamma: float, decay: float
    ) -> Floats:
        """`leaving_values` are 0, but for where the seat was cut short."""
        estimates = np.zeros(values.shape)
        estimates[:-1] = self.rewards + gamma * self.following(values, leaving_values) - values[:-1]
        games = np.arange(values.shape[1])
        for step in reversed(range(len(self.rewards))):
            estimates[step] += gamma * decay * ~self.last[step] * estimates[self.until[step], games]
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
