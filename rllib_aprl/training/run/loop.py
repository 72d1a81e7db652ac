"""Iterates the algorithm until its steps are spent, with checkpoints on the way."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from rllib_aprl.errors import RunError
from rllib_aprl.policies.exported import export_policy
from rllib_aprl.policies.networks import ActorCritic
from rllib_aprl.runs import POLICY_FOLDER, Checkpoint, RunFolder
from rllib_aprl.runs.job_folder import Halt
from rllib_aprl.training.algorithm import ColumnarAlgorithm, SamplingError
from rllib_aprl.training.callbacks import columnar
from rllib_aprl.training.distributed import ray_logging
from rllib_aprl.training.distributed.cluster import ray_at_hand
from rllib_aprl.training.rllib_config import build_algorithm
from rllib_aprl.training.run import restoring
from rllib_aprl.training.run.interrupts import deferred_interrupts
from rllib_aprl.training.run.metrics_logger import MetricsLogger, Row
from rllib_aprl.training.setup.attack import Attack


def run_training(
    attack: Attack, run: RunFolder, start: Checkpoint | None, on_iteration: Callable[[Row], None]
) -> None:
    config, every = attack.config, attack.config.checkpoints.every
    with ExitStack() as stack:
        # From before Ray starts, because cutting its start short leaves processes behind.
        interrupted = stack.enter_context(deferred_interrupts())
        stack.enter_context(ray_at_hand(attack.runners, config.batch, run.ray_log))
        with ray_logging.standard_error_to(run.ray_log):
            algorithm = build_algorithm(attack)
        stack.callback(algorithm.stop)
        if start is not None:
            restore(algorithm, start)
        run.checkpoints.rewind(algorithm.steps)
        metrics_logger = stack.enter_context(closing(MetricsLogger(run, algorithm.steps)))
        while algorithm.steps < config.steps and not interrupted.is_set():
            due = (algorithm.steps // every + 1) * every
            try:
                result = algorithm.train()
            except SamplingError:
                if algorithm.steps > 0:
                    _checkpoint(algorithm, run)
                if interrupted.is_set():
                    break
                raise
            _check_finite(algorithm.network)
            row = metrics_logger.record(algorithm.steps, result, algorithm.reported)
            if algorithm.steps >= due:
                _checkpoint(algorithm, run)
            try:
                on_iteration(row)
            except Halt:
                _checkpoint(algorithm, run)
                raise
        if algorithm.steps > 0:
            _checkpoint(algorithm, run)
    if interrupted.is_set():
        raise KeyboardInterrupt


def restore(algorithm: ColumnarAlgorithm, checkpoint: Checkpoint) -> None:
    state = restoring.read_state(checkpoint)
    try:
        # First, because `set_state` tells the runners the count of steps that it finds here.
        algorithm.metrics.set_state(state["metrics_logger"])
        algorithm.set_state(state)
    except (AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as e:
        raise restoring.unusable(checkpoint, f"its state does not fit this run ({e!r})") from e


def _check_finite(network: ActorCritic) -> None:
    """RLlib drops gradients that are not finite, so a ruined run would otherwise just go on."""
    if not all(statistics.isfinite().all() for statistics in network.buffers()):
        raise RunError("The game gave observations that are not finite. Try physics=reference.")
    if not all(weights.isfinite().all() for weights in network.parameters()):
        raise RunError("Training diverged. Lower ppo.learning_rate or the reward weights.")


def _checkpoint(algorithm: ColumnarAlgorithm, run: RunFolder) -> None:
    if all(checkpoint.steps != algorithm.steps for checkpoint in run.checkpoints.all()):
        with run.checkpoints.writing(algorithm.steps) as folder:
            algorithm.save_to_path(folder.resolve())
            # RLlib's files are pickles. With this beside them, scoring never has to read one.
            _export(algorithm, folder / POLICY_FOLDER)
            for callback in columnar(algorithm.callbacks).values():
                callback.on_checkpoint_written(folder=folder)
    _export(algorithm, run.policy)
    if (keep := algorithm.attack.config.checkpoints.keep) is not None:
        run.checkpoints.prune(keep)


def _export(algorithm: ColumnarAlgorithm, folder: Path) -> None:
    attack = algorithm.attack
    export_policy(
        folder,
        algorithm.adversary,
        attack.game,
        attack.adversary_seat,
        algorithm.steps,
        attack.config.label,
    )
