"""What the toy games share: one payoff a step, a clock, and the highest return as the winner."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from gymnasium.spaces import Box, Discrete

from rllib_aprl.arrays import Bools, Floats, Ints, Seeds
from rllib_aprl.dice import Dice
from rllib_aprl.games.base import NOBODY, NOT_FINITE, Game, GameBatch, Seat, Step, check_physics

LENGTH = 200
PAYOFF = "payoff"


def toy_seat(
    name: str, parts: Mapping[str, int], lowest: float, actions: Box | Discrete[np.int64]
) -> Seat:
    """It observes `parts`, whose entries run from `lowest` to 1."""
    observations = Box(lowest, 1, (sum(parts.values()),), np.float32)
    return Seat(name, observations, actions, (PAYOFF,), (), observation_parts=parts)


class ToyBatch(GameBatch):
    """A subclass adds one game's start, moves and observations. Arrays are (games, seats)."""

    def __init__(self, game: Game, size: int, physics: str, threads: int) -> None:
        super().__init__(game, size)
        check_physics(physics)
        self.steps = np.zeros(size, np.int64)
        self.returns = self._by_seat(np.float64)

    def reset(self, slots: Ints, seeds: Seeds) -> None:
        self.steps[slots] = 0
        self.returns[slots] = 0
        self._start(slots, Dice(seeds))

    def step(self, actions: Mapping[str, Floats], playing: Bools | None = None) -> Step:
        playing = np.ones(self.size, bool) if playing is None else playing
        seats = self.game.seat_names
        moves = np.concatenate([actions[seat] for seat in seats], axis=1, dtype=np.float64)
        broken = playing & ~np.isfinite(moves).all(axis=1)
        moving = playing & ~broken
        payoffs = np.zeros_like(self.returns)
        payoffs[moving] = self._play(moving, moves[moving])
        self.returns += payoffs
        self.steps += playing

        time_up = moving & (self.steps >= LENGTH)
        leaders = self.returns == self.returns.max(axis=1, keepdims=True)
        return Step(
            terms={seat: {PAYOFF: payoffs[:, index]} for index, seat in enumerate(seats)},
            ending=np.where(broken, NOT_FINITE, np.where(time_up, "time_up", "")),
            winner=np.where(time_up & (leaders.sum(axis=1) == 1), leaders.argmax(axis=1), NOBODY),
            truncated=dict.fromkeys(seats, time_up),
        )

    def as_text(self, slot: int) -> str:
        lines = (
            f"{seat}: {self._situation(slot, index)}, return {self.returns[slot, index]:+.4g}"
            for index, seat in enumerate(self.game.seat_names)
        )
        return "\n".join([f"{self.game.name}, step {self.steps[slot]} of {LENGTH}", *lines])

    def _take_state(self, other: Self, slots: Ints) -> None:
        self.steps[:] = other.steps[slots]
        self.returns[:] = other.returns[slots]

    def _by_seat(self, dtype: type) -> np.ndarray[Any, Any]:
        return np.zeros((self.size, len(self.game.seats)), dtype)

    @abstractmethod
    def _start(self, slots: Ints, dice: Dice) -> None:
        """Set up new episodes."""

    @abstractmethod
    def _play(self, moving: Bools, moves: Floats) -> Floats:
        """The payoffs of the games that are `moving`. `moves` has only their rows."""

    @abstractmethod
    def _situation(self, slot: int, seat: int) -> str:
        """A few words on where one player stands."""
