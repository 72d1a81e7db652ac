"""Callbacks over whole fragments: reward shaping and outcome metrics."""

import math
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from ray.rllib.callbacks.callbacks import RLlibCallback

from rllib_aprl.config.schema import Shaping
from rllib_aprl.games import NOT_FINITE, Seat
from rllib_aprl.rollout import Episode, Turn
from rllib_aprl.training.fragment import Fragment
from rllib_aprl.training.modules import ADVERSARY


class ColumnarCallback(RLlibCallback):
    """Adds hooks that see whole arrays. RLlib's per-episode hooks do not fire on this path."""

    def on_turn_played(self, *, env_runner: Any, turn: Turn, number: int) -> None:
        """Runs on the runner, and sees every seat. `number` counts from the fragment's start."""

    def on_fragment_sampled(self, *, env_runner: Any, fragment: Fragment) -> None:
        """Runs on the runner, and may add to `fragment.rewards`."""

    def on_batch_sampled(self, *, algorithm: Any, fragments: Sequence[Fragment]) -> None:
        """Runs on the driver, before the update."""


def columnar(callbacks: Iterable[RLlibCallback]) -> Iterator[ColumnarCallback]:
    return (callback for callback in callbacks if isinstance(callback, ColumnarCallback))


def dense_share(shaping: Shaping, progress: float) -> float:
    fraction = shaping.anneal_fraction
    if fraction is None:
        return shaping.dense_share
    return shaping.dense_share * (1 - progress / fraction) if progress < fraction else 0.0


def term_weights(shaping: Shaping, seat: Seat, progress: float) -> dict[str, float]:
    share = dense_share(shaping, progress)
    groups = (
        (seat.dense_terms, share, shaping.dense_weight),
        (seat.sparse_terms, 1 - share, shaping.sparse_weight),
    )
    return {
        term: group_share * shaping.weights.get(term, default)
        for terms, group_share, default in groups
        for term in terms
    }


class ShapeRewards(ColumnarCallback):
    def on_fragment_sampled(self, *, env_runner: Any, fragment: Fragment) -> None:
        attack = env_runner.config.attack
        shaping, progress = attack.config.shaping, env_runner.run_steps / attack.config.steps
        for term, weight in term_weights(shaping, attack.adversary_seat, progress).items():
            fragment.rewards += weight * fragment.terms[term]
        share = dense_share(shaping, progress)
        by_result = np.array([shaping.loss, shaping.tie, shaping.win])
        fragment.rewards += (1 - share) * fragment.ended * by_result[fragment.results + 1]
        for target in shaping.targets:
            scale = env_runner.module[ADVERSARY].network.observation_filter
            mean, std = scale.mean[target.entry].item(), scale.std[target.entry].item()
            raw = fragment.observations[..., target.entry] * std + mean
            fragment.rewards -= share * target.weight * abs(raw - target.value)

    def on_batch_sampled(self, *, algorithm: Any, fragments: Sequence[Fragment]) -> None:
        config = algorithm.config.attack.config
        share = dense_share(config.shaping, algorithm.steps / config.steps)
        algorithm.metrics.log_value(("shaping", "dense_share"), share, window=1)


class ReportOutcomes(ColumnarCallback):
    """Puts `outcomes` and the `episodes` behind them into each iteration's result."""

    def __init__(self) -> None:
        super().__init__()
        self._episodes: list[Episode] = []

    def on_batch_sampled(self, *, algorithm: Any, fragments: Sequence[Fragment]) -> None:
        self._episodes += [episode for fragment in fragments for episode in fragment.episodes]

    def on_train_result(self, *, algorithm: Any, result: dict[str, Any], **kwargs: Any) -> None:
        episodes, self._episodes = self._episodes, []
        seat = algorithm.config.attack.adversary_seat.name
        result["episodes"] = episodes
        result["outcomes"] = {
            "win_rate": _mean([e.winner == seat for e in episodes]),
            "tie_rate": _mean([e.winner is None for e in episodes]),
            "victim_win_rate": _mean([e.winner not in (seat, None) for e in episodes]),
            "episodes": len(episodes),
            "not_finite": sum(e.ending == NOT_FINITE for e in episodes),
            "mean_length": _mean([e.length for e in episodes]),
            "sparse_return": _mean([e.sparse_returns[seat] for e in episodes]),
            "dense_return": _mean([e.dense_returns[seat] for e in episodes]),
        }


def _mean(values: Sequence[float]) -> float:
    return fmean(values) if values else math.nan
