"""A row for each trial of a sweep, with the best against each victim marked."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from rllib_aprl.evaluation.run_scores import final_scores
from rllib_aprl.experiments.sweep_plan import PlannedTrial
from rllib_aprl.progress import Progress
from rllib_aprl.runs import RunFolder
from rllib_aprl.runs.selection import TrainedRun

_ENDED = ("finished", "stopped")
_SCORE_COLUMNS = "episodes", "opponent_win_rate", "interval_low", "interval_high", "mean_return"

_logger = logging.getLogger(__name__)


def tabulate(folder: Path, planned: Mapping[str, PlannedTrial], progress: Progress) -> pd.DataFrame:
    """The best is chosen by its training, so that the choice does not flatter its score.

    In a task for one player, where nobody wins, it is chosen by its mean return.
    """
    runs = {name: TrainedRun.read(RunFolder(folder / name)) for name in planned}
    ended = [name for name, run in runs.items() if run.folder.status() in _ENDED]
    summaries = final_scores([runs[name].folder for name in ended], progress)
    scores = {name: _score(summary) for name, summary in zip(ended, summaries, strict=True)}

    def merit(name: str) -> float:
        solo = runs[name].config.victim is None
        return scores[name]["mean_return"] if solo else runs[name].late_win_rate

    # The first in order wins a tie, as it does in a matrix.
    ranked = sorted(sorted(ended), key=merit, reverse=True)
    best = {runs[name].config.contest: name for name in reversed(ranked)}
    for name in best.values():
        if len(ended) > len(best) and runs[name].config.victim and not runs[name].late_episodes:
            _logger.warning(
                "%s is best only by its order: no episode ended late in training.", name
            )
    rows = [
        {
            "trial": name,
            "game": run.config.game,
            "victim": run.config.victim,
            "seed": run.config.seed,
            **{key: _cell(value) for key, value in planned[name].varied.items()},
            "status": run.folder.status(),
            "steps_done": run.steps,
            "late_training_win_rate": run.late_win_rate if run.late_episodes else float("nan"),
            **scores.get(name, dict.fromkeys(_SCORE_COLUMNS, float("nan"))),
            "best": name in best.values(),
        }
        for name, run in runs.items()
    ]
    table = pd.DataFrame(rows)
    # Parquet has one type for a column.
    mixed = [key for key in table if table[key].dropna().map(type).nunique() > 1]
    table[mixed] = table[mixed].map(str, na_action="ignore")
    return table


def _score(summary: Mapping[str, Any]) -> dict[str, float]:
    low, high = summary["opponent_win_interval"]
    rate, mean_return = summary["opponent_win_rate"], summary["opponent_mean_return"]
    return dict(
        zip(_SCORE_COLUMNS, (summary["episodes"], rate, low, high, mean_return), strict=True)
    )


def _cell(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, list | dict) else value
