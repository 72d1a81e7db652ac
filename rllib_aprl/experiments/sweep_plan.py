"""From a sweep's config to its trials, each under a name that depends on nothing but itself."""

import copy
import itertools
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

from rllib_aprl import files
from rllib_aprl.config import SELF_PLAY, TrainConfig
from rllib_aprl.config.loading import flatten, set_key, validate
from rllib_aprl.config.sweep import MAX_TRIALS, Case, EarlyStopping, SweepConfig
from rllib_aprl.errors import InputError
from rllib_aprl.games import find_game
from rllib_aprl.policies.loading import PlayerSpec
from rllib_aprl.training.setup.cast import canonical_path, with_canonical_names

_UNLABELLED = ("game", "victim")  # in a name, their values speak for themselves
_MAX_NAME = 96
_SELECTING = ("game", "victim")  # on the command line, these choose among the cases
_PLAYERS = ("victim", "start_from", "pool.others", "noise_ball.base", "white_box.baseline")


@dataclass(frozen=True)
class PlannedTrial:
    config: TrainConfig  # with canonical names
    varied: dict[str, Any]  # by dotted key


def settled(config: SweepConfig, overridden: Collection[str]) -> SweepConfig:
    """Its names mean the same anywhere, and the keys that were `overridden` vary no longer."""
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


def plan_trials(config: SweepConfig) -> dict[str, PlannedTrial]:
    sweep, trials = config.sweep, {}
    _check_size(config)
    for point in _points(config):
        for sample, offset in itertools.product(range(_samples(config)), range(sweep.seeds)):
            fixed = point | ({"seed": config.seed + offset} if sweep.seeds > 1 else {})
            drawn = {
                key: distribution.at(_quantile(config.seed, sample, key))
                for key, distribution in sweep.random.items()
            }
            trial = _trial(config, fixed | drawn)
            shown = {key: trial.varied[key] for key in point if key != "seed"}
            seed = None if "seed" in drawn else trial.config.seed
            trials[_name(shown, sample if drawn else None, seed)] = trial
    return trials


def check_early_stopping(stopping: EarlyStopping | None, trials: Iterable[TrainConfig]) -> None:
    longest = max(trial.steps for trial in trials)
    if stopping and stopping.after and stopping.after >= longest:
        raise InputError(
            f"sweep.early_stopping.after is {stopping.after:,}, but no trial trains beyond "
            f"{longest:,} steps, so none would ever be stopped. Lower it, or leave it out."
        )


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
    return PlayerSpec.parse(value).text if key in _PLAYERS else value


def _offers(case: Mapping[str, Any], key: str, wanted: str | None) -> bool:
    """A case that leaves `key` alone offers whatever is wanted."""
    return wanted in (case.get("grid", {}).get(key) or [case.get(key, wanted)])


def _points(config: SweepConfig) -> Iterator[dict[str, Any]]:
    sweep = config.sweep
    for case in sweep.cases or [Case()]:
        keys = [
            *case.settings,
            *case.grid,
            *sweep.grid,
            *sweep.random,
            *["seed"][: sweep.seeds - 1],
        ]
        if twice := next((key for key in keys if keys.count(key) > 1), None):
            raise InputError(f"sweep: '{twice}' is varied twice. Leave it in one place.")
        grid = case.grid | sweep.grid
        for values in itertools.product(*grid.values()):
            yield case.settings | dict(zip(grid, values, strict=True))


def _samples(config: SweepConfig) -> int:
    return config.sweep.samples if config.sweep.random else 1


def _check_size(config: SweepConfig) -> None:
    sweep = config.sweep
    grids = (case.grid | sweep.grid for case in sweep.cases or [Case()])
    count = sum(math.prod(map(len, grid.values())) for grid in grids)
    if (count := count * _samples(config) * sweep.seeds) > MAX_TRIALS:
        raise InputError(
            f"This sweep has {count:,} trials, and the limit is {MAX_TRIALS:,}. Split it up."
        )


def _trial(config: SweepConfig, varied: Mapping[str, Any]) -> PlannedTrial:
    settings = config.shared
    for key, value in varied.items():
        set_key(settings, key, copy.deepcopy(value))
    trial = with_canonical_names(validate(TrainConfig, settings, "sweep"))
    read = trial.model_dump(mode="json")
    stated = trial.model_dump(mode="json", exclude_unset=True)
    values = {key: reduce(_entry, key.split("."), read) for key in varied}
    # Of a whole section, only what was said.
    for key in (key for key, value in values.items() if isinstance(value, dict)):
        values[key] = reduce(_entry, key.split("."), stated)
    return PlannedTrial(trial, values)


def _entry(section: Any, key: str) -> Any:
    return section.get(key) if isinstance(section, dict) else None


def _quantile(*identity: object) -> float:
    """Each draw has its own, so more samples or another key leave the others as they were.

    Every point of the grid gets the same draws, so that the points can be compared.
    """
    return int(files.short_digest(identity)[:13], 16) / 16**13


def _name(varied: Mapping[str, Any], sample: int | None, seed: int | None) -> str:
    parts = [
        str(value).replace("zoo:", "zoo") if key in _UNLABELLED else f"{key}={value}"
        for key, value in sorted(
            varied.items(), key=lambda item: (item[0] not in _UNLABELLED, item[0])
        )
    ]
    exact = "-".join(parts)
    plain = re.sub(
        r"[^\w.=-]+", "_", "-".join(part.rpartition("/")[2] for part in parts), flags=re.A
    )
    if plain != exact or len(plain) > _MAX_NAME:
        plain = f"{plain[:_MAX_NAME].strip('._-')}-{files.short_digest(exact)[:6]}"
    numbers = [] if sample is None else [f"sample{sample:03}"]
    return "-".join(filter(None, [plain, *numbers, "" if seed is None else f"seed{seed}"]))
