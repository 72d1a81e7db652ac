"""What the two ways of solving an OpenSpiel game share: the limit on its size, and their result."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from rllib_aprl.arrays import Bools

MAX_STATES = 300_000

_MAX_ENTRIES = 50_000_000  # of all the states' tensors
_PROBES = 16


class UnsolvableError(Exception):
    """An exact value cannot be had. The message is a sentence that says why."""


class TooLargeError(UnsolvableError):
    def __init__(self, limit: int, what: str = "states") -> None:
        super().__init__(f"The game has more than {limit:,} {what}, so it has no exact values.")


class Regret(NamedTuple):
    """What one of the victim's moves cost it."""

    position: Hashable  # equal wherever the victim knows the same
    move: int
    cost: float  # below 0 if the move did better than the play that it is held against
    better: int


def state_limit(row_size: int) -> int:
    return min(MAX_STATES, _MAX_ENTRIES // row_size)


def legal_row(options: int, moves: list[int] | tuple[int, ...]) -> Bools:
    row = np.zeros(options, bool)
    row[list(moves)] = True
    return row


def surely_exceeds(game: Any, histories: float) -> bool:
    """By Knuth's estimate of a tree's size from random paths, which spares walking a huge one."""
    random, total = np.random.default_rng(0), 0.0
    for _ in range(_PROBES):
        for width in _widths(game.new_initial_state(), random):
            if (total := total + width) > _PROBES * histories:
                return True
    return False


def _widths(state: Any, random: np.random.Generator) -> Iterator[float]:
    """How many states each level would have, if all branched as those on one path do."""
    width = 1.0
    while not state.is_terminal():
        options = [state.legal_actions()]
        if together := state.is_simultaneous_node():
            options = [state.legal_actions(p) or [-1] for p in range(state.num_players())]
        yield (width := width * np.prod([float(len(each)) for each in options]))
        moves = [each[random.integers(len(each))] for each in options]
        if together:
            state.apply_actions(moves)
        else:
            state.apply_action(moves[0])
