"""Trains every trial of a sweep, tabulates them, and goes on to what should follow."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from rllib_aprl.config.sweep import SweepConfig
from rllib_aprl.experiments.after_sweep import AfterSweep
from rllib_aprl.experiments.study import resumed, running
from rllib_aprl.experiments.sweep_plan import PlannedTrial, check_early_stopping, plan_trials
from rllib_aprl.experiments.sweep_table import tabulate
from rllib_aprl.runs import RunFolder
from rllib_aprl.runs.job_folder import Halt
from rllib_aprl.runs.studies import SweepFolder
from rllib_aprl.runs.tables import write_table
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
            table = tabulate(folder.trials, self.planned, callback.show)
            write_table(folder.results.trials, table)
            result = SweepResult(folder.path, table, list(settings.random), failures)
            if failures:
                raise Halt("failed")
            best = {name: folder.trials / name for name in table["trial"][table["best"]]}
            defences, reports = self.after.run(folder.path, best, callback)
            result = replace(result, defences=defences, reports=reports)
        return result
