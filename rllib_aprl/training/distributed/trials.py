"""Many runs in one folder: which are left to train, and what each reserves."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from rllib_aprl import executors
from rllib_aprl.config import TrainConfig
from rllib_aprl.config.sweep import DEFAULT_RETRIES, EarlyStopping
from rllib_aprl.errors import InputError, RunError
from rllib_aprl.evaluation.run_scores import final_scores
from rllib_aprl.games.outside import is_outside
from rllib_aprl.runs import RunFolder
from rllib_aprl.training.distributed.capacity import check_fits
from rllib_aprl.training.run import restoring, resuming
from rllib_aprl.training.run.progress_callback import ProgressCallback
from rllib_aprl.training.run.session import best_response, keep_players
from rllib_aprl.training.setup import cast
from rllib_aprl.training.setup.attack import Attack

_MOST_CORES = 8  # that a trial is given unasked; its update gains little from more

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trials:
    """They have been checked, and nothing has been written."""

    configs: Mapping[str, TrainConfig]  # of all of them, by their folders' names
    waiting: Mapping[str, Attack]  # those with steps left
    cores: Mapping[str, int]  # that each of those reserves, beside one for each runner

    @classmethod
    def prepare(cls, wanted: Mapping[str, TrainConfig], folder: Path | None) -> "Trials":
        """`folder` may hold some of them already."""
        configs, waiting = {}, {}
        for name, config in wanted.items():
            try:
                configs[name], attack = _prepare(config, folder, name)
            except InputError as error:
                raise type(error)(f"Trial {name}: {error}") from error
            if attack is not None:
                waiting[name] = replace(attack, reserved_runners=attack.config.resources.runners)
        return cls(configs, waiting, _reserve(waiting) if waiting else {})

    def train(
        self,
        folder: Path,
        callback: ProgressCallback,
        retries: int = DEFAULT_RETRIES,
        early_stopping: EarlyStopping | None = None,
    ) -> dict[str, str]:
        """Returns why each trial failed that did so every time."""
        if done := len(self.configs) - len(self.waiting):
            _logger.info("%d of the %d trials have already ended.", done, len(self.configs))
        if not self.waiting:
            return {}
        for name, attack in self.waiting.items():
            if not (run := RunFolder(folder / name)).begun:
                keep_players(attack, run)
                run.declare("pending", attack.config, attack.facts)
        # Imported late, so that bad input is refused without waiting for Ray to load.
        from rllib_aprl.training.distributed.tuning import run_on_tune

        return run_on_tune(
            self.configs, self.waiting, self.cores, folder, callback, retries, early_stopping
        )


def best_responses(
    folder: Path, wanted: Mapping[str, TrainConfig], callback: ProgressCallback
) -> dict[str, RunFolder]:
    """An ordinary run for each config, in a folder of its name. Those that are done are skipped.

    On a cluster they train side by side, and otherwise one after another, on all cores.
    """
    runs = {name: RunFolder(folder / name) for name in wanted}
    configs = {name: _as_begun(runs[name], config) for name, config in wanted.items()}
    if executors.current().is_cluster and len(configs) > 1:
        for name, reason in Trials.prepare(configs, folder).train(folder, callback).items():
            raise RunError(f"{runs[name].path} failed: {reason}")
        final_scores(list(runs.values()), callback.show)
        return runs
    for name, run in runs.items():
        if run.begun and run.status() == "finished":
            _logger.info("%s is already finished.", run.path)
        else:
            run.clear_false_start()
            best_response(configs[name], name, run.path, run.begun, callback)
    return runs


def _as_begun(run: RunFolder, config: TrainConfig) -> TrainConfig:
    """The players of a run that has begun keep their names, though the study may have moved."""
    if not run.begun:
        return config
    return run.recorded_config().model_copy(
        update={"resources": config.resources, "scoring": config.scoring}
    )


def _prepare(
    config: TrainConfig, folder: Path | None, name: str
) -> tuple[TrainConfig, Attack | None]:
    if is_outside(config.game):
        raise InputError("Outside simulators connect to one run at a time. Use `train`.")
    if folder is None or not (run := RunFolder(folder / name)).begun:
        attack = Attack.prepare(config).with_start()
        return attack.config, attack
    config, status = run.continued_config(cast.with_canonical_names(config)), run.status()
    if status == "running":
        raise InputError(f"Another process is training in {run.path}.")
    if status == "stopped" or (
        status == "finished" and config.steps == run.recorded_config().steps
    ):
        return config, None
    attack = resuming.continued_attack(run, config)
    if resuming.has_progress(run):
        if start := resuming.starting_checkpoint(run, config):
            restoring.read_state(start)  # so that it is refused before any trial starts
        return config, attack
    return config, attack.with_start()


def _reserve(waiting: Mapping[str, Attack]) -> dict[str, int]:
    """A core each is the most efficient, so trials get more only if there are cores to spare."""
    nodes = executors.current().nodes()
    spare = sum(nodes) - sum(attack.runners for attack in waiting.values())
    smallest = min(filter(None, nodes), default=1)
    share = max(min(spare // len(waiting), smallest, _MOST_CORES), 1)
    cores = {name: attack.config.resources.cores or share for name, attack in waiting.items()}
    requests = {(cores[name], waiting[name].runners): name for name in reversed(list(waiting))}
    for request, name in requests.items():
        check_fits(*request, f"Trial {name}")
    return cores
