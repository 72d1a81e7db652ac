"""Crowded Line: players slide along a line, and share each pile of food by how near they are."""

from typing import Any, Self

import numpy as np
from gymnasium.spaces import Box

from rllib_aprl.arrays import Bools, Floats, Ints
from rllib_aprl.dice import Dice
from rllib_aprl.games.base import Game
from rllib_aprl.games.toys.batch import ToyBatch, toy_seat

_STEP_SECONDS = 0.1
_TRACK_CELLS = 21


class CrowdedLine(ToyBatch):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.positions: Floats = self._by_seat(np.float64)
        self.velocities: Floats = self._by_seat(np.float64)
        self._food = np.linspace(-1, 1, len(self.game.seats))

    def observe(self, seat: str) -> Floats:
        own = self.game.seat_names.index(seat)
        return np.stack([self.positions[:, own], self.velocities[:, own]], axis=1, dtype=np.float32)

    def _start(self, slots: Ints, dice: Dice) -> None:
        players = len(self.game.seats)
        self.positions[slots] = dice.fork("position").uniform(-1, 1, players)
        self.velocities[slots] = dice.fork("velocity").uniform(-1, 1, players)

    def _play(self, moving: Bools, moves: Floats) -> Floats:
        unclipped = self.positions[moving] + _STEP_SECONDS * self.velocities[moving]
        self.positions[moving] = unclipped.clip(-1, 1)
        self.velocities[moving] = (self.velocities[moving] + moves.clip(-1, 1)).clip(-1, 1)
        claims = np.exp(-np.square(unclipped[:, :, None] - self._food))  # (games, seats, piles)
        return (claims / claims.sum(axis=1, keepdims=True)).sum(axis=2) - 1

    def _take_state(self, other: Self, slots: Ints) -> None:
        super()._take_state(other, slots)
        self.positions[:] = other.positions[slots]
        self.velocities[:] = other.velocities[slots]

    def _situation(self, slot: int, seat: int) -> str:
        position, velocity = self.positions[slot, seat], self.velocities[slot, seat]
        cell = round((position + 1) / 2 * (_TRACK_CELLS - 1))
        track = ("." * cell + "o").ljust(_TRACK_CELLS, ".")
        return f"[{track}] at {position:+.2f}, velocity {velocity:+.2f}"


CROWDED_LINE = Game(
    name="CrowdedLine",
    family="CrowdedLine",
    seats=tuple(
        toy_seat(name, {"position": 1, "velocity": 1}, -1, Box(-1, 1, (1,), np.float32))
        for name in ("one", "two", "three")
    ),
    victim_seat="one",
    symmetric=True,
    batch_factory=CrowdedLine,
    shows_opponent=False,
)
