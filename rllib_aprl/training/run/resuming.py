"""Which run to resume, with what settings, and from which checkpoint."""

import logging
from collections.abc import Sequence
from pathlib import Path

from rllib_aprl import runs
from rllib_aprl.config import TrainConfig
from rllib_aprl.config.changes import changes
from rllib_aprl.config.loading import overridden_keys
from rllib_aprl.config.schema import ADJUSTABLE
from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.run_scores import check_unchanged
from rllib_aprl.evaluation.stored_names import check_links, check_stored, is_stored_config, texts_in
from rllib_aprl.games import find_game
from rllib_aprl.policies.loading import load_player
from rllib_aprl.training.run import first_release
from rllib_aprl.training.setup import cast
from rllib_aprl.training.setup.attack import Attack
from rllib_aprl.training.setup.defaults import with_defaults

_INHERITED = ("network", "normalise")
_NAMING_PLAYERS = ("victim", "pool", "noise_ball", "white_box", "clone", "mmd")

_logger = logging.getLogger(__name__)


def find_run(wanted: TrainConfig, out: Path | None) -> runs.RunFolder:
    if out is not None:
        return runs.RunFolder.to_resume(out)
    settings = with_defaults(wanted, find_game(wanted.game)).model_dump()
    # What a config leaves unsaid of these came from the run's first length, and from `start_from`.
    for key in ("search", *_INHERITED * bool(wanted.start_from)):
        settings[key] = getattr(wanted, key).model_dump(exclude_unset=True)
    settings["search"]["only"] = wanted.search.only
    return runs.RunFolder.latest({k: v for k, v in settings.items() if k not in ADJUSTABLE})


def continued_attack(run: runs.RunFolder, wanted: TrainConfig) -> Attack:
    config = run.continued_config(wanted)
    check_stored(config, run.path, list(texts_in(wanted.model_dump())))
    check_links(run.path)
    attack = Attack.prepare(config, run.copy_of)
    # An edit alone is allowed, so that a run can go on once the bug that stopped it is mended.
    check_unchanged(run, even_in_text=False)
    return attack


def names_players(config: str | Path | None, overrides: Sequence[str]) -> bool:
    """Whether the user named the players, and not only the run that holds copies of them."""
    typed = {key.partition(".")[0] for key in overridden_keys(overrides)}
    return bool(typed.intersection(_NAMING_PLAYERS) or (config and not is_stored_config(config)))


def check_originals(run: runs.RunFolder) -> None:
    """A path means the file that is there now. One that has gone can mean only the copy."""
    game = find_game(run.config().game)
    for role, (name, seat) in cast.roles(run.config(), game).items():
        if not ((copy := run.copy_of(role)) and Path(name).is_absolute() and Path(name).exists()):
            continue
        if len({load_player(each, game, seat).fingerprint() for each in (name, copy)}) > 1:
            raise InputError(
                f"{name} is no longer the policy that {run.path} began with. Put the original "
                f"back, or start anew. `train --out {run.path} --resume`, with no player named, "
                "goes on against the run's own copy."
            )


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
    elif "config" not in run.record() and (edits := list(first_release.edits(config, start))):
        raise InputError(
            f"{run.config_file} has been edited, but the run has begun, so it cannot change "
            f"{', '.join(edits)}. Undo that, or start anew."
        )
    # It is a race, and not the user, that gives a stopped run more steps and cores.
    if (
        changed := changes(run.recorded_config(), config.model_dump())
    ) and run.status() != "stopped":
        _logger.info("Changing %s.", ", ".join(changed))
    return start
