"""Trains a stage's runs one after another, skipping those that are done, and picks the best."""

import logging
from collections.abc import Mapping
from pathlib import Path

from rllib_aprl.config import TrainConfig
from rllib_aprl.rollout.stored_game import check_stored_game
from rllib_aprl.runs import RunFolder
from rllib_aprl.runs.selection import TrainedRun
from rllib_aprl.training.session import run_attack
from rllib_aprl.training.watcher import Watcher

_logger = logging.getLogger(__name__)


def run_stage(folder: Path, trials: Mapping[str, TrainConfig], watcher: Watcher) -> Path:
    """Each trial is an ordinary run, in a folder of its name. Returns the best one's."""
    runs = []
    for name, config in trials.items():
        run = RunFolder(folder / name)
        if not run.begun:
            run_attack(config, name, run.path, False, watcher)
        elif run.status() != "finished":
            check_stored_game(run.config().game, run.path)
            adjustable = {"resources": config.resources, "scoring": config.scoring}
            run_attack(run.config().model_copy(update=adjustable), name, run.path, True, watcher)
        else:
            _logger.info("%s is already finished.", run.path)
        runs.append(TrainedRun.read(run))
    return max(runs, key=lambda run: run.late_win_rate).folder.path.resolve()
