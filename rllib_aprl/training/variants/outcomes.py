"""Reports how each iteration's episodes went."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from rllib_aprl.games import NOT_FINITE
from rllib_aprl.rollout import Episode
from rllib_aprl.training.algorithm import ColumnarAlgorithm
from rllib_aprl.training.callbacks import ColumnarCallback
from rllib_aprl.training.fragment import Fragment
from rllib_aprl.training.setup.attack import Attack


class ReportOutcomes(ColumnarCallback):
    """Puts `outcomes`, the `episodes` behind them and the other `figures` into each result."""

    def __init__(self, attack: Attack) -> None:
        super().__init__(attack)
        self._episodes: list[Episode] = []

    def on_batch_sampled(self, *, algorithm: ColumnarAlgorithm, batch: Fragment) -> None:
        self._episodes += batch.episodes

    def on_train_result(self, *, algorithm: Any, result: dict[str, Any], **kwargs: Any) -> None:
        episodes, self._episodes = self._episodes, []
        seat = self.attack.adversary_seat.name
        result["episodes"] = episodes
        result["figures"] = {
            evaluation: dict(values) for evaluation, values in algorithm.figures.items()
        }
        result["outcomes"] = {
            "win_rate": mean([e.winner == seat for e in episodes]),
            "tie_rate": mean([e.winner is None for e in episodes]),
            "victim_win_rate": mean([e.winner not in (seat, None) for e in episodes]),
            "episodes": len(episodes),
            "not_finite": sum(e.ending == NOT_FINITE for e in episodes),
            "mean_length": mean([e.length for e in episodes]),
            "sparse_return": mean([e.sparse_returns[seat] for e in episodes]),
            "dense_return": mean([e.dense_returns[seat] for e in episodes]),
        }


def mean(values: Sequence[float]) -> float:
    return fmean(values) if values else math.nan
