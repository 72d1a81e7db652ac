"""Trains an agent by ADR and by its baselines, and compares them across the space of physics."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from rllib_aprl.config.adr import AdrConfig
from rllib_aprl.config.loading import set_key, validate
from rllib_aprl.config.randomisation import PARTICLES
from rllib_aprl.experiments.adr_evaluation import AdrEvaluation
from rllib_aprl.experiments.adr_plan import AdrPlan
from rllib_aprl.experiments.study import resumed, running
from rllib_aprl.plots import FigureSettings, draw_figures
from rllib_aprl.report.adr import write_adr_report
from rllib_aprl.report.page import Report
from rllib_aprl.runs import RunFolder
from rllib_aprl.runs.studies import AdrFolder
from rllib_aprl.training.distributed.trials import best_responses
from rllib_aprl.training.run.progress_callback import ProgressCallback


@dataclass(frozen=True)
class AdrResult:
    folder: Path
    summary: pd.DataFrame  # a row per method and test
    report: Report


def run_adr(
    config: AdrConfig,
    name: str,
    out: Path | None,
    resume: bool,
    callback: ProgressCallback,
) -> AdrResult:
    plan = AdrPlan.of(config)
    if resume:
        out, config = resumed(AdrFolder, plan.config, out)
        plan = AdrPlan.of(_with_its_sampler(config, AdrFolder(out)))
    with running(AdrFolder, plan.config, plan.check(), name, out, resume, callback) as folder:
        best_responses(folder.runs, plan.trials, callback)
        summary = AdrEvaluation(plan, folder, callback.show).write_tables()
        callback.show("Drawing", 0, 1)
        draw_figures(folder.results, FigureSettings(), ["adr"])
        return AdrResult(folder.path, summary, write_adr_report(folder.results))


def _with_its_sampler(config: AdrConfig, folder: AdrFolder) -> AdrConfig:
    """A study's new runs choose settings as its first did, whatever the default is now."""
    settings, runs = config.model_dump(exclude_unset=True), RunFolder.below(folder.runs)
    if any(run.config().randomisation.sampler == PARTICLES for run in runs):
        set_key(settings, "randomisation.sampler", PARTICLES)
    return validate(AdrConfig, settings, str(folder.config_file))
