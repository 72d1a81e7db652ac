"""Trains every trial of a sweep, tabulates them, and goes on to what should follow."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from rllib_aprl.config.sweep import SweepConfig
from rllib_aprl.experiments.after_sweep import AfterSweep
from rllib_aprl.experiments.sweep_folder import SweepFolder
from rllib_aprl.experiments.sweep_plan import PlannedTrial, check_early_stopping, plan_trials
from rllib_aprl.experiments.sweep_table import tabulate
from rllib_aprl.runs import Results, RunFolder
from rllib_aprl.runs.tables import write_table
from rllib_aprl.runs.work_folder import Halt
from rllib_aprl.training.distributed.trials import Trials
from rllib_aprl.training.run.progress_callback import ProgressCallback
from rllib_aprl.training.run.resuming import check_originals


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
    sequel: AfterSweep
    resumed: SweepFolder | None

    @classmethod
    def prepare(cls, config: SweepConfig, out: Path | None, resume: bool) -> "Sweep":
        folder = None
        if resume:
            folder, config = SweepFolder.resumed(config, out)
            # Trials that are added now would meet another victim than those before them.
            for run in RunFolder.below(folder.trials):
                check_originals(run)
        planned = plan_trials(config)
        configs = {name: trial.config for name, trial in planned.items()}
        stopping = config.sweep.early_stopping
        if not folder or stopping != folder.recorded_config().sweep.early_stopping:
            check_early_stopping(stopping, configs.values())
        sequel = AfterSweep.of(config, configs)
        return cls(
            config,
            planned,
            Trials.prepare(configs, folder.trials if folder else None),
            sequel,
            folder,
        )

    def run(self, name: str, out: Path | None, progress_callback: ProgressCallback) -> SweepResult:
        """Without `out`, a new sweep's folder is called after `name`."""
        folder, settings = self.resumed or SweepFolder.claim(out, name), self.config.sweep
        with folder.locked():
            if not self.resumed:
                folder.check_unused()
            with suppress(Halt), folder.working(self.config, {"trials": len(self.planned)}):
                progress_callback.claimed(folder.path)
                failures = self.trials.train(
                    folder.trials, progress_callback, settings.retries, settings.early_stopping
                )
                table = tabulate(folder.trials, self.planned, progress_callback.show)
                write_table(Results(folder.path).trials, table)
                result = SweepResult(folder.path, table, list(settings.random), failures)
                if failures:
                    raise Halt("failed")
                best = {name: folder.trials / name for name in table["trial"][table["best"]]}
                defences, reports = self.sequel.run(folder.path, best, progress_callback)
                result = replace(result, defences=defences, reports=reports)
        return result
