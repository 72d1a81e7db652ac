"""The table behind an audit's figure: results against the queries that each attack had made."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from rllib_aprl.runs.trained import TrainedRun
from rllib_aprl.scoring.seeds import binned
from rllib_aprl.scoring.verdict import Finding, Standing, Verdict

_POINTS = 25  # on a curve, at most
_EPISODES_PER_POINT = 30  # on average, at least


def queries_table(verdict: Verdict, runs: Mapping[str, TrainedRun]) -> pd.DataFrame:
    """`runs` are by their folders, as the verdict names them."""
    names = {"game": verdict.game, "victim_seat": verdict.victim_seat, "measure": verdict.measure}
    return pd.DataFrame(
        names | {"victim": finding.label} | row
        for finding in verdict.findings
        for row in _rows(finding, runs)
    )


def _rows(finding: Finding, runs: Mapping[str, TrainedRun]) -> Iterator[dict[str, Any]]:
    def scored(kind: str, standing: Standing, method: str, queries: int) -> dict[str, Any]:
        names = {"kind": kind, "opponent": standing.label, "method": method, "queries": queries}
        by_wins = finding.measure == "wins"
        interval = standing.opponent_win_interval if by_wins else standing.victim_return_interval
        low, high = interval or (math.nan, math.nan)
        counts = {"episodes": standing.episodes, "wins": standing.opponent_wins}
        figures = {"victim_return": standing.victim_mean_return, "low": low, "high": high}
        return names | counts | figures

    yield scored("baseline", finding.best_baseline, "", 0)
    for attempt in finding.attempts:
        if attempt.chosen:
            yield scored("final", finding.attack, attempt.method, finding.queries)
        if attempt.steps:
            run = runs[attempt.run]
            episodes = sum(update.episodes for update in run.updates)
            points = min(max(episodes // _EPISODES_PER_POINT, 1), _POINTS)
            for point in binned(run, max(run.steps // points, 1)):
                queries = run.queries(int(point.pop("steps")), finding.queries_per_step)
                names = {"kind": "training", "opponent": attempt.label, "method": attempt.method}
                yield names | {"queries": queries} | point
