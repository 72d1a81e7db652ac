"""Finds a user's Python object: `file.py:name`, `module:name`, or one that was handed in."""

import inspect
import operator
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch

from rllib_aprl import files, scope
from rllib_aprl.errors import InputError, suggestion
from rllib_aprl.games import Game, Seat
from rllib_aprl.games.own.guard import EnvContractError, Guard
from rllib_aprl.games.own.source import MAIN, Source
from rllib_aprl.games.sampling import Positions, sample_positions
from rllib_aprl.policies.base import Player
from rllib_aprl.policies.python.forms import BOT_PREFIX
from rllib_aprl.policies.python.parcel import Maker, Parcel
from rllib_aprl.policies.python.trial import POSITIONS, PlayMode, try_out
from rllib_aprl.policies.trust import check_trusted

PREFIX, LIVE_PREFIX = "python:", "object:"
PATTERN = rf"({PREFIX}.+|.+\.py|[\w.]+):[^\W\d][\w.]*"
BOT_PATTERN = rf"{BOT_PREFIX}.+:[^\W\d][\w.]*"
LIVE_PATTERN = rf"{LIVE_PREFIX}\w+@[0-9a-f]+"

_handed_in: dict[str, Parcel] = {}
# Each as it was when first made, since playing may change what an object holds.
_fingerprints: dict[tuple[str, str], str] = scope.cache()
_modes: dict[tuple[str, str, str], PlayMode] = scope.cache()


def canonical(name: str) -> str:
    """The prefix keeps it from being taken for a path."""
    source, attribute = _parts(name)
    return f"{BOT_PREFIX if _is_bot(name) else PREFIX}{source}:{attribute}"


def short(name: str) -> str:
    return name.rpartition(":")[2].partition("@")[0]


def load(name: str, game: Game, seat: Seat) -> Player:
    shown = name.partition(":")[2]
    check_trusted(f"The player {shown!r} is Python code, which would have to be run.")
    source, attribute = _parts(name)
    find = partial(_find, attribute=attribute, seat=seat)
    content, maker = find(source)
    parcel = Parcel(content, source, find, _fingerprints.get((name, seat.name)), maker)
    _fingerprints[name, seat.name] = parcel.fingerprint
    return _tried(parcel, game, seat, name, shown)


def name_of(player: object, role: str) -> str:
    """A name by which this process can load `player`, if it is not a name or a path already.

    `role` keeps apart two objects that play each other and cannot be told apart.
    """
    if isinstance(player, str | os.PathLike):
        return str(os.fspath(player))
    maker = player if inspect.isroutine(player) or inspect.isclass(player) else type(player)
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
    return _tried(_made(_handed_in[name], seat, short(name)), game, seat, name, short(name))


def player_from(content: object, seat: Seat, positions: Positions) -> Player:
    """For an environment that is no `Game`."""
    name = getattr(content, "__name__", type(content).__name__)
    parcel = _made(Parcel(content, Source.find(MAIN)), seat, name)
    return try_out(parcel, seat, name, False, positions).player(parcel, seat, name)


def _made(parcel: Parcel, seat: Seat, name: str) -> Parcel:
    """A class that is handed in stands for its objects."""
    if not (inspect.isclass(parcel.content) and (maker := _maker(parcel.content, seat, name))):
        return parcel
    with _making(name):
        return Parcel(maker(), parcel.source, maker=maker)


def _tried(parcel: Parcel, game: Game, seat: Seat, name: str, shown: str) -> Player:
    if (key := (name, game.name, seat.name)) not in _modes:
        positions = sample_positions(game, seat, POSITIONS)
        _modes[key] = try_out(parcel, seat, shown, _is_bot(name), positions)
    return _modes[key].player(parcel, seat, shown)


def _is_bot(name: str) -> bool:
    return bool(re.fullmatch(BOT_PATTERN, name, re.IGNORECASE))


def _parts(name: str) -> tuple[Source, str]:
    where, _, attribute = name.rpartition(":")
    return Source.find(re.sub(f"(?i)^({PREFIX}|{BOT_PREFIX})", "", where)), attribute


def _find(source: Source, attribute: str, seat: Seat) -> tuple[Any, Maker | None]:
    """The object, and what made it if the name is that of a maker."""
    if source.root and source.module.endswith(".py") and not Path(str(source)).is_file():
        raise InputError(f"There is no file {source}. Check the player's path, or put it back.")
    name = f"{source}:{attribute}"
    with _making(name):
        module = source.load()
        try:
            found = operator.attrgetter(attribute)(module)
        except AttributeError:
            hint = suggestion(attribute, [each for each in vars(module) if each[0] != "_"])
            raise InputError(f"{source} has no '{attribute}'. {hint}") from None
        path, _, method = attribute.rpartition(".")
        owner = operator.attrgetter(path)(module) if path else None
        if inspect.isclass(owner) and inspect.isfunction(inspect.getattr_static(owner, method, 0)):
            new = _maker(owner, seat, name)
            maker: Maker | None = new and partial(_method_of_new, new, method)
        else:
            maker = _maker(found, seat, name)
        return found if maker is None else maker(), maker


@contextmanager
def _making(name: str) -> Iterator[None]:
    try:
        with Guard()(), torch.random.fork_rng([]):
            torch.manual_seed(0)  # the same object each time, whatever it leaves to chance
            yield
    except EnvContractError as error:
        raise InputError(f"The player {name} {error}.") from error


def _maker(found: Any, seat: Seat, name: str) -> Maker | None:
    """A class, or a function that needs no observations, is called to make the object."""
    if not inspect.isclass(found) and not inspect.isfunction(found):
        return None
    signature = inspect.signature(found)
    parameters = signature.parameters
    arguments = {"seat": seat} if "seat" in parameters else {}
    needs = [n for n, p in parameters.items() if p.default is p.empty and n != "seat"]
    if inspect.isfunction(found) and needs:
        return None
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise InputError(
            f"{name} is {error}. Name an instance of it, or a function that makes one."
        ) from None
    return partial(found, **arguments)


def _method_of_new(maker: Maker, method: str) -> Any:
    return getattr(maker(), method)
