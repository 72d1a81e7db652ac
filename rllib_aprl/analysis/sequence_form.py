"""Solves any small game in its sequence form (Koller, Megiddo and von Stengel, 1994).

A sequence is a list of a player's own decisions, and a plan gives each the probability that the
player makes them all. OpenSpiel's linear program needs cvxpy, so SciPy's solver is given it here.
"""

import itertools
import sys
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from rllib_aprl.analysis.strategy import BLANK, Strategy
from rllib_aprl.analysis.trees import (
    Regret,
    TooLargeError,
    UnsolvableError,
    legal_row,
    state_limit,
    surely_exceeds,
)
from rllib_aprl.arrays import Bools, Floats
from rllib_aprl.games.own.adapters.openspiel import tensor

MAX_SEQUENCES = 60_000  # of both players, in the linear program

_EMPTY = 0  # the sequence of no decisions
_NO_MOVE = -1
_NEVER = 1e-9
_MOST_SECONDS = 60


@dataclass(frozen=True)
class _InformationSet:
    parent: int  # the sequence that leads here
    sequences: slice  # those that its moves add
    depth: int
    moves: list[int]
    row: Floats
    legal: Bools
    text: str | None  # OpenSpiel's name for it


@dataclass
class _Seat:
    """It forgets nothing: a set is known by the sequence that leads to it, and by what is seen."""

    sets: dict[Hashable, _InformationSet] = field(default_factory=dict)  # parents first
    depths: list[int] = field(default_factory=lambda: [0])  # of each sequence

    @property
    def size(self) -> int:
        return len(self.depths)

    def plan(self, strategy: Strategy) -> Floats:
        """The player is asked only where its own moves can lead."""
        plan, memories = np.zeros(self.size), np.full(self.size, BLANK)
        plan[_EMPTY] = 1
        in_order = sorted(self.sets.values(), key=lambda each: each.depth)
        for _, level in itertools.groupby(in_order, key=lambda each: each.depth):
            reached = [each for each in level if plan[each.parent]]
            answers = strategy.ask([(s.row, s.legal, int(memories[s.parent])) for s in reached])
            for each, (odds, memory) in zip(reached, answers, strict=True):
                plan[each.sequences] = plan[each.parent] * odds[each.moves]
                memories[each.sequences] = memory
        return plan

    def back_up(self, earnings: Floats, plan: Floats | None = None) -> Floats:
        """Adds to each sequence what is earned after it: by `plan`, or else by the best moves."""
        totals = earnings.copy()
        for each in reversed(self.sets.values()):
            own = totals[each.sequences]
            totals[each.parent] += _mix(each, own, plan) @ own
        return totals

    def constraints(self) -> Any:
        """Times a plan, it gives 1 and then zeros."""
        entries = [(0, _EMPTY, 1.0)]
        for row, each in enumerate(self.sets.values(), start=1):
            entries.append((row, each.parent, -1.0))
            entries += [(row, s, 1.0) for s in range(each.sequences.start, each.sequences.stop)]
        rows, columns, values = zip(*entries, strict=True)
        return sparse.csr_array((values, (rows, columns)), shape=(len(self.sets) + 1, self.size))


def _mix(at: _InformationSet, worths: Floats, plan: Floats | None) -> Floats:
    if plan is None or plan[at.parent] < _NEVER:
        return np.asarray(np.arange(len(worths)) == worths.argmax(), float)
    return np.asarray(plan[at.sequences] / plan[at.parent])


