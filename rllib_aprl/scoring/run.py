"""Scores a run's policy against the player that it trained against, and keeps the result."""

import logging
from pathlib import Path
from typing import Any

from rllib_aprl import runs
from rllib_aprl.config import SELF_PLAY
from rllib_aprl.errors import InputError
from rllib_aprl.games import Mask, find_game
from rllib_aprl.policies import exported
from rllib_aprl.policies.loading import load_player, policy_folder
from rllib_aprl.rollout.stored_game import check_stored_game
from rllib_aprl.scoring.pairing import score_pairing
from rllib_aprl.scoring.score import Score
from rllib_aprl.scoring.store import save_score

_logger = logging.getLogger(__name__)


def score_run(path: str | Path, *, episodes: int | None = None, **options: Any) -> Score:
    """`path` is a run folder, or a checkpoint or policy in one. `options` go to `score_pairing`.

    By default it plays as many episodes as the run's own final score, with the victim masked as in
    training.
    """
    path = Path(path).expanduser()
    run = runs.enclosing_run(path)
    if run is None:
        raise InputError(
            f"{path} is not a run folder, nor inside one. To score a policy on its own: "
            "rllib_aprl score GAME --victim P --opponent PATH"
        )
    if not path.exists():
        kept = ", ".join(checkpoint.path.name for checkpoint in run.checkpoints.all()[-5:])
        raise InputError(f"{path} does not exist. The run's newest checkpoints: {kept or 'none'}.")
    config, policy = run.config(), policy_folder(path)
    check_stored_game(config.game, run.path)
    victim = source = None
    if config.victim == SELF_PLAY:
        victim = source = str(policy.resolve())
    elif config.victim is not None:
        victim, source, game = config.victim, run.victim_source(), find_game(config.game)
        run.check_victim(load_player(source, game, game.sides(config.victim_seat)[0]).fingerprint())
    if options.get("mask") is None:
        options["mask"] = Mask.of(config.victim_mask, config.victim_mask_noise)
    score = score_pairing(
        config.game,
        victim,
        str(policy),
        victim_source=source,
        episodes=config.scoring.episodes if episodes is None else episodes,
        victim_seat=config.victim_seat,
        **options,
    )
    try:
        save_score(score, run.scores / _name(score, exported.read_description(policy).steps))
    except OSError as error:
        _logger.warning("The score was not saved in %s: %s.", run.scores, error.strerror)
    return score


def _name(score: Score, steps: int | None) -> str:
    """It holds all that decides the result, so only an equal score is ever replaced."""
    pairing = score.pairing
    parts = [f"step{steps}", pairing.physics, f"seed{score.seed}", f"{len(score.episodes)}episodes"]
    parts += pairing.victim.conditions_in_words
    parts += (f"opponent {phrase}" for phrase in pairing.opponent.conditions_in_words)
    return "-".join(parts).replace(" ", "_")
