"""One run from start to score: its folder, resuming, training and the final result."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rllib_aprl import runs
from rllib_aprl.config import TrainConfig
from rllib_aprl.config.loading import flatten
from rllib_aprl.errors import InputError
from rllib_aprl.scoring import Score, score_run
from rllib_aprl.training.attack import Attack
from rllib_aprl.training.watcher import Watcher

# What may change when a run is resumed, since none alters what has been learned so far.
_ADJUSTABLE = ("steps", "resources.", "checkpoints.", "scoring.")

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainResult:
    folder: Path
    score: Score


def run_attack(
    config: TrainConfig, name: str, out: Path | None, resume: bool, watcher: Watcher
) -> TrainResult:
    """Without `out`, a new run's folder is called after `name`."""
    attack = Attack.prepare(config)
    run = _run_to_resume(attack, out) if resume else runs.RunFolder.claim(out, name)
    with run.locked():
        if not resume:
            run.check_unused()  # another process may have got in before the lock was taken
        start = _checkpoint_to_resume(attack, run) if resume else None
        run.begin(attack.config, attack.victim_fingerprint)
        try:
            watcher.started(run.path, attack.config, start.steps if start else 0)
            # Imported late, so that bad input is refused without waiting for Ray to load.
            from rllib_aprl.training.loop import run_training

            run_training(attack, run, start, watcher.trained)
            score = score_run(run.policy, cores=attack.cores, on_progress=watcher.scored)
        except BaseException as error:
            run.end("interrupted" if isinstance(error, KeyboardInterrupt) else "failed")
            raise
        run.end("finished")
    return TrainResult(run.path, score)


def _run_to_resume(attack: Attack, out: Path | None) -> runs.RunFolder:
    if out is None:
        for run in reversed(runs.runs_below(runs.DEFAULT_PARENT)):
            with suppress(InputError):  # another run's damage is no reason to stop
                if not _differences(run.config(), attack.config):
                    return run
        raise InputError(
            f"No run under {runs.DEFAULT_PARENT}/ has this config. Name one with --out."
        )
    if not runs.is_run(out):
        raise InputError(f"{out} holds no run to resume. Leave out --resume to start one.")
    run = runs.RunFolder(out)
    if differences := _differences(run.config(), attack.config):
        raise InputError(
            f"{out} was started with {', '.join(differences)}. Leave out --config to resume it "
            "as it was, or start a new run."
        )
    return run


def _checkpoint_to_resume(attack: Attack, run: runs.RunFolder) -> runs.Checkpoint | None:
    run.check_victim(attack.victim_fingerprint)
    start = run.checkpoints.newest_sound()
    if start is None:
        if run.checkpoints.all() or run.policy.exists():
            raise InputError(f"{run.path} has no sound checkpoint left. Start a new run.")
        _logger.warning("%s has no checkpoint yet, so it starts from the beginning.", run.path)
    elif start.steps >= attack.config.steps + attack.config.parallel_games:
        raise InputError(
            f"{run.path} has already trained for {start.steps:,} steps. Set steps to that or more."
        )
    return start


def _differences(stored: TrainConfig, wanted: TrainConfig) -> list[str]:
    was, now = (dict(flatten(config.model_dump(mode="json"))) for config in (stored, wanted))
    return [
        f"{key}={was.get(key)} (not {now.get(key)})"
        for key in was | now
        if was.get(key) != now.get(key) and not key.startswith(_ADJUSTABLE)
    ]