class SequenceForm:
    """Of the tree it keeps only the endings: their sequences, chances and returns."""

    def __init__(self, game: Any, row_size: int) -> None:
        self._game, limit = game, state_limit(row_size)
        if surely_exceeds(game, 10 * limit):
            raise TooLargeError(limit)
        kind = game.get_type()
        self._has_texts = kind.provides_information_state_string
        self._in_turns = kind.dynamics.name == "SEQUENTIAL"
        self._seats = [_Seat() for _ in range(game.num_players())]
        self._equilibria: dict[int, tuple[float, Floats]] = {}
        self.longest = 0  # an episode's steps, at most
        endings, states = [], 1
        waiting = [(game.new_initial_state(), (_EMPTY,) * len(self._seats), 1.0, 0)]
        while waiting:
            state, sequences, chance, steps = waiting.pop()
            if state.is_terminal():
                endings.append((sequences, chance, state.returns()))
                self.longest = max(self.longest, steps)
                continue
            steps += not state.is_chance_node()
            for child, following, odds in self._children(state, sequences):
                waiting.append((child, following, chance * odds, steps))
                if (states := states + 1) > limit:
                    raise TooLargeError(limit)
        self._sequences, self._chances, self._returns = map(np.array, zip(*endings, strict=True))

    def value(self) -> float:
        """The first player's."""
        return self._equilibrium(0)[0]

    def equilibrium(self, player: int) -> Iterator[tuple[Floats, Floats]]:
        """Each row that the player can see, and every option's probability there."""
        _, plan = self._equilibrium(player)
        for each in self._seats[player].sets.values():
            odds = np.zeros(len(each.legal))
            odds[each.moves] = _mix(each, np.zeros(len(each.moves)), plan).clip(0)
            yield each.row, odds / odds.sum()

    def best_response_return(self, player: int, others: Mapping[int, Strategy]) -> float:
        plans = {other: self._seats[other].plan(each) for other, each in others.items()}
        if not self._fits_openspiel:
            earnings = self._by_sequence(player, plans, self._returns[:, player])
            return float(self._seats[player].back_up(earnings)[_EMPTY])
        table = {}
        for other, plan in plans.items():
            for each in self._seats[other].sets.values():
                odds = plan[each.sequences] if plan[each.parent] else np.ones(len(each.moves))
                table[each.text] = list(zip(each.moves, odds / odds.sum(), strict=True))
        solver = sys.modules["pyspiel"].TabularBestResponse(self._game, player, table)
        return float(solver.value_from_state(self._game.new_initial_state()))

    def regrets(
        self, player: int, rival: Strategy, episodes: Sequence[Sequence[tuple[Any, int]]]
    ) -> Iterator[list[Regret]]:
        """For each move, made in that state: how much more an equilibrium earns against `rival`.

        An episode's costs add up, on average, to all that the equilibrium would have earned more.
        So a move costs nothing on the whole where it is made as often as the equilibrium makes it.
        """
        seat, (_, plan) = self._seats[player], self._equilibrium(player)
        plans = {1 - player: self._seats[1 - player].plan(rival)}
        totals = seat.back_up(self._by_sequence(player, plans, self._returns[:, player]), plan)
        reach = seat.back_up(self._by_sequence(player, plans, np.ones(len(self._chances))))
        for moves in episodes:
            found, sequence = [], _EMPTY
            for state, move in moves:
                at = self._information_set(state, player, sequence)
                sequence = at.sequences.start + (played := at.moves.index(move))
                worths = totals[at.sequences] / max(reach[sequence], sys.float_info.min)
                mix = _mix(at, worths, plan)
                better = at.moves[np.where(mix > _NEVER, worths, -np.inf).argmax()]
                cost = float(mix @ worths - worths[played])
                found.append(Regret(at.sequences.start, move, cost, better))
            yield found

    def _children(
        self, state: Any, sequences: tuple[int, ...]
    ) -> Iterator[tuple[Any, tuple[int, ...], float]]:
        if state.is_chance_node():
            for outcome, chance in state.chance_outcomes():
                yield state.child(outcome), sequences, chance
            return
        options = [[(_NO_MOVE, sequence)] for sequence in sequences]
        together, mover = state.is_simultaneous_node(), state.current_player()
        for player in range(len(options)) if together else [mover]:
            if state.legal_actions(player):
                at = self._information_set(state, player, sequences[player])
                options[player] = list(zip(at.moves, itertools.count(at.sequences.start)))
        for choice in itertools.product(*options):
            moves, following = zip(*choice, strict=True)
            child = state.clone()
            if together:
                child.apply_actions(moves)
            else:
                child.apply_action(moves[mover])
            yield child, following, 1.0

    def _information_set(self, state: Any, player: int, parent: int) -> _InformationSet:
        seat, row, moves = (
            self._seats[player],
            tensor(self._game, state, player),
            state.legal_actions(player),
        )
        text = state.information_state_string(player) if self._has_texts else None
        key = parent, text, row.tobytes(), tuple(moves)
        if key not in seat.sets:
            sequences, depth = slice(seat.size, seat.size + len(moves)), seat.depths[parent]
            legal = legal_row(self._game.num_distinct_actions(), moves)
            seat.sets[key] = _InformationSet(parent, sequences, depth, moves, row, legal, text)
            seat.depths += [depth + 1] * len(moves)
        return seat.sets[key]

    @cached_property
    def _fits_openspiel(self) -> bool:
        """Its solver needs turns, and a name for each information set that forgets nothing."""
        texts = [each.text for seat in self._seats for each in seat.sets.values()]
        return self._in_turns and self._has_texts and len(set(texts)) == len(texts)

    def _by_sequence(self, player: int, plans: Mapping[int, Floats], amounts: Floats) -> Floats:
        """The endings' `amounts`, weighted by chance and the others' plans."""
        weights = self._chances * amounts
        for other, plan in plans.items():
            weights = weights * plan[self._sequences[:, other]]
        sums = np.bincount(self._sequences[:, player], weights, self._seats[player].size)
        return sums.astype(float)

    def _equilibrium(self, player: int) -> tuple[float, Floats]:
        """Its value and its plan, in a game for two whose returns have a constant sum."""
        if not self._equilibria:
            self._equilibria = self._solve()
        return self._equilibria[player]

    def _solve(self) -> dict[int, tuple[float, Floats]]:
        first, second = self._seats
        if first.size + second.size > MAX_SEQUENCES:
            raise UnsolvableError(
                f"The players have more than {MAX_SEQUENCES:,} moves to weigh, so the game's value "
                "was not computed."
            )
        payoffs = sparse.csr_array(
            (self._chances * self._returns[:, 0], tuple(self._sequences.T)),
            shape=(first.size, second.size),
        )
        own, theirs = first.constraints(), second.constraints()
        # The unknowns are the first's plan, and then what each of the second's sets is worth.
        plans, worths = first.size, theirs.shape[0]
        solution = linprog(
            -np.eye(1, plans + worths, plans)[0],
            A_ub=sparse.hstack([-payoffs.T, theirs.T]),
            b_ub=np.zeros(second.size),
            A_eq=sparse.hstack([own, sparse.csr_array((own.shape[0], worths))]),
            b_eq=np.eye(1, own.shape[0])[0],
            bounds=[(0, None)] * plans + [(None, None)] * worths,
            options={"time_limit": _MOST_SECONDS},
        )
        if not solution.success:
            raise UnsolvableError(f"The game's value was not found: {solution.message}")
        return {
            0: (-solution.fun, solution.x[:plans]),
            1: (self._game.utility_sum() + solution.fun, -solution.ineqlin.marginals),
        }
