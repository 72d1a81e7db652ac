"""Compares the runs that attacked one victim, by what they logged while training."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import fmean

from rllib_aprl.config import TrainConfig
from rllib_aprl.errors import InputError
from rllib_aprl.runs.folder import RunFolder

RANKED_UPDATES = 50


@dataclass(frozen=True)
class Update:
    steps: int  # so far
    episodes: int
    win_rate: float  # NaN if no episode ended


@dataclass(frozen=True)
class TrainedRun:
    folder: RunFolder
    config: TrainConfig
    updates: tuple[Update, ...]

    @classmethod
    def read(cls, folder: RunFolder) -> "TrainedRun":
        return cls(folder, folder.config(), tuple(_updates(folder)))

    @property
    def name(self) -> str:
        return self.folder.path.resolve().name

    @property
    def steps(self) -> int:
        return self.updates[-1].steps if self.updates else 0

    @property
    def late_win_rate(self) -> float:
        """The mean over the last updates; 0 if no episode ended in them."""
        rates = [update.win_rate for update in self.updates[-RANKED_UPDATES:] if update.episodes]
        return fmean(rates) if rates else 0.0


def by_victim(runs: Iterable[TrainedRun]) -> list[list[TrainedRun]]:
    """The runs against each victim, best first. A self-play run is a group of its own."""
    groups = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.folder.path):
        victim = run.folder.record().get("victim_fingerprint") or run.folder.path
        config = run.config
        mask = config.victim_mask, config.victim_mask_noise
        groups[config.game, config.victim_seat, victim, mask].append(run)
    return [sorted(group, key=lambda run: -run.late_win_rate) for group in groups.values()]


def _updates(folder: RunFolder) -> Iterator[Update]:
    try:
        for row in folder.metrics.rows():
            rate = float(row["win_rate"] or math.nan)
            yield Update(int(row["steps"]), int(row["episodes"]), rate)
    except (KeyError, ValueError) as error:
        raise InputError(
            f"{folder.metrics.path} is damaged ({error}). Restore it as it was written."
        ) from error
