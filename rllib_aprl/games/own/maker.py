"""Calls the user's callable, here or in any process that this is pickled into."""

import inspect
import operator
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata
from typing import Any

from rllib_aprl import files
from rllib_aprl.errors import InputError, suggestion
from rllib_aprl.games.own.address import Address
from rllib_aprl.games.own.source import MAIN, Texts

_RLLIB_PARAMETERS = ("config", "env_config")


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

    def pack(self) -> str:
        """Keeps the files that have been imported so far, and returns a digest of the code."""
        source = self.address.source
        self._texts = source.texts()
        top, version = source.module.partition(".")[0], ""
        if source.root is None:
            with suppress(metadata.PackageNotFoundError, ValueError):
                version = metadata.version(top)
        if top == MAIN:  # a notebook's cell may have changed, and nothing tells
            version = f"{id(sys.modules[MAIN])} {id(self._callable)}"
        return files.short_digest([version, [text.hex() for text in self._texts.values()]])

    def __getstate__(self) -> dict[str, Any]:
        """Cloudpickle copies what a script defines. Anything else is imported when first used."""
        in_script = self.address.source.module == MAIN
        return vars(self) | {"_callable": self._callable if in_script else None}

    def _load(self) -> Callable[..., Any]:
        address = self.address
        try:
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
