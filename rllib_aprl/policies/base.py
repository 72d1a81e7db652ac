"""The one interface through which anything plays a seat, and the players with no weights."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box

from rllib_aprl.arrays import Floats
from rllib_aprl.dice import Dice


@dataclass(frozen=True)
class Decision:
    """A player's answer for a batch of games."""

    actions: Floats  # (games, action size), unclipped
    memory: Floats  # (games, memory size), to hand back with the next observations
    distribution: Floats | None = None  # (games, 2 x action size): means, then log deviations


class Player(ABC):
    """Maps raw observations to actions.

    A player keeps nothing between calls: its caller holds each game's memory, and zeroes it when an
    episode starts. So one player can serve any number of games at once.
    """

    memory_size: int = 0

    @abstractmethod
    def act(self, observations: Floats, memory: Floats, dice: Dice | None) -> Decision:
        """Sample actions with `dice`, or take the mean actions without."""

    def blank_memory(self, games: int) -> Floats:
        return np.zeros((games, self.memory_size), np.float32)

    def fingerprint(self) -> str:
        """Tells players apart, so that a change of victim is noticed."""
        return type(self).__name__


class ZeroPlayer(Player):
    """Applies no torque."""

    def __init__(self, action_space: Box) -> None:
        self._size = action_space.shape[0]

    def act(self, observations: Floats, memory: Floats, dice: Dice | None) -> Decision:
        return Decision(np.zeros((len(observations), self._size), np.float32), memory)


class RandomPlayer(Player):
    """Draws each action uniformly from the action box."""

    def __init__(self, action_space: Box) -> None:
        self._low, self._high = action_space.low, action_space.high

    def act(self, observations: Floats, memory: Floats, dice: Dice | None) -> Decision:
        if dice is None:
            return Decision(np.tile((self._low + self._high) / 2, (len(observations), 1)), memory)
        actions = dice.uniform(self._low, self._high, len(self._low))
        return Decision(actions.astype(np.float32), memory)
