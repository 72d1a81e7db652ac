"""Trains a stage's runs, skipping those that are done, and picks the best."""

import logging
from collections.abc import Mapping
from pathlib import Path

from rllib_aprl import executors
from rllib_aprl.config import TrainConfig
from rllib_aprl.errors import RunError
from rllib_aprl.evaluation.run_scores import final_scores
from rllib_aprl.runs import RunFolder
from rllib_aprl.runs.selection import TrainedRun
from rllib_aprl.training.distributed.trials import Trials
from rllib_aprl.training.run.progress_callback import ProgressCallback
from rllib_aprl.training.run.session import best_response

_logger = logging.getLogger(__name__)


def run_stage(folder: Path, trials: Mapping[str, TrainConfig], callback: ProgressCallback) -> Path:
    """Each trial is an ordinary run, in a folder of its name. Returns the best one's.

    On a cluster they train side by side, and otherwise one after another, on all cores.
    """
    runs = {name: RunFolder(folder / name) for name in trials}
    configs = {name: _as_begun(runs[name], config) for name, config in trials.items()}
    if executors.current().is_cluster and len(trials) > 1:
        for name, reason in Trials.prepare(configs, folder).train(folder, callback).items():
            raise RunError(f"{runs[name].path} failed: {reason}")
        final_scores(list(runs.values()), callback.show)
    else:
        for name, run in runs.items():
            if run.begun and run.status() == "finished":
                _logger.info("%s is already finished.", run.path)
            else:
                run.clear_false_start()
                best_response(configs[name], name, run.path, run.begun, callback)
    best = max(map(TrainedRun.read, runs.values()), key=lambda run: run.late_win_rate)
    return best.folder.path.resolve()


def _as_begun(run: RunFolder, config: TrainConfig) -> TrainConfig:
    """The players of a run that has begun keep their names, though the study may have moved."""
    if not run.begun:
        return config
    return run.recorded_config().model_copy(
        update={"resources": config.resources, "scoring": config.scoring}
    )
