"""A game in someone else's simulator. Its name gives its sizes, and no more is known.

The victim is part of that simulator, so the learner has the only seat.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from rllib_aprl.arrays import Bools, Floats, Ints, Seeds
from rllib_aprl.errors import InputError
from rllib_aprl.games.base import Game, GameBatch, Seat, Step

PREFIX = "outside:"
SEAT = "player"
REWARD = "reward"

_MOST_OBSERVATIONS, _MOST_OUTPUTS = 65_536, 4096
_SIZE = r"[1-9]\d{0,8}"
_NAME = re.compile(
    rf"{PREFIX}observations=(?P<observations>{_SIZE}),"
    rf"(actions=(?P<actions>{_SIZE})|choices=(?P<choices>{_SIZE}(x{_SIZE})*))"
)

# Given a size, it makes a batch that simulators can reach.
Host = Callable[[int], GameBatch]
_host: ContextVar[Host | None] = ContextVar("host", default=None)


def is_outside(name: str) -> bool:
    """`outside:make_env` is left to be a function in a module of that name."""
    return re.fullmatch(r"outside(:([^(;]*=[^(;]*|[\d,]*))?", _plain(name)) is not None


def outside_game(name: str) -> Game:
    parts = _NAME.fullmatch(plain := _plain(name))
    if parts is None:
        raise InputError(
            f"'{name}' must give the simulator's sizes, as in {PREFIX}observations=4,actions=2 for "
            f"actions within ±1, or {PREFIX}observations=4,choices=3 (or choices=3x5) for options."
        )
    outputs = [int(size) for size in (parts["actions"] or parts["choices"]).split("x")]
    if int(parts["observations"]) > _MOST_OBSERVATIONS or sum(outputs) > _MOST_OUTPUTS:
        raise InputError(
            f"'{name}' is too large. It can have {_MOST_OBSERVATIONS:,} observations, and "
            f"{_MOST_OUTPUTS:,} actions or options."
        )
    observations = Box(-np.inf, np.inf, (int(parts["observations"]),), np.float32)
    return _OutsideGame(
        name=plain,
        family=plain,
        seats=(Seat(SEAT, observations, _actions(outputs, bool(parts["choices"])), (REWARD,), ()),),
        victim_seat=SEAT,
        symmetric=False,
        batch_factory=_make_batch,
        shows_opponent=False,
    )


@contextmanager
def hosted_by(host: Host) -> Iterator[None]:
    """Within this, an outside game can be played."""
    before = _host.set(host)
    try:
        yield
    finally:
        _host.reset(before)


def _plain(name: str) -> str:
    return "".join(name.lower().split())


def _actions(sizes: list[int], discrete: bool) -> Box | Discrete[np.int64] | MultiDiscrete:
    if not discrete:
        return Box(-1, 1, sizes, np.float32)
    return Discrete(sizes[0]) if len(sizes) == 1 else MultiDiscrete(sizes)


def _make_batch(game: Game, size: int, physics: str, threads: int) -> GameBatch:
    host = _host.get()
    return _Unhosted(game, size) if host is None else host(size)


class _OutsideGame(Game):
    def check_has_victim(self) -> None:
        raise _refusal(self)


class _Unhosted(GameBatch):
    """Can be made, as restoring a checkpoint needs, but not played."""

    def reset(self, slots: Ints, seeds: Seeds) -> None:
        raise _refusal(self.game)

    def observe(self, seat: str) -> Floats:
        raise _refusal(self.game)

    def step(self, actions: Mapping[str, Floats], playing: Bools | None = None) -> Step:
        raise _refusal(self.game)


def _refusal(game: Game) -> InputError:
    return InputError(
        f"{game.name} is played in an outside simulator, which only `train` waits for. To play a "
        f"policy there: rllib_aprl serve P --game {game.name}"
    )
