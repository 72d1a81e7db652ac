"""Iterates the algorithm until its steps are spent, with checkpoints on the way."""

import logging
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from rllib_aprl.errors import RunError
from rllib_aprl.policies.exported import export_policy
from rllib_aprl.policies.networks import ActorCritic
from rllib_aprl.progress import stop_asked
from rllib_aprl.runs import POLICY_FOLDER, Checkpoint, RunFolder
from rllib_aprl.training import chatter
from rllib_aprl.training.algorithm import ColumnarAlgorithm, SamplingError
from rllib_aprl.training.attack import Attack
from rllib_aprl.training.journal import Journal, Row
from rllib_aprl.training.local_ray import local_ray
from rllib_aprl.training.rllib_config import build_algorithm

_logger = logging.getLogger(__name__)


def run_training(
    attack: Attack, run: RunFolder, start: Checkpoint | None, on_iteration: Callable[[Row], None]
) -> None:
    config, every = attack.config, attack.config.checkpoints.every
    with ExitStack() as stack:
        # From before Ray starts, because cutting its start short leaves processes behind.
        interrupted = stack.enter_context(_deferred_interrupts())
        stack.enter_context(chatter.logging_to(run.ray_log))
        with chatter.standard_error_to(run.ray_log):
            stack.enter_context(local_ray(config.resources.runners, config.batch))
            algorithm = build_algorithm(attack)
        stack.callback(algorithm.stop)
        if start is not None:
            algorithm.restore_from_path(str(start.path.resolve()))
        run.checkpoints.rewind(algorithm.steps)
        journal = stack.enter_context(closing(Journal(run, algorithm.steps)))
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
            on_iteration(journal.record(algorithm.steps, result, algorithm.reported))
            if algorithm.steps >= due:
                _checkpoint(algorithm, run)
        if algorithm.steps > 0:
            _checkpoint(algorithm, run)
    if interrupted.is_set():
        raise KeyboardInterrupt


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
            # RLlib's files are pickles. With this beside them, scoring never has to open one.
            _export(algorithm, folder / POLICY_FOLDER)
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


@contextmanager
def _deferred_interrupts() -> Iterator[threading.Event]:
    """The first Ctrl-C or SIGTERM only sets the event, so the iteration can end and be saved."""
    interrupted = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield interrupted
        return

    def handle(*_: object) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        interrupted.set()
        stop_asked.set()
        _logger.info("Stopping once this iteration is saved. Ctrl-C again stops at once.")

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield interrupted
    finally:
        stop_asked.clear()
        for number, handler in before.items():
            signal.signal(number, handler)
