"""Finds a user's Python object: `file.py:name`, `module:name`, or one that was handed in."""

import inspect
import operator
import os
import re
from functools import partial
from pathlib import Path
from typing import Any

import torch

from rllib_aprl import files, scope
from rllib_aprl.errors import InputError, suggestion
from rllib_aprl.games import Game, Seat
from rllib_aprl.games.own.guard import EnvContractError, Guard
from rllib_aprl.games.own.source import MAIN, Source
from rllib_aprl.policies.base import Player
from rllib_aprl.policies.importers.parcel import Parcel
from rllib_aprl.policies.importers.python_player import PythonPlayer
from rllib_aprl.policies.trust import check_trusted

PREFIX, LIVE_PREFIX = "python:", "object:"
PATTERN = rf"({PREFIX}.+|.+\.py|[\w.]+):[^\W\d][\w.]*"
LIVE_PATTERN = rf"{LIVE_PREFIX}\w+@[0-9a-f]+"

_handed_in: dict[str, Parcel] = {}
# Each as it was when first made, since playing may change what an object holds.
_fingerprints: dict[tuple[str, str], str] = scope.cache()


def canonical(name: str) -> str:
    """The prefix keeps it from being taken for a path."""
    source, attribute = _parts(name)
    return f"{PREFIX}{source}:{attribute}"


def short(name: str) -> str:
    return name.rpartition(":")[2].partition("@")[0]


def load(name: str, game: Game, seat: Seat) -> Player:
    shown = name.removeprefix(PREFIX)
    check_trusted(f"The player {shown!r} is Python code, which would have to be run.")
    source, attribute = _parts(name)
    make = partial(_make, attribute=attribute, seat=seat)
    parcel = Parcel(make(source), source, make, _fingerprints.get((name, seat.name)))
    _fingerprints[name, seat.name] = parcel.fingerprint
    return PythonPlayer(parcel, seat, shown)


def name_of(player: object, role: str) -> str:
    """A name by which this process can load `player`, if it is not a name or a path already.

    `role` keeps apart two objects that play each other and cannot be told apart.
    """
    if isinstance(player, str | os.PathLike):
        return str(os.fspath(player))
    maker = player if inspect.isroutine(player) else type(player)
    file = getattr(inspect.getmodule(maker), "__file__", None)
    module = getattr(maker, "__module__", None) or MAIN
    source = Source.find(module)
    if source.root is None and module != MAIN and file and "site-packages" not in file:
        source = Source.find(file) if file.endswith(".py") else source
    parcel = Parcel(player, source)
    title = re.sub(r"\W", "", getattr(maker, "__name__", "")) or "player"
    name = f"{LIVE_PREFIX}{title}@{files.short_digest([role, parcel.fingerprint])}"
    _handed_in[name] = parcel
    return name


def load_handed_in(name: str, game: Game, seat: Seat) -> Player:
    if name not in _handed_in:
        raise InputError(
            f"The player '{short(name)}' was a Python object in another process, and no copy of "
            "one can be kept. Pass it again from Python, or name it as file.py:name."
        )
    return PythonPlayer(_handed_in[name], seat, short(name))


def _parts(name: str) -> tuple[Source, str]:
    where, _, attribute = name.rpartition(":")
    return Source.find(re.sub(f"^{PREFIX}", "", where, flags=re.IGNORECASE)), attribute


def _make(source: Source, attribute: str, seat: Seat) -> Any:
    """A class, or a function that needs no observations, is called to make the object."""
    if source.root and source.module.endswith(".py") and not Path(str(source)).is_file():
        raise InputError(f"There is no file {source}. Check the player's path, or put it back.")
    try:
        with Guard()(), torch.random.fork_rng([]):
            torch.manual_seed(0)  # the same object each time, whatever it leaves to chance
            module = source.load()
            try:
                found = operator.attrgetter(attribute)(module)
            except AttributeError:
                hint = suggestion(attribute, [name for name in vars(module) if name[0] != "_"])
                raise InputError(f"{source} has no '{attribute}'. {hint}") from None
            if not inspect.isclass(found) and not inspect.isfunction(found):
                return found
            signature = inspect.signature(found)
            parameters = signature.parameters
            arguments = {"seat": seat} if "seat" in parameters else {}
            needs = [n for n, p in parameters.items() if p.default is p.empty and n != "seat"]
            if inspect.isfunction(found) and needs:
                return found
            try:
                signature.bind(**arguments)
            except TypeError as error:
                raise InputError(
                    f"{source}:{attribute} is {error}. Name an instance of it, or a function that "
                    "makes one."
                ) from None
            return found(**arguments)
    except EnvContractError as error:
        raise InputError(f"The player {source}:{attribute} {error}.") from error
