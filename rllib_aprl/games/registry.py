"""Finds a game by any accepted spelling of its name."""

import difflib
import re
from dataclasses import replace

from rllib_aprl.errors import InputError, suggestion
from rllib_aprl.games import names
from rllib_aprl.games.base import Game
from rllib_aprl.games.mujoco.kick_and_defend import KICK_AND_DEFEND
from rllib_aprl.games.mujoco.run_to_goal import RUN_TO_GOAL_ANTS, RUN_TO_GOAL_HUMANS
from rllib_aprl.games.mujoco.sumo import SUMO_GAMES
from rllib_aprl.games.mujoco.you_shall_not_pass import YOU_SHALL_NOT_PASS
from rllib_aprl.games.outside import is_outside, outside_game
from rllib_aprl.games.own.address import Address, is_address
from rllib_aprl.games.own.game import own_game
from rllib_aprl.games.own.openspiel import is_openspiel, openspiel_game, reaches_outside
from rllib_aprl.games.tasks.game import task_game, task_id, task_ids, task_needs_trust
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
    this runs, so a name that was read from a folder goes through `needs_trust` first.
    """
    head, rest = names.split_head(name)
    for known, game in (GAMES | _ALIASES).items():
        if _plain(known) == _plain(head):
            return _with_team(game, rest) if rest else game
    if task := task_id(name):
        return task_game(task)
    if is_outside(name):
        return outside_game(name)
    if is_openspiel(name):
        return openspiel_game(name)
    if is_address(name):
        return own_game(name)
    if name.startswith("<"):  # what `str` makes of an object
        raise InputError(
            f"A game is given by its name, not as the object {name}. Write module:callable, or "
            "__main__:callable for one in this script."
        )
    choices = [*GAMES, *task_ids()]
    if difflib.get_close_matches(head.lower(), [known.lower() for known in choices]):
        raise InputError(f"Unknown game '{head}'. {suggestion(head, choices)}")
    raise InputError(
        f"Unknown game '{name}'. Choose from: {', '.join(GAMES)}, a Gymnasium task such as "
        "Hopper-v5, one of OpenSpiel's as openspiel:NAME, or your own as module:callable."
    )


def needs_trust(name: str) -> str | None:
    """Its one spelling, if finding or playing this game may run code or read a file that it names.

    This does neither.
    """
    if task := task_id(name):
        return task if task_needs_trust(task) else None
    if is_openspiel(name):
        return reaches_outside(name)
    return str(Address.parse(name)) if is_address(name) else None


def _with_team(game: Game, text: str) -> Game:
    if text.startswith("("):
        raise InputError(f"{game.name} takes no arguments.")
    if len(game.seats) == 2:
        raise InputError(f"{game.name} takes no options. To change sides, use --victim-seat.")
    options = names.read_options(text)
    if options.keys() != {names.OPPONENT_SEAT}:
        raise InputError(f"The only option of {game.name} is {names.OPPONENT_SEAT}.")
    team = names.opponent_seats(options, game.seat_names)
    return replace(
        game,
        name=names.whole_name(game.name, (), options),
        victim_seat=next(seat for seat in game.seat_names if seat not in team),
        opponent_seats=team,
    )


def _plain(name: str) -> str:
    return re.sub(r"^multicomp/|[-_]v0$|[-_ ]", "", name.strip().lower())
