"""Values that change as a run goes on."""

import operator
from collections import deque
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from rllib_aprl.config import TrainConfig
from rllib_aprl.config.variants import Annealed, Condition
from rllib_aprl.rollout import Episode

_STEP_DECAY, _UPDATES_PER_STEP = 0.8, 400
_OPERATORS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


def factor(schedule: str, steps: int, config: TrainConfig) -> float:
    """By which a scheduled value is multiplied, in the update that follows `steps` steps."""
    if schedule in ("linear", "after_search"):
        start = config.search_steps if schedule == "after_search" else 0
        return max(1 - max(steps - start, 0) / max(config.steps - start, 1), 0.0)
    update = steps // config.batch + 1
    return _STEP_DECAY ** ((update + 1) // _UPDATES_PER_STEP) if schedule == "step" else 1.0


class Annealer:
    """This one is constant."""

    def __init__(self, start: float) -> None:
        self._value = start

    def value(self, progress: float) -> float:
        return self._value

    def observe(self, episodes: Sequence[Episode], seat: str) -> None:
        """Is told, once per update, of the episodes that ended in it."""

    def get_state(self) -> dict[str, Any]:
        return {}

    def set_state(self, state: dict[str, Any]) -> None:
        pass


class LinearAnnealer(Annealer):
    def __init__(self, start: float, fraction: float) -> None:
        super().__init__(start)
        self._fraction = fraction

    def value(self, progress: float) -> float:
        return self._value * (1 - progress / self._fraction) if progress < self._fraction else 0.0


class ConditionalAnnealer(Annealer):
    def __init__(self, start: float, condition: Condition) -> None:
        super().__init__(start)
        self._condition = condition
        self._recent: deque[float] = deque(maxlen=condition.window)
        self._waited = 0

    def observe(self, episodes: Sequence[Episode], seat: str) -> None:
        rule = self._condition
        for episode in episodes:
            metrics = {
                "length": episode.length,
                "sparse_return": episode.sparse_returns[seat],
                "dense_return": episode.dense_returns[seat],
            }
            self._recent.append(metrics[rule.metric])
        self._waited += len(episodes)
        if self._waited < rule.min_wait:
            return
        passes = _OPERATORS[rule.operator](fmean(self._recent), rule.threshold)
        if passes or self._waited > rule.max_wait:
            self._value = max(self._value * rule.decay, min(rule.end, self._value))
            self._waited = 0

    def get_state(self) -> dict[str, Any]:
        return {"value": self._value, "waited": self._waited, "recent": list(self._recent)}

    def set_state(self, state: dict[str, Any]) -> None:
        self._value, self._waited = state["value"], state["waited"]
        self._recent = deque(state["recent"], self._condition.window)


def annealer(start: float, settings: Annealed) -> Annealer:
    if settings.anneal_when is not None:
        return ConditionalAnnealer(start, settings.anneal_when)
    if settings.anneal_fraction is not None:
        return LinearAnnealer(start, settings.anneal_fraction)
    return Annealer(start)
