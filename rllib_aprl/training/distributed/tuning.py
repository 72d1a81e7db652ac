"""Runs trials on Tune, and follows them from the driver."""

import logging
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import ray
from ray import cloudpickle, tune
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rllib_aprl import executors, machine
from rllib_aprl.config import TrainConfig
from rllib_aprl.config.sweep import EarlyStopping
from rllib_aprl.errors import RunError
from rllib_aprl.runs import RunFolder
from rllib_aprl.runs.folder import RAY_LOG
from rllib_aprl.training.distributed.cluster import fetch, ray_at_hand
from rllib_aprl.training.distributed.early_stopping import EarlyStopper
from rllib_aprl.training.distributed.growing import NodeDeadline
from rllib_aprl.training.distributed.ray_logging import last_words
from rllib_aprl.training.distributed.ray_patches import environment_with
from rllib_aprl.training.distributed.trainable import CORES, NAME, train_trial
from rllib_aprl.training.distributed.trial_store import TrialStore
from rllib_aprl.training.run.interrupts import deferred_interrupts
from rllib_aprl.training.run.progress_callback import ProgressCallback
from rllib_aprl.training.setup.attack import Attack

_logger = logging.getLogger(__name__)


def run_on_tune(
    configs: Mapping[str, TrainConfig],
    waiting: Mapping[str, Attack],
    cores: Mapping[str, int],
    folder: Path,
    callback: ProgressCallback,
    retries: int,
    early_stopping: EarlyStopping | None,
) -> dict[str, str]:
    """Trains those of `configs` that are `waiting`. Returns why each failed that did."""
    early_stopper = EarlyStopper(early_stopping, configs) if early_stopping else None
    batch = sum(a.config.batch for a in list(waiting.values())[:64] if a.runners)
    with ExitStack() as stack:
        interrupted = stack.enter_context(deferred_interrupts())
        stack.enter_context(ray_at_hand(machine.available_cores(), batch, folder / RAY_LOG))
        executors.current().announce(machine.available_cores())
        trial_store = stack.enter_context(_trial_store(folder))
        for name, attack in waiting.items():
            fetch(trial_store.add.remote(name, cloudpickle.dumps(attack)))
        follower = _Follower(
            configs, waiting, cores, folder, trial_store, early_stopper, callback, interrupted
        )
        stack.enter_context(environment_with(_tune_settings(sum(executors.current().nodes()))))
        log = stack.enter_context((folder / RAY_LOG).open("a", encoding="utf-8"))
        # A live bar that started later would take the log for standard output, and put it back.
        follower.show_progress()
        stack.enter_context(redirect_stdout(log))
        runners = {name: a.runners for name, a in waiting.items()}
        while names := follower.unfinished():
            tune.run(
                tune.with_resources(
                    partial(train_trial, trial_store=trial_store),
                    lambda config: tune.PlacementGroupFactory(
                        [{"CPU": cores[config[NAME]]}] + [{"CPU": 1}] * runners[config[NAME]]
                    ),
                ),
                config={
                    NAME: tune.grid_search(names),
                    CORES: tune.sample_from(lambda config: cores[config[NAME]]),
                },
                storage_path=stack.enter_context(tempfile.TemporaryDirectory()),
                trial_name_creator=lambda trial: trial.config[NAME],
                trial_dirname_creator=lambda trial: trial.trial_id,
                max_failures=retries,
                raise_on_failed_trial=False,
                reuse_actors=True,
                callbacks=[follower],
                stop=follower.stopper,
                verbose=0,
            )
    if interrupted.is_set():
        raise KeyboardInterrupt
    if follower.gave_up:
        raise follower.gave_up
    return follower.failures


def _tune_settings(cores: int) -> dict[str, str]:
    return {
        "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # each run keeps its own logs
        "TUNE_DISABLE_SIGINT_HANDLER": "1",  # it would end the trials without a checkpoint
        "TUNE_MAX_PENDING_TRIALS_PG": str(cores),  # the autoscaler adds nodes for what is pending
        "RAY_CHDIR_TO_TRIAL_DIR": "0",
        "RAY_AIR_NEW_OUTPUT": "0",
    }


@contextmanager
def _trial_store(folder: Path) -> Iterator[Any]:
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    trial_store = ray.remote(num_cpus=0, scheduling_strategy=here)(TrialStore).remote(
        folder.resolve()
    )
    try:
        yield trial_store
    finally:
        ray.kill(trial_store)


