"""The settings with which an audit attacks, where its user gives none."""

from collections.abc import Mapping
from typing import Any

from rllib_aprl.config import TrainConfig, load_config
from rllib_aprl.config.audit import AuditConfig
from rllib_aprl.games import Game, Seat, find_game
from rllib_aprl.training.setup.defaults import first_log_std, is_the_papers

SMALL_GAME = "small_game"

_BY_GAME = ("you_shall_not_pass", "kick_and_defend", "sumo", "sumo_ants")
# In the paper's games a blind search often wins, and needs a few hundred thousand steps to do so.
_BLIND_SHARE, _MUJOCO_BLIND_SHARE, _MOST_BLIND_STEPS = 0.15, 0.4, 1_000_000
_FEWEST_UPDATES, _FEWEST_TURNS = 40, 16


def default_recipe(game: Game) -> str:
    if not is_the_papers(game):
        return SMALL_GAME
    families = {find_game(load_config(name).game).family: name for name in _BY_GAME}
    return families.get(game.family, _BY_GAME[0])


def default_blind_share(game: Game, steps_per_seed: float) -> float:
    share = _MUJOCO_BLIND_SHARE if is_the_papers(game) else _BLIND_SHARE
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


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    both = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(both.get(key), dict)
        both[key] = merged(both[key], value) if nested else value
    return both
