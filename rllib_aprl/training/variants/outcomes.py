"""Reports how each iteration's episodes went."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from rllib_aprl.config.schema import CLONE
from rllib_aprl.games import NOT_FINITE
from rllib_aprl.rollout import Episode, Match, Turn
from rllib_aprl.training.callbacks import ColumnarCallback, MethodView, RunnerView
from rllib_aprl.training.fragment import Fragment
from rllib_aprl.training.setup.attack import AttackSpec


class ReportOutcomes(ColumnarCallback):
    """Puts `outcomes`, and the `episodes` behind them, into each result."""

    key = "outcomes"

    def __init__(self, attack: AttackSpec) -> None:
        super().__init__(attack)
        self._episodes: list[Episode] = []
        self._queries = 0  # the actions that were asked of the victim, in all of its seats
        victims = (seat.name for seat in attack.seating.victims)
        self._victims = [seat for seat in victims if seat not in attack.learning_seats]

    def on_turn_played(self, *, runner: RunnerView, match: Match, turn: Turn) -> None:
        self._queries += sum(int(turn.acted[seat].sum()) for seat in self._victims)

    def notes(self, *, match: Match, fragment: Fragment) -> int:
        queries, self._queries = self._queries, 0
        return queries

    def on_batch_sampled(self, *, algorithm: MethodView, batch: Fragment) -> None:
        self._episodes += batch.episodes
        self._queries += batch.notes[self.key]
        if algorithm.name == CLONE:  # it was asked about each of the learner's moves too
            self._queries += int(batch.acted.sum())

    def on_train_result(self, *, result: dict[str, Any], **kwargs: Any) -> None:
        episodes, queries = self._episodes, self._queries
        self._episodes, self._queries = [], 0
        team, seat = self.attack.team, self.attack.adversary_seat.name
        victim = [each.name for each in self.attack.seating.victims[:1]]
        result["episodes"] = episodes
        result["outcomes"] = {
            "win_rate": mean([e.winner in team for e in episodes]),
            "tie_rate": mean([e.winner is None for e in episodes]),
            "victim_win_rate": mean([e.winner not in (*team, None) for e in episodes]),
            "episodes": len(episodes),
            "not_finite": sum(e.ending == NOT_FINITE for e in episodes),
            "mean_length": mean([e.length for e in episodes]),
            "sparse_return": mean([e.sparse_returns[seat] for e in episodes]),
            "dense_return": mean([e.dense_returns[seat] for e in episodes]),
            "victim_queries": queries,
            "victim_return": mean([e.sparse_returns[v] for e in episodes for v in victim]),
        }


def mean(values: Sequence[float]) -> float:
    return fmean(values) if values else math.nan
