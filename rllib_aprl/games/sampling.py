"""Random legal play, and the observations that it meets, on which a player can be tried."""

import copy
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rllib_aprl import scope
from rllib_aprl.arrays import Bools, Floats
from rllib_aprl.errors import HangError, RunError
from rllib_aprl.games.base import Game, GameBatch, Seat
from rllib_aprl.games.outside import is_outside
from rllib_aprl.games.spaces import by_entry

_MOST_WAITED = 1000  # steps, for the seat's next turn


@dataclass(frozen=True)
class Positions:
    """In each of these, a seat was to act."""

    observations: Floats  # (positions, size)
    legal: Bools | None  # (positions, options), if the seat has legal moves


_found: dict[tuple[str, str, int], Positions] = scope.cache()


def sample_positions(game: Game, seat: Seat, count: int = 8) -> Positions:
    """The first `count` in seeded random play, and always the same ones.

    There are fewer, or none, if the seat hardly ever acts or the game breaks, and none of a game
    that is played elsewhere.
    """
    if (key := (game.name, seat.name, count)) not in _found:
        found = () if is_outside(game.name) else _positions(game.make_batch(1), seat.name)
        met = list(itertools.islice(found, count))
        rows = np.array([row for row, _ in met], seat.observation_space.dtype)
        legal = np.array([legal for _, legal in met], bool) if seat.has_legal_moves else None
        _found[key] = Positions(
            rows.reshape(len(met), seat.observation_size),
            None if legal is None else legal.reshape(len(met), sum(seat.choices or ())),
        )
    return copy.deepcopy(_found[key])  # a player may write to what it is given


def random_action(seat: Seat, legal: Bools | None, random: np.random.Generator) -> Floats:
    """One row, uniform over what `legal` allows."""
    if seat.choices is None:
        return random.uniform(*seat.action_bounds).astype(np.float32)
    legal = np.ones(sum(seat.choices), bool) if legal is None else legal
    entries = by_entry(legal, seat.choices)
    return np.array([random.choice(np.flatnonzero(each)) for each in entries], np.float32)


def _positions(batch: GameBatch, seat: str) -> Iterator[tuple[Floats, Bools | None]]:
    random, seeds = np.random.default_rng(0), itertools.count()
    ended, waited = True, 0
    while (waited := waited + 1) <= _MOST_WAITED:
        if ended:
            batch.reset(np.zeros(1, np.int64), np.array([next(seeds)], np.uint64))
        legal = {name: _first(batch.legal(name)) for name in batch.game.seat_names}
        if batch.to_act(seat)[0]:
            yield batch.observe(seat)[0], legal[seat]
            waited = 0
        actions = {s.name: random_action(s, legal[s.name], random)[None] for s in batch.game.seats}
        try:
            ended = bool(batch.step(actions).ended[0])
        except HangError:
            raise
        except RunError:  # it may refuse a random move, and real play reports any other fault
            return


def _first(legal: Bools | None) -> Bools | None:
    return None if legal is None else legal[0]
