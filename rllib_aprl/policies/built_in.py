"""The players that need no path: the zoo's, the bundled ones, and those without weights."""

from pathlib import Path

from rllib_aprl.errors import InputError
from rllib_aprl.games import Game, Seat
from rllib_aprl.policies import exported, zoo
from rllib_aprl.policies.base import (
    ConstantPlayer,
    Player,
    RandomConstantPlayer,
    RandomPlayer,
    ZeroPlayer,
)
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.policies.zoo_format import read_zoo_network

CONSTANT = "constant:"
RANDOM_CONSTANT = "constant:random"

_BUNDLED = Path(__file__).parent / "bundled"
_WEIGHTLESS = {"zero": ZeroPlayer, "random": RandomPlayer}
_LARGEST_CONSTANT = 1e6


def plain_name(name: str) -> str:
    plain = name.lower().replace(" ", "")
    if plain.startswith(CONSTANT) and plain != RANDOM_CONSTANT:
        return CONSTANT + ",".join(str(n).removesuffix(".0") for n in _constant_numbers(plain))
    return plain


def player_names(game: Game, seat: Seat) -> list[str]:
    """Those that can play `seat` without being trained first."""
    names = [f"zoo:{entry.version}" for entry in zoo.entries_for(game, seat)]
    return names + ["bundled"] * _has_bundled_player(game, seat) + list(_WEIGHTLESS)


def weightless_player(name: str, seat: Seat) -> Player | None:
    """The player with this canonical name, if it is one of those that can play any game."""
    if name == RANDOM_CONSTANT:
        return RandomConstantPlayer(seat)
    if name.startswith(CONSTANT):
        return ConstantPlayer(seat, _constant_numbers(name))
    return _WEIGHTLESS[name](seat) if name in _WEIGHTLESS else None


def load_weightless(name: str, game: Game, seat: Seat) -> Player:
    player = weightless_player(name, seat)
    assert player is not None
    return player


def load_zoo(name: str, game: Game, seat: Seat) -> Player:
    entries = {f"zoo:{entry.version}": entry for entry in zoo.entries_for(game, seat)}
    if not entries:
        raise InputError(
            f"{game.name} has no zoo players, so no {name}. Name a policy's path, random or zero."
        )
    if (entry := entries.get(name)) is None:
        raise InputError(f"{game.name} has no {name}. Choose from: {', '.join(entries)}.")
    return NetworkPlayer(read_zoo_network(zoo.read(entry), seat, entry.recurrent))


def load_bundled(name: str, game: Game, seat: Seat) -> Player:
    if not _has_bundled_player(game, seat):
        shipped = map(exported.read_description, sorted(_BUNDLED.iterdir()))
        choices = ", ".join(f"{policy.family} ({policy.seat})" for policy in shipped)
        raise InputError(
            f"No bundled player plays '{seat.name}' in {game.name}. These have one: {choices}."
        )
    return NetworkPlayer(exported.read_policy(_BUNDLED / game.family, game, seat))


def _constant_numbers(name: str) -> list[float]:
    problem = InputError(
        f"'{name}' needs numbers within ±{_LARGEST_CONSTANT:g} after the colon, as in constant:2 "
        "or constant:0.1,-0.2."
    )
    try:
        numbers = [float(text) for text in name.removeprefix(CONSTANT).split(",")]
    except ValueError:
        raise problem from None
    if not all(abs(number) <= _LARGEST_CONSTANT for number in numbers):
        raise problem
    return numbers


def _has_bundled_player(game: Game, seat: Seat) -> bool:
    folder = _BUNDLED / game.family
    return folder.is_dir() and (
        game.symmetric or exported.read_description(folder).seat == seat.name
    )
