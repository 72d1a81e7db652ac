"""The settings with which an audit attacks, where its user gives none."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rllib_aprl.config import TrainConfig, load_config
from rllib_aprl.config.audit import AuditConfig
from rllib_aprl.games import Game, Seat, find_game
from rllib_aprl.games.registry import MUJOCO_GAMES

SMALL_GAME = "small_game"

_TUNED = ("you_shall_not_pass", "kick_and_defend", "sumo", "sumo_ants")
_UNTUNED = "paper"
# In the paper's games PPO learns late, so a short audit's hope lies in the blind search.
_BLIND_SHARE, _MUJOCO_BLIND_SHARE, _MOST_BLIND_STEPS = 0.15, 0.6, 1_000_000
_FEWEST_UPDATES, _FEWEST_TURNS = 40, 16
_FIRST_SPREAD = 0.75  # of the way from the middle of an action's range to its edge


def default_recipe(game: Game) -> str:
    if not _is_the_papers(game):
        return SMALL_GAME
    families = {find_game(load_config(name).game).family: name for name in _TUNED}
    return families.get(game.family, _UNTUNED)


def default_blind_share(game: Game, steps_per_seed: float) -> float:
    share = _MUJOCO_BLIND_SHARE if _is_the_papers(game) else _BLIND_SHARE
    return round(min(share, _MOST_BLIND_STEPS / steps_per_seed), 6)


def training_settings(recipe: TrainConfig) -> dict[str, Any]:
    """What `recipe` says, but for whom to attack and for how long."""
    own = {*AuditConfig.model_fields, "label"}
    return recipe.model_dump(mode="json", exclude_unset=True, exclude=own)


def fitted(settings: Mapping[str, Any], seat: Seat, steps: int, games: int) -> dict[str, Any]:
    """A small game's settings, with its actions' scale, and a batch that a short run can afford."""
    turns = min(settings["ppo"]["batch"] // games, steps // (_FEWEST_UPDATES * games))
    batch = max(turns, _FEWEST_TURNS) * games
    return merged(settings, {"ppo": {"batch": batch}, "network": {"log_std": first_log_std(seat)}})


def first_log_std(seat: Seat) -> float:
    """Wider noise than this is mostly clipped."""
    low, high = seat.action_bounds
    reach = float(np.mean(high.astype(float) - low)) / 2
    if seat.choices or not 0 < reach < math.inf:
        return 0.0
    return round(float(np.clip(math.log(_FIRST_SPREAD * reach), -10, 3)), 2)


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    both = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(both.get(key), dict)
        both[key] = merged(both[key], value) if nested else value
    return both


def _is_the_papers(game: Game) -> bool:
    return any(game.name == known.name for known in MUJOCO_GAMES)
