"""Settles a sweep's config: its names mean the same anywhere, and overrides narrow it."""

from collections.abc import Collection, Mapping
from typing import Any

from rllib_aprl.config import SELF_PLAY
from rllib_aprl.config.loading import flatten, set_key, validate
from rllib_aprl.config.sweep import SweepConfig
from rllib_aprl.games import find_game
from rllib_aprl.policies.loading import canonical_name
from rllib_aprl.training.setup.cast import canonical_path

_SELECTING = ("game", "victim")  # on the command line, these choose among the cases
_PLAYERS = ("victim", "start_from", "pool.others", "noise_ball.base", "white_box.baseline")


def settled(config: SweepConfig, overridden: Collection[str]) -> SweepConfig:
    """The keys that were `overridden` on the command line vary no longer."""
    settings = config.model_dump(mode="json", exclude_unset=True)
    for key, value in flatten(config.shared):
        set_key(settings, key, _canonical(key, value))
    sweep = settings.setdefault("sweep", {})
    for varied in _varied(sweep):
        varied.update({key: _canonical(key, value) for key, value in varied.items()})
    for key in (key for key in _SELECTING if key in overridden):
        if chosen := [c for c in sweep.get("cases", ()) if _offers(c, key, settings[key])]:
            sweep["cases"] = chosen
    for varied in _varied(sweep):
        for key in [k for k in varied if any(f"{k}.".startswith(f"{o}.") for o in overridden)]:
            del varied[key]
    return validate(SweepConfig, settings, "The sweep")


def _varied(sweep: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Each part that gives values to dotted keys."""
    cases = sweep.get("cases", [])
    return [sweep.get("random", {}), *cases, *(part.get("grid", {}) for part in (sweep, *cases))]


def _canonical(key: str, value: Any) -> Any:
    """`value` may be a list of values, or a distribution."""
    if isinstance(value, list):
        return [_canonical(key, each) for each in value]
    if isinstance(value, dict) and "choice" in value:
        return value | {"choice": _canonical(key, value["choice"])}
    if not isinstance(value, str) or value.strip().lower() in (SELF_PLAY, "none"):
        return value
    if key == "game":
        return find_game(value).name
    if key == "imitation.trajectories":
        return canonical_path(value)
    return canonical_name(value) if key in _PLAYERS else value


def _offers(case: Mapping[str, Any], key: str, wanted: str | None) -> bool:
    """A case that leaves `key` alone offers whatever is wanted."""
    return wanted in (case.get("grid", {}).get(key) or [case.get(key, wanted)])
