"""Tune's ASHA, with each trial compared only with those that face the same victim."""

from collections import defaultdict, deque
from collections.abc import Hashable, Mapping
from types import SimpleNamespace

from ray.tune.schedulers import ASHAScheduler

from rllib_aprl.config import TrainConfig
from rllib_aprl.config.sweep import EarlyStopping

_RECENT_SHARE = 0.25  # of its steps so far, over which a trial's episodes are averaged


class EarlyStopper:
    def __init__(self, settings: EarlyStopping, trials: Mapping[str, TrainConfig]) -> None:
        self._trials = trials
        self._recent: dict[str, deque[tuple[float, float, float]]] = defaultdict(deque)
        self._schedulers: dict[Hashable, ASHAScheduler] = {}
        for name, config in trials.items():
            if config.contest not in self._schedulers:
                steps = max(c.steps for c in trials.values() if c.contest == config.contest)
                first = min(settings.after or max(steps // settings.factor**2, 1), steps)
                self._schedulers[config.contest] = ASHAScheduler(
                    "steps",
                    "standing",
                    "max",
                    steps,
                    first,
                    settings.factor,
                    stop_last_trials=False,
                )
            self._schedulers[config.contest].on_trial_add(None, SimpleNamespace(trial_id=name))

    def should_stop(self, name: str, row: Mapping[str, float]) -> bool:
        """Give it each row of a trial's metrics in turn, those from before a resume too."""
        config, recent, steps = self._trials[name], self._recent[name], row["steps"]
        while recent and recent[-1][0] >= steps:  # a retry goes back to its checkpoint
            recent.pop()
        if row["episodes"]:
            measure = row["sparse_return" if config.victim is None else "win_rate"]
            recent.append((steps, row["episodes"], row["episodes"] * measure))
        while len(recent) > 1 and recent[0][0] <= (1 - _RECENT_SHARE) * steps:
            recent.popleft()
        if not recent:
            return False
        _, episodes, total = map(sum, zip(*recent, strict=True))
        decision = self._schedulers[config.contest].on_trial_result(
            None, SimpleNamespace(trial_id=name), {"steps": steps, "standing": total / episodes}
        )
        return bool(decision == ASHAScheduler.STOP and steps < config.steps)
