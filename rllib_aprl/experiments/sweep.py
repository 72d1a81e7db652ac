"""Trains every trial of a sweep, tabulates them, and goes on to what should follow."""

import json
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from rllib_aprl.config.sweep import SweepConfig
from rllib_aprl.evaluation.run_scores import final_scores
from rllib_aprl.evaluation.selection import rank_runs
from rllib_aprl.experiments.after_sweep import AfterSweep
from rllib_aprl.experiments.study import resumed, running
from rllib_aprl.experiments.sweep_plan import PlannedTrial, check_early_stopping, plan_trials
from rllib_aprl.progress import Progress
from rllib_aprl.runs import RunFolder
from rllib_aprl.runs.job_folder import Halt
from rllib_aprl.runs.studies import SweepFolder
from rllib_aprl.runs.tables import write_table
from rllib_aprl.runs.trained import TrainedRun
from rllib_aprl.training.distributed.trials import Trials
from rllib_aprl.training.run.progress_callback import ProgressCallback
from rllib_aprl.training.run.resuming import check_originals

_ENDED = ("finished", "stopped")
_SCORE_COLUMNS = "episodes", "opponent_win_rate", "interval_low", "interval_high", "mean_return"


@dataclass(frozen=True)
class SweepResult:
    folder: Path
    table: pd.DataFrame  # a row per trial
    drawn: list[str]  # the keys whose values are random, and so not in the trials' names
    failures: dict[str, str]  # why, by trial
    defences: dict[Path, pd.DataFrame] = field(default_factory=dict)
    reports: list[Path] = field(default_factory=list)


@dataclass(frozen=True)
class Sweep:
    """One whose input has been checked. Nothing is written until it is run."""

    config: SweepConfig
    planned: dict[str, PlannedTrial]
    trials: Trials
    after: AfterSweep
    out: Path | None
    resume: bool

    @classmethod
    def prepare(cls, config: SweepConfig, out: Path | None, resume: bool) -> "Sweep":
        earlier = None
        if resume:
            out, config = resumed(SweepFolder, config, out)
            earlier = SweepFolder(out)
            # Trials that are added now would meet another victim than those before them.
            for run in RunFolder.below(earlier.trials):
                check_originals(run)
        planned = plan_trials(config)
        configs = {name: trial.config for name, trial in planned.items()}
        stopping = config.sweep.early_stopping
        if not earlier or stopping != earlier.recorded_config().sweep.early_stopping:
            check_early_stopping(stopping, configs.values())
        after = AfterSweep.of(config, configs)
        trials = Trials.prepare(configs, earlier.trials if earlier else None)
        return cls(config, planned, trials, after, out, resume)

    def run(self, name: str, callback: ProgressCallback) -> SweepResult:
        """Without `out`, a new sweep's folder is called after `name`."""
        settings, facts = self.config.sweep, {"trials": len(self.planned)}
        with (
            suppress(Halt),
            running(
                SweepFolder, self.config, facts, name, self.out, self.resume, callback
            ) as folder,
        ):
            failures = self.trials.train(
                folder.trials, callback, settings.retries, settings.early_stopping
            )
            table = _tabulate(folder.trials, self.planned, callback.show)
            write_table(folder.results.trials, table)
            result = SweepResult(folder.path, table, list(settings.random), failures)
            if failures:
                raise Halt("failed")
            best = {name: folder.trials / name for name in table["trial"][table["best"]]}
            defences, reports = self.after.run(folder.path, best, callback)
            result = replace(result, defences=defences, reports=reports)
        return result


def _tabulate(
    folder: Path, planned: Mapping[str, PlannedTrial], progress: Progress
) -> pd.DataFrame:
    """A row for each trial. The best against each victim is chosen by held-out episodes."""
    runs = {name: TrainedRun.read(RunFolder(folder / name)) for name in planned}
    ended = [name for name, run in runs.items() if run.folder.status() in _ENDED]
    summaries = final_scores([runs[name].folder for name in ended], progress)
    scores = {name: _score(summary) for name, summary in zip(ended, summaries, strict=True)}
    contests = defaultdict(list)
    for name in sorted(ended):  # the first in order wins a tie, as it does in a matrix
        contests[runs[name].config.contest].append(name)
    best = {
        names[rank_runs([runs[name].folder for name in names], progress)[0]]
        for names in contests.values()
    }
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
            "best": name in best,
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
