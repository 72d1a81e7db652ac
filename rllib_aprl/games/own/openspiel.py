"""OpenSpiel's games by name: `openspiel:GAME(PARAMETER=VALUE, ...); OPTIONS`."""

import importlib
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib import metadata
from typing import Any

from rllib_aprl import known, scope
from rllib_aprl.errors import InputError, suggestion
from rllib_aprl.games import names
from rllib_aprl.games.base import Game
from rllib_aprl.games.own.adapters.openspiel import (
    SEED_PARAMETERS,
    OpenSpielAdapter,
    samples_chance,
)
from rllib_aprl.games.own.batch import EnvFactory
from rllib_aprl.games.own.describing import describe, loading

PREFIX = "openspiel:"

_NAME = re.compile(r"\s*(\w+)\s*")
_KEY = re.compile(r"\s*(\w+)\s*=")
_VALUE = re.compile(r"""\s*(?:'([^']*)'|"([^"]*)"|([^,()]*?))\s*(?=[,)])""")
_CALL = re.compile(r"\s*\w+\s*\(")
_MOST_NESTED = 8

_games: dict[str, Game] = scope.cache()


@dataclass(frozen=True)
class GameString:
    """A game and its parameters, each as text or as another game. It is read without OpenSpiel."""

    game: str
    parameters: Mapping[str, "str | GameString"]

    @classmethod
    def read(cls, text: str, depth: int = 0) -> tuple["GameString", str]:
        """The one with which `text` starts, and what follows it."""
        if not (name := _NAME.match(text)) or depth > _MOST_NESTED:
            raise ValueError(text)
        parameters: dict[str, str | GameString] = {}
        if (text := text[name.end() :]).startswith("("):
            while key := text[:1] in ("(", ",") and _KEY.match(text, 1):
                if key[1] in parameters:
                    raise ValueError(text)
                if _CALL.match(text := text[key.end() :]):
                    parameters[key[1]], text = cls.read(text, depth + 1)
                elif value := _VALUE.match(text):
                    parameters[key[1]], text = value[value.lastindex or 0], text[value.end() :]
            if not (closing := re.match(r",?\s*\)\s*" if parameters else r"\(\s*\)\s*", text)):
                raise ValueError(text)
            text = text[closing.end() :]
        return cls(name[1].lower(), dict(sorted(parameters.items()))), text

    def __str__(self) -> str:
        return names.whole_name(self.game, self._literals(), {})

    @property
    def reads_a_file(self) -> bool:
        return any(
            names.names_a_file(key) or (isinstance(value, GameString) and value.reads_a_file)
            for key, value in self.parameters.items()
        )

    def _literals(self) -> names.Literals:
        def written(value: "str | GameString") -> str:
            if isinstance(value, GameString):
                return str(value) + "()" * (not value.parameters)
            if not re.search(r"[,()]|^\s|\s$", value):
                return value.lower() if value.lower() in ("true", "false") else value
            return f'"{value}"' if "'" in value else f"'{value}'"

        return tuple((key, written(value)) for key, value in self.parameters.items())


def is_openspiel(name: str) -> bool:
    return name.strip().lower().startswith(PREFIX)


def _parse(name: str) -> tuple[str, GameString, dict[str, str]]:
    """Its one spelling, and its parts."""
    names.check_length(name)
    try:
        string, rest = GameString.read(name.strip()[len(PREFIX) :])
        if rest[:1] not in ("", ";"):
            raise ValueError(rest)
    except ValueError:
        raise InputError(
            f"Cannot read '{name}'. Give each parameter once, by keyword, as in "
            f"{PREFIX}liars_dice(dice_sides=4)."
        ) from None
    options = names.read_options(rest)
    return names.whole_name(f"{PREFIX}{string}", (), options), string, options


