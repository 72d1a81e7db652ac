"""Solves a game of turns, for two players who see everything, by backward induction.

OpenSpiel's own solver of best responses walks every order of moves: 549,946 states in tic-tac-toe,
which has 5,478 positions.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from rllib_aprl.analysis.strategy import BLANK, Strategy
from rllib_aprl.analysis.trees import (
    MAX_STATES,
    Regret,
    TooLargeError,
    UnsolvableError,
    legal_row,
    state_limit,
    surely_exceeds,
)
from rllib_aprl.arrays import Bools, Floats
from rllib_aprl.games.own.adapters.openspiel import tensor

# In these, what can follow a position does not depend on how it arose. Others may have a rule on
# repetition, or print only a part of their state.
_BY_POSITION = {
    *("breakthrough", "clobber", "connect_four", "dots_and_boxes", "havannah", "hex", "mnk"),
    *("nim", "tic_tac_toe", "y"),
}
_MOST_HISTORIES = 1e9  # if they are to come to few enough positions
_MOST_VISITS = 2 * MAX_STATES  # of a position with a memory; enough for all of tic-tac-toe


@dataclass
class _Position:
    player: int  # negative for chance, and at the end
    returns: Sequence[float] = ()
    moves: Sequence[int] = ()
    chances: Sequence[float] = ()
    children: list[int] = field(default_factory=list)
    seen: tuple[Floats, Bools] | None = None  # the mover's row, and its legal moves


class PositionGraph:
    """Each position comes before those that it leads to."""

    def __init__(self, game: Any, row_size: int) -> None:
        self._merges = game.get_type().short_name in _BY_POSITION
        limit = state_limit(row_size)
        if surely_exceeds(game, _MOST_HISTORIES if self._merges else 10 * limit):
            raise TooLargeError(limit)
        level = [game.new_initial_state()]
        self._numbers = {self._key(level[0]): 0}
        self._positions: list[_Position] = []
        self.longest = -1  # a bound on an episode's steps
        while level:
            states, level, self.longest = level, [], self.longest + 1
            for state in states:
                self._positions.append(position := _describe(game, state))
                for child in map(state.child, position.moves):
                    if (key := self._key(child)) not in self._numbers:
                        self._numbers[key] = len(self._numbers)
                        level.append(child)
                    position.children.append(self._numbers[key])
                if len(self._numbers) > limit:
                    raise TooLargeError(limit)

    @staticmethod
    def fits(game: Any) -> bool:
        kind = game.get_type()
        traits = kind.dynamics.name, kind.information.name, game.num_players()
        return traits == ("SEQUENTIAL", "PERFECT_INFORMATION", 2) and game.utility_sum() is not None

    def value(self) -> float:
        """The first player's."""
        return self._values[0]

    def best_response_return(self, player: int, others: Mapping[int, Strategy]) -> float:
        """A position is visited once with each memory that the other player can have there."""
        (strategy,) = others.values()
        level, visits = [(0, BLANK)], {(0, BLANK): 0}
        branches: list[list[tuple[float, int]]] = []  # of each visit: probabilities, and visits
        while level:
            found = [(self._positions[number], memory) for number, memory in level]
            asked = [(*p.seen, memory) for p, memory in found if p.seen and p.player != player]
            answers, level = iter(strategy.ask(asked)), []
            for position, memory in found:
                odds = position.chances or [1.0] * len(position.moves)
                if position.seen and position.player != player:
                    row, memory = next(answers)
                    odds = row[position.moves].tolist()
                taken = [
                    (p, (c, memory)) for p, c in zip(odds, position.children, strict=True) if p
                ]
                for _, visit in taken:
                    if visit not in visits:
                        visits[visit] = len(visits)
                        level.append(visit)
                branches.append([(chance, visits[visit]) for chance, visit in taken])
                if len(visits) > _MOST_VISITS:
                    raise UnsolvableError(
                        f"The victim has a memory, with which it can be in over {_MOST_VISITS:,} "
                        "states."
                    )
        values = [0.0] * len(visits)
        for (number, _), at in reversed(visits.items()):
            position = self._positions[number]
            worths = [chance * values[child] for chance, child in branches[at]]
            combine = max if position.player == player else sum
            values[at] = combine(worths) if worths else position.returns[player]
        return values[0]

    def regrets(self, player: int, moves: Sequence[tuple[Any, int]]) -> Iterator[Regret]:
        """What each move, made in that state, gives away to a perfect opponent."""
        for state, move in moves:
            position = self._positions[number := self._numbers[self._key(state)]]
            worths = np.array([self._values[c] for c in position.children]) * (1, -1)[player]
            cost = worths.max() - worths[position.moves.index(move)]
            yield Regret(number, move, float(cost), position.moves[worths.argmax()])

    @cached_property
    def _values(self) -> list[float]:
        """To the first player."""
        values = [0.0] * len(self._positions)
        for number, position in reversed(list(enumerate(self._positions))):
            worths = [values[child] for child in position.children]
            if position.chances:
                values[number] = float(np.dot(position.chances, worths))
            else:
                choose = min if position.player else max
                values[number] = choose(worths) if worths else position.returns[0]
        return values

    def _key(self, state: Any) -> Hashable:
        if self._merges:
            return str(state), state.current_player(), state.move_number()
        return tuple(state.history())


def _describe(game: Any, state: Any) -> _Position:
    player = state.current_player()
    if state.is_terminal():
        return _Position(player, returns=state.returns())
    if state.is_chance_node():
        moves, chances = zip(*state.chance_outcomes(), strict=True)
        return _Position(player, moves=moves, chances=chances)
    legal = legal_row(game.num_distinct_actions(), moves := state.legal_actions())
    return _Position(player, moves=moves, seen=(tensor(game, state, player), legal))
