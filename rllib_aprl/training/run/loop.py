"""Advances an attack's methods until its steps are spent, with checkpoints on the way."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from rllib_aprl.errors import RunError
from rllib_aprl.policies.exported import export_policy
from rllib_aprl.policies.networks import ActorCritic
from rllib_aprl.runs import POLICY_FOLDER, Checkpoint, RunFolder
from rllib_aprl.runs.job_folder import Halt
from rllib_aprl.training.algorithm import Method, SamplingError
from rllib_aprl.training.callbacks import columnar
from rllib_aprl.training.distributed import ray_logging
from rllib_aprl.training.distributed.cluster import ray_at_hand
from rllib_aprl.training.methods.table import first_method, method_class
from rllib_aprl.training.rllib_config import build_algorithm
from rllib_aprl.training.run import first_release, restoring
from rllib_aprl.training.run.interrupts import deferred_interrupts
from rllib_aprl.training.run.metrics_logger import MetricsLogger, Row
from rllib_aprl.training.setup.attack import Attack


class Training:
    """An attack's methods in turn: any search or cloning, and then the learner, from its end."""

    def __init__(self, attack: Attack, start: Checkpoint | None = None) -> None:
        if start is None:
            self.attack, self.method = attack, build_algorithm(attack)
        else:
            self.attack = attack.resumed_with(start.path / POLICY_FOLDER)
            self.method = restored(self.attack, start)
        # The same throughout, as they are columns of one file.
        self.reported: tuple[str, ...] = method_class(attack.config.learner).reported

    def advance(self) -> dict[str, Any]:
        """By one batch. Returns RLlib's result."""
        self.hand_over()
        result: dict[str, Any] = self.method.train()
        return result

    def hand_over(self) -> None:
        """If it is due."""
        config = self.attack.config
        if self.method.finished and self.method.name != config.learner and not config.search.only:
            state = self.method.get_state()
            self.method.stop()  # first, as its runners hold the cores that the next will need
            self.method = build_algorithm(self.attack, config.learner)
            self.method.take_over(state)

    def stop(self) -> None:
        self.method.stop()


def run_training(
    attack: Attack, run: RunFolder, start: Checkpoint | None, on_iteration: Callable[[Row], None]
) -> None:
    config, every = attack.config, attack.config.checkpoints.every
    with ExitStack() as stack:
        # From before Ray starts, because cutting its start short leaves processes behind.
        interrupted = stack.enter_context(deferred_interrupts())
        stack.enter_context(ray_at_hand(attack.runners, config.batch, run.ray_log))
        with ray_logging.standard_error_to(run.ray_log):
            training = Training(attack, start)
        stack.callback(training.stop)
        run.checkpoints.rewind(steps := training.method.steps)
        metrics_logger = stack.enter_context(closing(MetricsLogger(run, steps, attack.learner_id)))
        while steps < (attack.pause or config.steps) and not interrupted.is_set():
            due = (steps // every + 1) * every
            if training.method.finished:
                with ray_logging.standard_error_to(run.ray_log):
                    training.hand_over()
            try:
                result = training.advance()
            except SamplingError:
                if steps > 0:
                    _checkpoint(training.method, run)
                if interrupted.is_set():
                    break
                raise
            _check_finite(training.method.network)
            row = metrics_logger.record(steps := training.method.steps, result, training.reported)
            if steps >= due:
                _checkpoint(training.method, run)
            try:
                on_iteration(row)
            except Halt:
                _checkpoint(training.method, run)
                raise
        if steps > 0:
            _checkpoint(training.method, run)
    if interrupted.is_set():
        raise KeyboardInterrupt
    if steps < config.steps:
        raise Halt("stopped")


def restored(attack: Attack, checkpoint: Checkpoint) -> Method:
    """The method that wrote `checkpoint`, as it was then. No code in it is run."""
    state = restoring.read_state(checkpoint)
    with _refusing(checkpoint):
        first_release.upgrade(state, attack.config)
        name = state[restoring.OWN_STATE]["method"]
        if name not in (first_method(attack.config), attack.config.learner):
            raise ValueError(f"it was written by {name}")
    method = build_algorithm(attack, name)
    with ExitStack() as on_failure, _refusing(checkpoint):
        on_failure.callback(method.stop)
        method.set_state(state)
        # RLlib passes over weights that are missing.
        saved = state["learner_group"]["learner"]["rl_module"][attack.learner_id]
        if missing := method.learning_module.state_dict().keys() - saved.keys():
            raise ValueError(f"it has no {min(missing)}")
        on_failure.pop_all()
    return method


@contextmanager
def _refusing(checkpoint: Checkpoint) -> Iterator[None]:
    try:
        yield
    except (AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as e:
        raise restoring.unusable(checkpoint, f"its state does not fit this run ({e!r})") from e


def _check_finite(network: ActorCritic) -> None:
    """RLlib drops gradients that are not finite, so a ruined run would otherwise just go on."""
    if not all(statistics.isfinite().all() for statistics in network.buffers()):
        raise RunError("The game gave observations that are not finite. Try physics=reference.")
    if not all(weights.isfinite().all() for weights in network.parameters()):
        raise RunError("Training diverged. Lower ppo.learning_rate or the reward weights.")


def _checkpoint(method: Method, run: RunFolder) -> None:
    if all(checkpoint.steps != method.steps for checkpoint in run.checkpoints.all()):
        with run.checkpoints.writing(method.steps) as folder:
            method.save_to_path(folder.resolve())
            # RLlib saves the frozen players once more with each part. Only the algorithm and the
            # modules are ever made from such a file.
            for path in list(folder.glob(f"*/**/{method.CLASS_AND_CTOR_ARGS_FILE_NAME}")):
                if "rl_module" not in path.relative_to(folder).parts:
                    path.unlink()
            # RLlib's files are pickles. With this beside them, scoring never has to read one.
            _export(method, folder / POLICY_FOLDER)
            for callback in columnar(method.callbacks).values():
                callback.on_checkpoint_written(folder=folder)
    _export(method, run.policy)
    if (keep := method.attack.config.checkpoints.keep) is not None:
        run.checkpoints.prune(keep)


def _export(method: Method, folder: Path) -> None:
    attack = method.attack
    seat, label = attack.adversary_seat, attack.config.label
    export_policy(folder, method.player, attack.game, seat, method.steps, label)
