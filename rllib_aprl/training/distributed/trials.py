"""Many runs in one folder: which are left to train, and what each reserves."""

import logging
from collections.abc import Mapping
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from rllib_aprl import executors, machine
from rllib_aprl.config import TrainConfig
from rllib_aprl.config.schema import Resources
from rllib_aprl.config.sweep import DEFAULT_RETRIES, EarlyStopping
from rllib_aprl.errors import InputError, RunError
from rllib_aprl.evaluation.run_scores import final_scores
from rllib_aprl.games.outside import is_outside
from rllib_aprl.runs import RunFolder
from rllib_aprl.runs.folder import RAY_LOG
from rllib_aprl.runs.job_folder import Halt
from rllib_aprl.training.distributed.capacity import check_fits
from rllib_aprl.training.run import restoring, resuming
from rllib_aprl.training.run.interrupts import deferred_interrupts
from rllib_aprl.training.run.progress_callback import ProgressCallback
from rllib_aprl.training.run.session import best_response, keep_players
from rllib_aprl.training.setup import cast
from rllib_aprl.training.setup.attack import Attack

_MOST_CORES = 8  # that a trial is given unasked; its update gains little from more
_WORTH_A_PROCESS = 50_000  # steps, beside the ten seconds that one takes to start

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trials:
    """They have been checked, and nothing has been written."""

    configs: Mapping[str, TrainConfig]  # of all of them, by their folders' names
    waiting: Mapping[str, Attack]  # those with steps left
    cores: Mapping[str, int]  # that each of those reserves, beside one for each runner

    @classmethod
    def prepare(
        cls,
        wanted: Mapping[str, TrainConfig],
        folder: Path | None,
        pauses: Mapping[str, int] | None = None,
    ) -> "Trials":
        """`folder` may hold some already. One with a pause goes on, even if it had stopped."""
        configs, waiting = {}, {}
        for name, config in wanted.items():
            try:
                pause = (pauses or {}).get(name)
                configs[name], attack = _prepare(config, folder, name, pause is not None)
            except InputError as error:
                raise type(error)(f"Trial {name}: {error}") from error
            if attack is not None:
                runners = attack.config.resources.runners
                waiting[name] = replace(attack, reserved_runners=runners, pause=pause)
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


class Trainer(ExitStack):
    """Makes an ordinary run of each config that it is given, in a folder of that one's name.

    On a cluster they train side by side. Here they do so if there are `cores` to share, and they
    are long enough to be worth a process each. Otherwise they train one after another, on all
    cores. Once Ray has been started, it lasts until this is closed.
    """

    def __init__(self, folder: Path, callback: ProgressCallback, cores: int = 1) -> None:
        super().__init__()
        self._folder, self._callback, self._cores = folder, callback, cores
        self._has_ray = False

    def train(
        self, wanted: Mapping[str, TrainConfig], pauses: Mapping[str, int] | None = None
    ) -> dict[str, RunFolder]:
        """Those that are done are skipped. With `pauses`, each stops after so many steps, and can
        be given more later."""
        runs = {name: RunFolder(self._folder / name) for name in wanted}
        configs, lengths = {}, []
        for name, run in runs.items():
            config = _as_begun(run, wanted[name], more_steps=pauses is not None)
            if left := _steps_left(run, pauses[name] if pauses else config.steps):
                configs[name] = config
                lengths.append(left)
            else:
                _logger.info("%s is already finished.", run.path)
        if not configs:
            return runs
        has_runners = any(config.resources.runners for config in configs.values())
        on_cluster = executors.current().is_cluster
        # A long run beside a short one would spend most of its time with cores to spare.
        is_worth_it = min(lengths) >= max(_WORTH_A_PROCESS, max(lengths) / 2)
        shares = self._cores > 1 and is_worth_it and not has_runners
        if len(configs) > 1 and (on_cluster or shares):
            self._start_ray()
            self._side_by_side(configs, pauses or {}, on_cluster)
            return runs
        for name, config in configs.items():
            (run := runs[name]).clear_false_start()
            pause = pauses and pauses[name]
            with suppress(Halt) if pause else nullcontext():
                best_response(
                    config, name, run.path, run.begun, self._callback, pause=pause or None
                )
        return runs

    def _side_by_side(
        self, configs: Mapping[str, TrainConfig], pauses: Mapping[str, int], on_cluster: bool
    ) -> None:
        with nullcontext() if on_cluster else machine.limited_to(self._cores):
            if not on_cluster:  # the cores that the configs name are those of all together
                shared = {"resources": Resources(cores=max(self._cores // len(configs), 1))}
                configs = {name: c.model_copy(update=shared) for name, c in configs.items()}
            trials = Trials.prepare(configs, self._folder, pauses)
            for name, reason in trials.train(self._folder, self._callback).items():
                raise RunError(f"{self._folder / name} failed: {reason}")
        runs = (RunFolder(self._folder / name) for name in configs)
        final_scores([run for run in runs if run.status() == "finished"], self._callback.show)

    def _start_ray(self) -> None:
        from rllib_aprl.training.distributed.cluster import ray_at_hand  # Ray is slow to load

        if not self._has_ray:
            self._has_ray = True
            self._folder.mkdir(parents=True, exist_ok=True)
            with deferred_interrupts() as interrupted:  # or processes would be left behind
                self.enter_context(ray_at_hand(self._cores, 0, self._folder / RAY_LOG))
            if interrupted.is_set():
                raise KeyboardInterrupt


def best_responses(
    folder: Path, wanted: Mapping[str, TrainConfig], callback: ProgressCallback
) -> dict[str, RunFolder]:
    with Trainer(folder, callback) as trainer:
        return trainer.train(wanted)


def _steps_left(run: RunFolder, steps: int) -> int:
    """At least 1, unless the run has been ended in good order at `steps` or beyond."""
    if not run.begun:
        return steps
    trained = max((checkpoint.steps for checkpoint in run.checkpoints.all()), default=0)
    if (status := run.status()) == "finished":
        return max(steps - run.recorded_config().steps, 0)
    return max(steps - trained, int(status != "stopped"))


def _as_begun(run: RunFolder, config: TrainConfig, more_steps: bool) -> TrainConfig:
    """The players of a run that has begun keep their names, though the study may have moved."""
    if not run.begun:
        return config
    adjusted = "resources", "scoring", *["steps"] * more_steps
    return run.recorded_config().model_copy(update={key: getattr(config, key) for key in adjusted})


def _prepare(
    config: TrainConfig, folder: Path | None, name: str, goes_on: bool
) -> tuple[TrainConfig, Attack | None]:
    if is_outside(config.game):
        raise InputError("Outside simulators connect to one run at a time. Use `train`.")
    if folder is None or not (run := RunFolder(folder / name)).begun:
        attack = Attack.prepare(config).with_start()
        return attack.config, attack
    config, status = run.continued_config(cast.with_canonical_names(config)), run.status()
    if status == "running":
        raise InputError(f"Another process is training in {run.path}.")
    if (status == "stopped" and not goes_on) or (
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
