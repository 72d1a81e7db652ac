"""Scores a run's policy against the player that it trained against, and keeps the result."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet

from rllib_aprl import files, runs
from rllib_aprl.config import SELF_PLAY
from rllib_aprl.errors import InputError
from rllib_aprl.games import find_game
from rllib_aprl.policies import exported
from rllib_aprl.policies.loading import load_player, policy_folder
from rllib_aprl.scoring.pairing import score_pairing
from rllib_aprl.scoring.score import Score

_logger = logging.getLogger(__name__)


def score_run(path: str | Path, *, episodes: int | None = None, **options: Any) -> Score:
    """`path` is a run folder, or a checkpoint or policy in one. `options` go to `score_pairing`.

    By default it plays as many episodes as the run's own final score.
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
    if config.victim == SELF_PLAY:
        victim = str(policy)
    else:
        victim, game = run.victim_source(), find_game(config.game)
        run.check_victim(load_player(victim, game, game.sides(config.victim_seat)[0]).fingerprint())
    score = score_pairing(
        config.game,
        victim,
        str(policy),
        episodes=config.scoring.episodes if episodes is None else episodes,
        victim_seat=config.victim_seat,
        **options,
    )
    score = replace(score, victim=config.victim)
    try:
        _save(score, run.scores, exported.read_description(policy).steps)
    except OSError as error:
        _logger.warning("The score was not saved in %s: %s.", run.scores, error.strerror)
    return score


def _save(score: Score, folder: Path, steps: int | None) -> None:
    """Named after all that decides the result, so only an equal score is ever replaced."""
    parts = [f"step{steps}", score.physics, f"seed{score.seed}", f"{len(score.episodes)}episodes"]
    if score.mask:
        parts.append(f"mask {score.mask}".replace(" ", "_"))
    if score.deterministic:
        parts.append("deterministic")
    name = "-".join(parts)
    table = pyarrow.Table.from_pylist([episode.as_row() for episode in score.episodes])
    parquet = pyarrow.BufferOutputStream()
    pyarrow.parquet.write_table(table, parquet)
    files.write_bytes(folder / f"{name}.parquet", parquet.getvalue().to_pybytes())
    files.write_json(folder / f"{name}.json", score.to_dict())
