"""Which run to resume, with what settings, and from which checkpoint."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

from rllib_aprl import runs
from rllib_aprl.config import TrainConfig
from rllib_aprl.config.loading import flatten
from rllib_aprl.errors import InputError

# What may change when a run is resumed, since none alters what has been learned so far.
_ADJUSTABLE = ("steps", "resources", "checkpoints", "capture", "scoring")

_logger = logging.getLogger(__name__)


def find_run(wanted: TrainConfig, out: Path | None) -> runs.RunFolder:
    if out is not None:
        return runs.RunFolder.to_resume(out)
    for run in reversed(runs.runs_below(runs.DEFAULT_PARENT)):
        with suppress(InputError):  # another run's damage is no reason to stop
            if not _changes(run.config(), wanted.model_dump(), adjustable=False):
                return run
    raise InputError(f"No run under {runs.DEFAULT_PARENT}/ has this config. Name one with --out.")


def continued_config(run: runs.RunFolder, wanted: TrainConfig) -> TrainConfig:
    """The run's own, changed only where `wanted` says something."""
    stored, stated = run.config(), wanted.model_dump(exclude_unset=True)
    if forbidden := _changes(stored, stated, adjustable=False):
        raise InputError(
            f"Resuming {run.path} cannot change {', '.join(forbidden)}. Start a new run, or "
            "resume it as it was: give only --out and --resume."
        )
    settings = stored.model_dump()
    for key in stated.keys() & _ADJUSTABLE:
        is_section = isinstance(stated[key], dict)
        settings[key] = settings[key] | stated[key] if is_section else stated[key]
    if settings["resources"]["runners"] > stored.parallel_games:
        raise InputError(f"resources.runners can be at most {stored.parallel_games} in this run.")
    return TrainConfig.model_validate(settings)


def starting_checkpoint(run: runs.RunFolder, config: TrainConfig) -> runs.Checkpoint | None:
    start = run.checkpoints.newest_sound()
    if start is None:
        if run.checkpoints.all() or run.policy.exists():
            raise InputError(f"{run.path} has no sound checkpoint left. Start a new run.")
        _logger.warning("%s has no checkpoint yet, so it starts from the beginning.", run.path)
    elif start.steps >= config.steps + config.parallel_games:
        raise InputError(
            f"{run.path} has already trained for {start.steps:,} steps. Set steps to that or more."
        )
    if changes := _changes(run.config(), config.model_dump(), adjustable=True):
        _logger.info("Changing %s.", ", ".join(changes))
    return start


def _changes(stored: TrainConfig, wanted: dict[str, Any], adjustable: bool) -> list[str]:
    was = dict(flatten(stored.model_dump()))
    return [
        f"{key} from {was.get(key)} to {value}"
        for key, value in flatten(wanted)
        if was.get(key) != value and key.startswith(_ADJUSTABLE) == adjustable
    ]
