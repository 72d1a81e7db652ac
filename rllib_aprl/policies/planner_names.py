"""How random shooting is named as a player: `shooting`, or `shooting:horizon=15,samples=200`."""

from rllib_aprl.config.loading import validate
from rllib_aprl.config.planning import Shooting
from rllib_aprl.errors import InputError
from rllib_aprl.games import Game, Seat
from rllib_aprl.policies.base import Player

SHOOTING = "shooting"
PATTERN = rf"{SHOOTING} *(:.*)?"


def settings_in(name: str) -> Shooting:
    text = name.lower().replace(" ", "").partition(":")[2]
    pairs = [item.partition("=") for item in text.split(",") if item]
    settings = {key: value for key, _, value in pairs}
    if len(settings) < len(pairs) or not all(equals for _, equals, _ in pairs):
        raise InputError(
            f"'{name}' needs each of its settings once, as in shooting:horizon=15,samples=200."
        )
    return validate(Shooting, settings, f"'{name}'")


def canonical(name: str) -> str:
    changed = settings_in(name).model_dump(exclude_defaults=True)
    settings = ",".join(f"{key}={value}" for key, value in changed.items())
    return f"{SHOOTING}:{settings}" if settings else SHOOTING


def refuse(name: str, game: Game, seat: Seat) -> Player:
    """For whoever wants a policy. A `Side` loads it from `planning` instead."""
    raise InputError(
        f"'{name}' needs the game's own simulator, so it cannot stand for a policy here. It plays "
        "in score, matrix, video and watch."
    )