def reaches_outside(name: str) -> str | None:
    """Its one spelling, if it names a file or a player that is not built in."""
    whole, string, options = _parse(name)
    players = {player for key, player in options.items() if key.startswith(names.PLAYER)}
    return whole if string.reads_a_file or players - set(names.BUILT_IN_PLAYERS) else None


def openspiel_game(name: str) -> Game:
    """A parameter may make it read a file, so then `name` must come from the user."""
    whole, string, options = _parse(name)
    if whole not in _games:
        label, make = f"{PREFIX}{string.game}", partial(_load, string)
        with loading(label):
            env = make()
            game = describe(label, make, env, OpenSpielAdapter.spaces_of(env), options)
        _games[whole] = replace(
            game,
            name=whole,
            family=label,
            sources={"the version of open_spiel": metadata.version("open_spiel")},
            opaque=string.reads_a_file,
        )
    if reaches_outside(whole):
        known.remember("game", whole)
    return _games[whole]


def pyspiel_game(game: Game) -> Any | None:
    """A new `pyspiel.Game`, if `game` is one. Its players are the seats, in order.

    In a batch, `batch.unwrapped.adapters[slot].state` is each episode's `pyspiel.State`.
    """
    factory = game.batch_factory
    if isinstance(factory, EnvFactory) and factory.adapter is OpenSpielAdapter:
        return factory.make()
    return None


def _load(string: GameString) -> Any:
    try:
        pyspiel = importlib.import_module("pyspiel")
    except ImportError as error:
        raise InputError(
            f"{PREFIX}{string.game} needs OpenSpiel, which is not installed. Run: pip install "
            "'rllib_aprl[openspiel]'"
        ) from error
    parameters = _typed(pyspiel, string)
    try:
        with _without_native_errors():
            game = pyspiel.load_game(parameters.pop("name"), parameters)
    except (RuntimeError, LookupError, ValueError, TypeError) as error:
        said = " ".join(str(error).split()).rstrip(".")
        raise InputError(f"OpenSpiel cannot load {string}: {said}.") from error
    if samples_chance(game) and (seeds := string.parameters.keys() & set(SEED_PARAMETERS)):
        raise InputError(
            f"Leave out {min(seeds)}: with it every episode of {string.game} would have the same "
            "luck. Each is seeded by --seed."
        )
    return game


def _typed(pyspiel: Any, string: GameString) -> dict[str, Any]:
    """Each parameter must have the type of its default."""
    if string.game not in pyspiel.registered_names():
        importlib.import_module("open_spiel.python.games")  # registers those written in Python
    kinds = {kind.short_name: kind for kind in pyspiel.registered_games()}
    if string.game not in kinds:
        raise InputError(f"OpenSpiel has no game '{string.game}'. {suggestion(string.game, kinds)}")
    defaults, typed = kinds[string.game].parameter_specification, {"name": string.game}
    for key, value in string.parameters.items():
        if key not in defaults:
            hint = suggestion(key, defaults) if defaults else "It has none."
            raise InputError(f"{string.game} has no parameter '{key}'. {hint}")
        try:
            typed[key] = _like(defaults[key], value, pyspiel)
        except (ValueError, KeyError):
            example = defaults[key] if defaults[key] != {} else "kuhn_poker()"
            raise InputError(
                f"{string.game} cannot take {key}={value}. Give a value like {example!r}."
            ) from None
    return typed


def _like(default: Any, value: "str | GameString", pyspiel: Any) -> Any:
    if isinstance(default, dict):
        return _typed(pyspiel, GameString(value, {}) if isinstance(value, str) else value)
    if isinstance(value, GameString):
        raise ValueError(value)
    if isinstance(default, bool):
        return {"true": True, "false": False}[value.lower()]
    return type(default)(value)


@contextmanager
def _without_native_errors() -> Iterator[None]:
    """OpenSpiel writes each error to the terminal before it raises it."""
    kept, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    try:
        os.dup2(nowhere, 2)
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)
        os.close(nowhere)
