"""Whether what a user names is a game or a folder of results, and the score of either."""

import os
import shlex
from pathlib import Path
from typing import Any

from rllib_aprl import runs
from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.evaluate import score_matchup
from rllib_aprl.evaluation.run_scores import score_run
from rllib_aprl.evaluation.score import Score
from rllib_aprl.games import Game, find_game
from rllib_aprl.games.own.address import is_address
from rllib_aprl.games.tasks.game import task_id

RECORD_FILE = "evaluation.json"
RUN_DEPTH = 3  # how far below a folder its runs are looked for


def score_target(
    target: str, victim: str | None, opponent: str | None, victim_seat: str | None, **options: Any
) -> Score:
    """A game with the players given, or else a run. `options` go to `score_matchup`."""
    found = game_or_folder(target, players_given=bool(opponent and (victim or task_id(target))))
    if isinstance(found, Game):
        if opponent is None and found.solo:
            raise InputError(f"Name the player: score {found.name} --player P")
        if opponent is None:
            name = shlex.quote(found.name)
            raise InputError(f"Name both players: score {name} --victim P --opponent P")
        return score_matchup(found.name, victim, opponent, victim_seat=victim_seat, **options)
    if victim or opponent or victim_seat:
        raise InputError(
            "A run is scored against the victim that it trained against. For another matchup: "
            "score GAME --victim P --opponent RUN"
        )
    return score_run(found, **options)


def game_or_folder(target: str, players_given: bool = False) -> Game | Path:
    """A game's name is that game, unless a folder of results is called the same.

    Even then it is the game if `players_given`. A path may hold nothing of use, or not be there.
    """
    path = Path(target).expanduser()
    in_a_folder = len(path.parts) > 1
    if names_a_folder(target) and (in_a_folder or not players_given):
        return path
    try:
        return find_game(target)
    except InputError as error:
        # `Path.exists` raises for a name that is too long.
        exists = bool(target.strip()) and os.path.exists(path)  # noqa: PTH110
        if task_id(target) or (is_address(target) and not (exists and path.is_dir())):
            raise
        if players_given and not in_a_folder:
            raise
        if exists or (in_a_folder and not target.lower().startswith("multicomp/")):
            return path
        raise InputError(f"There is no folder '{target}'. {error}") from error


def names_a_folder(target: str) -> bool:
    """Whether it is a run, holds runs, or holds an evaluation."""
    path = Path(target).expanduser()
    if not os.path.isdir(path):  # noqa: PTH112 (a game's name may be too long for `Path.is_dir`)
        return False
    return bool(target.strip()) and (
        (path / RECORD_FILE).is_file()
        or runs.is_run(path)
        or bool(runs.RunFolder.below(path, RUN_DEPTH))
    )
