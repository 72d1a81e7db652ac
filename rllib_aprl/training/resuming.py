"""Which run to resume, with what settings, and from which checkpoint."""

import logging
from contextlib import suppress
from pathlib import Path

from rllib_aprl import runs
from rllib_aprl.config import TrainConfig
from rllib_aprl.config.changes import changes, continued
from rllib_aprl.config.schema import ADJUSTABLE
from rllib_aprl.errors import InputError
from rllib_aprl.games import find_game
from rllib_aprl.training.attack import Attack
from rllib_aprl.training.tuned import with_defaults

_INHERITED = ("network", "normalise")

_logger = logging.getLogger(__name__)


def find_run(wanted: TrainConfig, out: Path | None) -> runs.RunFolder:
    if out is not None:
        return runs.RunFolder.to_resume(out)
    settings = with_defaults(wanted, find_game(wanted.game)).model_dump()
    # What a config leaves unsaid of these came from the run's first length, and from `start_from`.
    for key in ("search", *_INHERITED * bool(wanted.start_from)):
        settings[key] = getattr(wanted, key).model_dump(exclude_unset=True)
    settings["search"]["only"] = wanted.search.only
    for run in reversed(runs.RunFolder.below(runs.DEFAULT_PARENT)):
        with suppress(InputError):  # another run's damage is no reason to stop
            if not changes(run.config(), settings, but=ADJUSTABLE):
                return run
    raise InputError(f"No run under {runs.DEFAULT_PARENT}/ has this config. Name one with --out.")


def continued_config(run: runs.RunFolder, wanted: TrainConfig) -> TrainConfig:
    """The run's own, changed only where `wanted` says something."""
    return continued(run.config(), wanted, ADJUSTABLE, run.path)


def continued_attack(run: runs.RunFolder, wanted: TrainConfig) -> Attack:
    attack = Attack.prepare(continued_config(run, wanted), run.copy_of)
    run.check_victim(attack.victim_fingerprint)
    return attack


def has_progress(run: runs.RunFolder) -> bool:
    """Whether starting it from the beginning would lose anything."""
    return run.checkpoints.any_completed() or run.policy.exists()


def starting_checkpoint(run: runs.RunFolder, config: TrainConfig) -> runs.Checkpoint | None:
    start = run.checkpoints.newest_sound()
    if start is None:
        if has_progress(run):
            raise InputError(
                f"{run.path} has no sound checkpoint left. Start a new run; or, if it is part of a "
                "study, move it away to have it trained afresh. If it is a copy, `publish` and "
                "`pull` bring checkpoints only with --checkpoints."
            )
        _logger.warning("%s has no checkpoint yet, so it starts from the beginning.", run.path)
    elif start.steps >= config.steps + config.parallel_games:
        raise InputError(
            f"{run.path} has already trained for {start.steps:,} steps. Set steps to that or more."
        )
    if changed := changes(run.config(), config.model_dump()):
        _logger.info("Changing %s.", ", ".join(changed))
    return start