class _Switch(tune.Stopper):
    """Tune pickles its stopper, so this holds nothing else."""

    thrown = False

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.thrown


class _Follower(tune.Callback):
    """Trials are halted through the store, because Tune would not let them save first."""

    def __init__(
        self,
        configs: Mapping[str, TrainConfig],
        waiting: Mapping[str, Attack],
        cores: Mapping[str, int],
        folder: Path,
        trial_store: Any,
        early_stopper: EarlyStopper | None,
        callback: ProgressCallback,
        interrupted: threading.Event,
    ) -> None:
        self.stopper = _Switch()
        self.failures: dict[str, str] = {}
        self._failed: Counter[str] = Counter()
        self.gave_up: RunError | None = None
        self._deadline = NodeDeadline() if executors.current().is_cluster else None
        self._requests = {name: (cores[name], attack.runners) for name, attack in waiting.items()}
        self._configs = configs
        self._folder = folder
        self._store = trial_store
        self._early_stopper = early_stopper
        self._progress = callback
        self._interrupted = interrupted
        self._pauses = {name: attack.pause for name, attack in waiting.items()}
        self._ended = set(configs) - set(waiting)
        self._steps = {name: self._replay(name) for name in configs}

    def unfinished(self) -> list[str]:
        """The trials that are still to be run."""
        stops = self._interrupted.is_set() or self.gave_up
        return [] if stops else [name for name in self._requests if name not in self._ended]

    def on_step_end(self, **_: Any) -> None:
        if self._interrupted.is_set():
            self._store.halt.remote(list(self._configs), "interrupted")
            self.stopper.thrown = fetch(self._store.is_idle.remote())
        elif self._deadline and (left := self.unfinished()):
            try:
                self._deadline.check(self._requests[name] for name in left)
            except RunError as error:
                self.gave_up, self.stopper.thrown = error, True

    def on_trial_result(self, trial: Any, result: dict[str, Any], **_: Any) -> None:
        name = trial.config[NAME]
        if "steps" not in result:
            return
        self._steps[name] = result["steps"]
        if self._early_stopper and self._early_stopper.should_stop(name, result):
            fetch(self._store.halt.remote([name], "stopped"))
        self.show_progress()

    def show_progress(self) -> None:
        ends = {name: self._pauses.get(name) or c.steps for name, c in self._configs.items()}
        done = sum(
            e if name in self._ended else min(self._steps[name], e) for name, e in ends.items()
        )
        total = sum(ends.values())
        self._progress.show(f"Training, {len(self._ended)}/{len(self._configs)} ended", done, total)

    def on_trial_complete(self, trial: Any, **_: Any) -> None:
        name = trial.config[NAME]
        fetch(self._store.release.remote(name))
        self._ended.add(name)
        if not self._interrupted.is_set():
            stopped = RunFolder(self._folder / name).status() == "stopped"
            how = (
                "finished"
                if not stopped
                else "paused"
                if self._pauses.get(name)
                else "was stopped early"
            )
            _logger.info("%s %s, at %s steps.", name, how, f"{self._steps[name]:,}")

    def on_trial_recover(self, trial: Any, **_: Any) -> None:
        name = trial.config[NAME]
        self._failed[name] += 1
        _logger.warning("%s failed, and goes on from its checkpoint: %s", name, self._release(name))

    def on_trial_error(self, trial: Any, **_: Any) -> None:
        name = trial.config[NAME]
        # Tune never retries a trial that it has handed to an idle actor, whose node was then lost.
        if self._failed[name] < trial.max_failures:
            self.on_trial_recover(trial)
            return
        self.failures[name] = self._release(name)
        self._ended.add(name)
        _logger.warning("%s failed, with no retries left: %s", name, self.failures[name])

    def _release(self, name: str) -> str:
        """Returns why the attempt failed."""
        failure = fetch(self._store.release.remote(name))
        return failure or last_words() or "its process or its node was lost."

    def _replay(self, name: str) -> int:
        """Tells the early stopper what a trial has logged before. Returns how far it got."""
        steps = 0
        for row in RunFolder(self._folder / name).metrics.rows():
            steps = int(row["steps"])
            if self._early_stopper:
                self._early_stopper.should_stop(
                    name, {k: float(v or "nan") for k, v in row.items()}
                )
        return steps
