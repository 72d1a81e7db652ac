"""Finds a game by any accepted spelling of its name."""

import difflib
import re

from rllib_aprl.errors import InputError, suggestion
from rllib_aprl.games.base import Game
from rllib_aprl.games.mujoco.kick_and_defend import KICK_AND_DEFEND
from rllib_aprl.games.mujoco.run_to_goal import RUN_TO_GOAL_ANTS, RUN_TO_GOAL_HUMANS
from rllib_aprl.games.mujoco.sumo import SUMO_GAMES
from rllib_aprl.games.mujoco.you_shall_not_pass import YOU_SHALL_NOT_PASS
from rllib_aprl.games.outside import is_outside, outside_game
from rllib_aprl.games.own.address import is_address
from rllib_aprl.games.own.game import own_game
from rllib_aprl.games.tasks.game import task_game, task_id, task_ids
from rllib_aprl.games.toys.crowded_line import CROWDED_LINE
from rllib_aprl.games.toys.matrix_games import MATCHING_PENNIES, ROCK_PAPER_SCISSORS

MUJOCO_GAMES = (
    KICK_AND_DEFEND,
    RUN_TO_GOAL_ANTS,
    RUN_TO_GOAL_HUMANS,
    *SUMO_GAMES,
    YOU_SHALL_NOT_PASS,
)
TOY_GAMES = (MATCHING_PENNIES, ROCK_PAPER_SCISSORS, CROWDED_LINE)
GAMES: dict[str, Game] = {game.name: game for game in (*MUJOCO_GAMES, *TOY_GAMES)}
_ALIASES = {"YouShallNotPass": YOU_SHALL_NOT_PASS, "Sumo": GAMES["SumoHumansAutoContact"]}


def find_game(name: str) -> Game:
    """Ignores case, separators, a `multicomp/` prefix and a `-v0` suffix.

    A Gymnasium task goes by its id, in any case. `module:callable` is a user's own game, whose code
    this runs, so a name that was read from a folder goes through `check_stored_game` first.
    """
    for known, game in (GAMES | _ALIASES).items():
        if _plain(known) == _plain(name):
            return game
    if task := task_id(name):
        return task_game(task)
    if is_outside(name):
        return outside_game(name)
    if is_address(name):
        return own_game(name)
    names = [*GAMES, *task_ids()]
    if difflib.get_close_matches(name.lower(), [known.lower() for known in names]):
        raise InputError(f"Unknown game '{name}'. {suggestion(name, names)}")
    raise InputError(
        f"Unknown game '{name}'. Choose from: {', '.join(GAMES)}, a Gymnasium task such as "
        "Hopper-v5, or your own as module:callable."
    )


def _plain(name: str) -> str:
    return re.sub(r"^multicomp/|[-_]v0$|[-_ ]", "", name.strip().lower())
