"""The attacker's side of a game against a known victim, in which any policy has an exact value.

It shares no code with the product's own solvers, so each is a check on the other.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from rllib_aprl.games.own.adapters.openspiel import tensor
from tools.grading.victims import Table, position

Belief = list[tuple[Any, float]]  # states, with their probabilities


@dataclass(frozen=True)
class Outcome:
    """Of a move, up to the attacker's next."""

    endings: list[tuple[float, float]]  # the attacker's return, and its probability
    onward: list[tuple[int, float]]  # the number of a decision, and its probability


class DecisionProcess:
    """Decisions are numbered so that each leads only to lower ones."""

    def __init__(self, game: Any, victim: Table, attacker: int) -> None:
        self._game, self._victim, self._attacker = game, victim, attacker
        self._numbers: dict[tuple[tuple[str, float], ...], int] = {}
        self._rows: list[np.ndarray] = []
        self.moves: list[dict[int, Outcome]] = []
        self.start = self._follow([(game.new_initial_state(), 1.0)])
        self.observations = np.stack(self._rows)
        options = range(game.num_distinct_actions())
        self.legal = np.array([[move in moves for move in options] for moves in self.moves])

    def value(self, odds: np.ndarray | None = None) -> float:
        """The attacker's return, if it plays each decision by a row of `odds`, or else best."""
        values: list[float] = []

        def worth(outcome: Outcome) -> float:
            ended = sum(paid * chance for paid, chance in outcome.endings)
            return ended + sum(values[number] * chance for number, chance in outcome.onward)

        for number, moves in enumerate(self.moves):
            worths = [worth(outcome) for outcome in moves.values()]
            values.append(max(worths) if odds is None else odds[number, list(moves)] @ worths)
        return float(worth(self.start))

    def _follow(self, waiting: Belief) -> Outcome:
        endings, beliefs = defaultdict[float, float](float), defaultdict[bytes, Belief](list)
        while waiting:
            state, chance = waiting.pop()
            if state.is_terminal():
                endings[state.returns()[self._attacker]] += chance
            elif state.current_player() == self._attacker:
                beliefs[self._row(state).tobytes()].append((state, chance))
            else:
                waiting += [(state.child(m), chance * p) for m, p in self._odds(state) if p > 0]
        onward = [(self._decision(b), sum(chance for _, chance in b)) for b in beliefs.values()]
        return Outcome(list(endings.items()), onward)

    def _decision(self, belief: Belief) -> int:
        total, first = sum(chance for _, chance in belief), belief[0][0]
        key = tuple(sorted((position(state), round(p / total, 12)) for state, p in belief))
        if key not in self._numbers:
            moves = {
                move: self._follow([(state.child(move), p / total) for state, p in belief])
                for move in first.legal_actions()
            }
            self._numbers[key] = len(self.moves)
            self.moves.append(moves)
            self._rows.append(self._row(first))
        return self._numbers[key]

    def _odds(self, state: Any) -> Any:
        if state.is_chance_node():
            return state.chance_outcomes()
        return enumerate(self._victim[self._row(state).tobytes()])

    def _row(self, state: Any) -> np.ndarray:
        return tensor(self._game, state, state.current_player())
