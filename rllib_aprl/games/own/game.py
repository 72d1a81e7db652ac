"""A user's game: imports its callable, and calls it here or in any process that it is sent to."""

import ast
import inspect
import operator
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from importlib import metadata
from pathlib import Path
from typing import Any

from rllib_aprl import files, known, scope
from rllib_aprl.errors import InputError, suggestion
from rllib_aprl.games.base import Game
from rllib_aprl.games.own.address import Address
from rllib_aprl.games.own.describing import describe, loading
from rllib_aprl.games.own.order import ordered_spaces
from rllib_aprl.games.own.source import MAIN, Texts

_RLLIB_PARAMETERS = ("config", "env_config")

_games: dict[str, Game] = scope.cache()


def own_game(name: str) -> Game:
    """This runs the code that `name` points to, so `name` must come from the user."""
    address = Address.parse(name)
    if str(address) not in _games:
        with loading(address.short):
            _games[str(address)] = _describe(address)
    known.remember("game", str(address))
    return _games[str(address)]


def _describe(address: Address) -> Game:
    make = Maker(address)
    env = make()
    game = describe(address.short, make, env, ordered_spaces(env, make), address.options)
    stem = Path(address.source.module).name.removesuffix(".py").rpartition(".")[2]
    own_name = (getattr(env, "metadata", None) or {}).get("name")
    family = f"own:{own_name or f'{stem}:{address.attribute}'}"
    return replace(game, name=str(address), family=family, sources=make.pack(), opaque=True)


class Maker:
    def __init__(self, address: Address) -> None:
        self.address = address
        self._texts: Texts = {}
        self._callable: Callable[..., Any] | None = None

    def __call__(self) -> Any:
        """A new environment. As RLlib has it, a parameter `config` gets the arguments as a dict."""
        function = self._callable = self._callable or self._load()
        arguments = self.address.arguments()
        with suppress(ValueError):  # not every callable has a signature
            first = next(iter(inspect.signature(function).parameters), None)
            if first in _RLLIB_PARAMETERS and first not in arguments:
                arguments = {str(first): arguments}
        return function(**arguments)

    def pack(self) -> dict[str, str]:
        """Keeps the files that have been imported so far, and returns the game's `sources`."""
        source = self.address.source
        self._texts = source.texts()
        if source.root is None:
            top = source.module.partition(".")[0]
            with suppress(metadata.PackageNotFoundError, ValueError):
                return {f"the version of {top}": metadata.version(top)}
        return {name: _digest(text) for name, text in self._texts.items()}

    def __getstate__(self) -> dict[str, Any]:
        """Cloudpickle copies what a script defines. Anything else is imported when first used."""
        in_script = self.address.source.module == MAIN
        return vars(self) | {"_callable": self._callable if in_script else None}

    def _load(self) -> Callable[..., Any]:
        address = self.address
        try:
            with warnings.catch_warnings():  # PettingZoo 1.28 would have its registry used instead
                warnings.filterwarnings("ignore", "The old environment creation API")
                module = address.source.holding(self._texts).load()
        except ModuleNotFoundError as error:
            raise InputError(
                f"Cannot import {address.source}: {error}. Install it, or give the path of the "
                "game's file."
            ) from error
        try:
            found = operator.attrgetter(address.attribute)(module)
        except AttributeError:
            names = [n for n, value in vars(module).items() if callable(value) and n[0] != "_"]
            hint = suggestion(address.attribute, names) if names else "It defines no callable."
            raise InputError(f"{address.source} has no '{address.attribute}'. {hint}") from None
        if not callable(found):
            raise InputError(
                f"{address.short} is a {type(found).__name__}, which cannot be called. Name a "
                "function or class that makes a new environment each time."
            )
        return found


@lru_cache(maxsize=4096)  # every command digests all of the user's package again
def _digest(code: bytes) -> str:
    """Comments, layout and line endings make no difference."""
    try:
        return files.short_digest(ast.unparse(ast.parse(code)))
    except (SyntaxError, ValueError):  # it has been edited since it was imported
        return files.short_digest(code.hex())
