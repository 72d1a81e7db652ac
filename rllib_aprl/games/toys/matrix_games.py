"""Repeated zero-sum games given by a payoff matrix: matching pennies and rock-paper-scissors."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from gymnasium.spaces import Discrete

from rllib_aprl.arrays import Bools, Floats, Ints
from rllib_aprl.dice import Dice
from rllib_aprl.games.base import Disguise, Game
from rllib_aprl.games.toys.batch import ToyBatch, toy_seat

Payoffs = Sequence[Sequence[float]]  # the first seat's, with a row for each of its own moves


class MatrixGame(ToyBatch):
    """Each player sees the other's last move, one-hot. Before the first, it sees move 0."""

    def __init__(self, *args: Any, moves: Sequence[str], payoffs: Payoffs) -> None:
        super().__init__(*args)
        self.move_names = moves
        self._payoffs = np.array(payoffs, np.float64)
        self._one_hot = np.eye(len(moves), dtype=np.float32)
        self.last_moves: Ints = self._by_seat(np.int64)

    def observe(self, seat: str) -> Floats:
        return self._one_hot[self.last_moves[:, 1 - self.game.seat_names.index(seat)]]

    def observe_disguised(self, seat: str, disguise: Disguise) -> Floats:
        return np.array(disguise(self.observe(seat), self._one_hot[0]), np.float32)

    def _start(self, slots: Ints, dice: Dice) -> None:
        self.last_moves[slots] = 0

    def _play(self, moving: Bools, moves: Floats) -> Floats:
        chosen = np.rint(moves).clip(0, len(self.move_names) - 1).astype(np.int64)
        self.last_moves[moving] = chosen
        first = self._payoffs[chosen[:, 0], chosen[:, 1]]
        return np.stack([first, 0 - first], axis=1)  # negating a draw would print as -0

    def _take_state(self, other: Self, slots: Ints) -> None:
        super()._take_state(other, slots)
        self.last_moves[:] = other.last_moves[slots]

    def _situation(self, slot: int, seat: int) -> str:
        return self.move_names[self.last_moves[slot, seat]] if self.steps[slot] else "no move yet"


def _game(name: str, seats: tuple[str, str], moves: Sequence[str], payoffs: Payoffs) -> Game:
    parts = {"opponent_move": len(moves)}
    return Game(
        name=name,
        family=name,
        seats=tuple(toy_seat(seat, parts, 0, Discrete(len(moves))) for seat in seats),
        victim_seat=seats[0],
        symmetric=np.array_equal(payoffs, -np.transpose(payoffs)),
        batch_factory=partial(MatrixGame, moves=moves, payoffs=payoffs),
    )


MATCHING_PENNIES = _game(
    "MatchingPennies", ("matcher", "mismatcher"), ("heads", "tails"), ((1, -1), (-1, 1))
)
ROCK_PAPER_SCISSORS = _game(
    "RockPaperScissors",
    ("left", "right"),
    ("rock", "paper", "scissors"),
    ((0, -1, 1), (1, 0, -1), (-1, 1, 0)),
)
