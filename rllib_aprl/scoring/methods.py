"""Compares ways of training across their runs, from tables with a row per episode."""

import math
import warnings
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from rllib_aprl.arrays import Floats
from rllib_aprl.games import Game
from rllib_aprl.scoring.regions import DISTANCE_TERM
from rllib_aprl.stats import clustered_mean, wilson_interval

# What an episode's `score` can be. Each is a column of a survey's table.
WINS, RETURN, DISTANCE = "won", "return", "final_distance"


def measure_in(game: Game) -> str:
    if not game.solo:
        return WINS
    return DISTANCE if DISTANCE_TERM in game.seats[0].terms else RETURN


def merit(measure: str) -> int:
    """1 if more is better, and otherwise -1."""
    return -1 if measure == DISTANCE else 1


def summarise(episodes: pd.DataFrame, by: Sequence[str], solved: float | None) -> pd.DataFrame:
    """The mean score and its 95% interval: across runs, or across episodes if there is one run."""

    def rows() -> Iterator[dict[str, object]]:
        for names, own in episodes.groupby(["measure", *by], sort=False):
            (mean, low, high), measure = _mean(own), names[0]
            medians = own.groupby("run")["score"].median()
            passed = math.nan if solved is None else (merit(measure) * (medians - solved) > 0).sum()
            yield dict(zip(["measure", *by], names, strict=True)) | {
                "runs": len(medians),
                "episodes": len(own),
                "mean": mean,
                "low": low,
                "high": high,
                "median": own["score"].median(),
                "runs_solved": passed,
            }

    return pd.DataFrame(rows())


def leads_of(method: str, episodes: pd.DataFrame) -> pd.DataFrame:
    """In each test, that method's mean less each other's, with a 95% interval."""
    rows = []
    for (test, other), theirs in episodes.groupby(["test", "method"], sort=False):
        ours = episodes[(episodes["test"] == test) & (episodes["method"] == method)]
        if other != method and len(ours):
            rows.append((test, other, *_difference(ours, theirs)))
    return pd.DataFrame(rows, columns=["test", "method", "adr_lead", "lead_low", "lead_high"])


def _mean(episodes: pd.DataFrame) -> tuple[float, float, float]:
    units = _units(episodes)
    if _is_a_count(episodes):
        return units.mean(), *wilson_interval(int(units.sum()), len(units))
    return clustered_mean(units, np.arange(len(units)))


def _difference(first: pd.DataFrame, second: pd.DataFrame) -> tuple[float, float, float]:
    """Newcombe's interval for two counts of wins, and otherwise Welch's."""
    from scipy.stats import ttest_ind

    (ours, our_low, our_high), (theirs, their_low, their_high) = _mean(first), _mean(second)
    lead = ours - theirs
    if _is_a_count(first) and _is_a_count(second):
        below = math.hypot(ours - our_low, their_high - theirs)
        return lead, lead - below, lead + math.hypot(our_high - ours, theirs - their_low)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # with no spread
        low, high = ttest_ind(_units(first), _units(second), equal_var=False).confidence_interval()
    return lead, low, high


def _is_a_count(episodes: pd.DataFrame) -> bool:
    return bool(episodes["measure"].iloc[0] == WINS and episodes["run"].nunique() == 1)


def _units(episodes: pd.DataFrame) -> Floats:
    """The scores that are independent of each other."""
    by_run = episodes.groupby("run")["score"].mean()
    return np.asarray(by_run if len(by_run) > 1 else episodes["score"], float)
