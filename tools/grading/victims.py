"""Flawed players of small OpenSpiel games. Each is a table, from what it sees to its odds."""

import zlib
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
import pyspiel

from rllib_aprl.games.own.adapters.openspiel import tensor

Table = dict[bytes, np.ndarray]
Rule = Callable[[Any], dict[int, float]]  # from a state to the odds of its moves


def tabulate(game: Any, rule: Rule) -> Table:
    """For both seats, so that the victim's own copy can play the other."""
    table = {}
    for state in _decisions(game.new_initial_state(), set()):
        if (key := tensor(game, state, state.current_player()).tobytes()) not in table:
            table[key] = np.zeros(game.num_distinct_actions())
            for move, odds in rule(state).items():
                table[key][move] = odds
    return table


def cfr(iterations: int) -> Callable[[Any], Rule]:
    """Its average policy."""

    def solve(game: Any) -> Rule:
        solver = pyspiel.CFRSolver(game)
        for _ in range(iterations):
            solver.evaluate_and_update_policy()
        return solver.tabular_average_policy().action_probabilities

    return solve


def at_random(game: Any) -> Rule:
    return lambda state: _evenly(state.legal_actions())


def blind_spots(percent: int) -> Callable[[Any], Rule]:
    """Any of the best moves, but any move at all in so many positions of a hundred."""

    def solve(game: Any) -> Rule:
        worths: dict[str, float] = {}

        def worth(state: Any) -> float:
            """To the first player."""
            if state.is_terminal():
                return state.returns()[0]
            if (key := position(state)) not in worths:
                after = [worth(state.child(move)) for move in state.legal_actions()]
                worths[key] = min(after) if state.current_player() else max(after)
            return worths[key]

        def rule(state: Any) -> dict[int, float]:
            blind, moves = zlib.crc32(str(state).encode()) % 100 < percent, state.legal_actions()
            return _evenly([m for m in moves if blind or worth(state.child(m)) == worth(state)])

        return rule

    return solve


def wins_or_blocks(game: Any) -> Rule:
    """In tic-tac-toe: wins if it can, blocks if it must, and otherwise moves at random."""
    threes = [
        (0, 1, 2),
        (3, 4, 5),
        (6, 7, 8),
        (0, 3, 6),
        (1, 4, 7),
        (2, 5, 8),
        (0, 4, 8),
        (2, 4, 6),
    ]

    @cache
    def completing(board: str, mark: str) -> list[int]:
        open_threes = [t for t in threes if sorted(board[i] for i in t) == [".", mark, mark]]
        return sorted({square for three in open_threes for square in three if board[square] == "."})

    def rule(state: Any) -> dict[int, float]:
        board, (own, other) = str(state).replace("\n", ""), ("xo", "ox")[state.current_player()]
        return _evenly(completing(board, own) or completing(board, other) or state.legal_actions())

    return rule


def _evenly(moves: list[int]) -> dict[int, float]:
    return dict.fromkeys(moves, 1 / len(moves))


def position(state: Any) -> str:
    """Equal for states that go on alike. Where something is hidden, the way there matters too."""
    hidden = state.get_game().get_type().information.name != "PERFECT_INFORMATION"
    return state.history_str() if hidden else f"{state.current_player()} {state}"


def _decisions(state: Any, seen: set[str]) -> Iterator[Any]:
    if state.is_terminal() or (key := position(state)) in seen:
        return
    seen.add(key)
    if not state.is_chance_node():
        yield state
    for move in state.legal_actions():
        yield from _decisions(state.child(move), seen)
