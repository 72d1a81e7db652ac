"""Tells whether a user means to score a pairing or a run."""

import os
import shlex
from pathlib import Path
from typing import Any

from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.evaluate import score_matchup
from rllib_aprl.evaluation.run_scores import score_run
from rllib_aprl.evaluation.score import Score
from rllib_aprl.games import find_game
from rllib_aprl.games.own.address import is_address
from rllib_aprl.games.tasks.game import task_id


def score_target(
    target: str, victim: str | None, opponent: str | None, victim_seat: str | None, **options: Any
) -> Score:
    is_task = task_id(target) is not None
    if (is_task and opponent) or not _names_a_path(target, players_given=bool(victim and opponent)):
        try:
            game = find_game(target)
        except InputError as error:
            if victim or opponent or is_task or is_address(target):
                raise
            raise InputError(f"There is no run folder '{target}'. {error}") from error
        if opponent is None and game.solo:
            raise InputError(f"Name the player: score {game.name} --player P")
        if opponent is None:
            name = shlex.quote(game.name)
            raise InputError(f"Name both players: score {name} --victim P --opponent P")
        return score_matchup(game.name, victim, opponent, victim_seat=victim_seat, **options)
    if victim or opponent or victim_seat:
        raise InputError(
            "A run is scored against the victim that it trained against. For another pairing: "
            "score GAME --victim P --opponent RUN"
        )
    return score_run(target, **options)


def _names_a_path(target: str, players_given: bool) -> bool:
    """A bare name with both players given is a game, even if a folder is called the same."""
    if is_address(target):  # which may be too long a name for `Path.is_dir`
        return not players_given and os.path.isdir(Path(target).expanduser())  # noqa: PTH112
    has_folder = len(Path(target).parts) > 1 and not target.lower().startswith("multicomp/")
    return has_folder or (not players_given and Path(target).expanduser().exists())
