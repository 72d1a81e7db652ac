"""What a model's own record of its Gym or Gymnasium spaces says about the seat it can play."""

import math
import reprlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Discrete, MultiDiscrete, Space, Tuple

from rllib_aprl.errors import InputError
from rllib_aprl.games import Seat
from rllib_aprl.policies.base import actions_in_words
from rllib_aprl.policies.importers.inert import (
    LimitError,
    Record,
    array_of,
    dtype_of,
    fields_of,
    shape_of,
)

MAX_PARTS = 1_000
OBSERVATIONS, ACTIONS = range(2)  # of `Seat.original_spaces`


@dataclass(frozen=True)
class Part:
    """A stretch of the flat observation: all of it, or one key's."""

    key: str | None
    size: int
    continuous: bool


def observation_parts(space: Record) -> list[Part]:
    if space.kind != "Dict":
        return [_part(None, space)]
    spaces = fields_of(fields_of(space)["spaces"])
    if len(spaces) > MAX_PARTS:
        raise LimitError(f"its observation has over {MAX_PARTS:,} parts")
    return [_part(key, part) for key, part in spaces.items()]


def check_observations(path: Path, space: Record, seat: Seat) -> None:
    """The same parts in another order would fit the network, and mislead it."""
    check_start(path, seat, OBSERVATIONS, space)
    if space.kind != "Dict" or not seat.observation_parts:
        return
    theirs = [(str(part.key).lower(), part.size) for part in observation_parts(space)]
    ours = list(seat.observation_parts.items())
    if theirs != ours and sorted(theirs) == sorted(ours):
        raise InputError(
            f"{path} reads the parts of a Dict in another order than '{seat.name}' lists them, and "
            f"they cannot be reordered here. List them as {reprlib.repr([k for k, _ in theirs])}."
        )
    if theirs != ours:
        raise InputError(
            f"{path} observes {reprlib.repr(theirs)}, but '{seat.name}' observes {ours}. Name the "
            "game and seat that it was trained for."
        )


def check_start(path: Path, seat: Seat, side: int, saved: Record | None = None) -> None:
    """Stable Baselines 3 and RLlib count options from 0, whatever a space's `start`.

    A model whose `saved` space starts at 0 was trained in a wrapper that shifts the game's, as a
    seat does.
    """
    space = seat.original_spaces[side]
    if has_start(space) and (saved is None or _saved_start(saved)):
        raise InputError(
            f"{path} comes from a library that ignores `start` and counts options from 0, but the "
            f"{('observations', 'actions')[side]} of '{seat.name}' are {space}, and nothing "
            "outside that can be played here. To play it as in training, name a game that gives "
            "that space no `start`."
        )


def has_start(space: Space[Any]) -> bool:
    if isinstance(space, Dict | Tuple):
        return any(map(has_start, space.spaces.values() if isinstance(space, Dict) else space))
    return isinstance(space, Discrete | MultiDiscrete) and bool(np.any(space.start))


def _saved_start(space: Record) -> bool:
    return any(array_of(fields_of(part).get("start", 0)).any() for part in _parts(space))


def _parts(space: Record) -> Iterable[Record]:
    return fields_of(fields_of(space)["spaces"]).values() if space.kind == "Dict" else [space]


def holds_image(space: Record) -> bool:
    """As Stable Baselines 3 judges it, which then transposes and rescales the pixels."""
    return any(
        part.kind == "Box" and len(_shape(part)) == 3 and dtype_of(part.state["dtype"]) == np.uint8
        for part in _parts(space)
    )


def check_actions(path: Path, space: Record, seat: Seat, same_bounds: bool) -> None:
    """`same_bounds` is for a policy whose outputs are stretched over its action box."""
    theirs: int | tuple[int, ...]
    if space.kind == "Box":
        theirs = math.prod(_shape(space))
    elif space.kind in ("Discrete", "MultiDiscrete"):
        theirs = _options(space)
    else:
        raise InputError(
            f"{path} has {space.kind} actions, which cannot be played here yet: only Box, Discrete "
            "and MultiDiscrete can."
        )
    if theirs != (ours := seat.choices or seat.action_size):
        raise InputError(
            f"{path} has {actions_in_words(theirs)}, but '{seat.name}' has "
            f"{actions_in_words(ours)}. Name the game and seat that it was trained for."
        )
    check_start(path, seat, ACTIONS, space)
    if same_bounds and space.kind == "Box":
        saved = [array_of(space.state[side]).ravel() for side in ("low", "high")]
        if not np.allclose(saved, seat.action_bounds):
            raise InputError(
                f"{path} was trained with other action bounds than '{seat.name}' has. Give the "
                "game with the wrappers that it was trained in."
            )


def _part(key: str | None, space: Record) -> Part:
    if space.kind == "Box":
        return Part(key, math.prod(_shape(space)), continuous=True)
    if space.kind == "MultiBinary":
        return Part(key, math.prod(_shape(space)), continuous=False)
    return Part(key, sum(_options(space)), continuous=False)


def _shape(space: Record) -> tuple[int, ...]:
    fields = fields_of(space)
    return shape_of(fields["_shape"] if "_shape" in fields else fields["shape"])


def _options(space: Record) -> tuple[int, ...]:
    counts = array_of(fields_of(space)["n" if space.kind == "Discrete" else "nvec"]).ravel()
    if len(counts) > MAX_PARTS:
        raise LimitError(f"a space has over {MAX_PARTS:,} discrete entries")
    return tuple(counts.astype(int).tolist())
