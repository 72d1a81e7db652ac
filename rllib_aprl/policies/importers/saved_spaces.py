"""What a model's own record of its Gym or Gymnasium spaces says about the seat it can play."""

import math
import reprlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Discrete, MultiDiscrete, Space, Tuple, flatdim

from rllib_aprl.errors import InputError
from rllib_aprl.games import Seat
from rllib_aprl.games.spaces import plain_seat
from rllib_aprl.policies.base import actions_in_words
from rllib_aprl.policies.importers.inert import (
    LimitError,
    Record,
    array_of,
    dtype_of,
    fields_of,
    shape_of,
)
from rllib_aprl.policies.importers.weights import Scaling

MAX_PARTS = 1_000
OBSERVATIONS, ACTIONS = range(2)  # of `Seat.original_spaces`


@dataclass(frozen=True)
class Part:
    """A stretch of the flat observation: all of it, or one key's."""

    key: str | None
    size: int
    shape: tuple[int, ...] = ()  # of a `Box`
    is_image: bool = False  # as Stable Baselines 3 judges it, which may transpose and rescale it


@dataclass(frozen=True)
class ObservationView:
    """What a model is shown of a seat's observation."""

    whole: Seat
    seat: Seat  # as if that were all
    entries: range
    frames: int = 1  # how many of them it reads at once

    @classmethod
    def all_of(cls, seat: Seat) -> list["ObservationView"]:
        """The whole, and then what stands beside an `action_mask`, as many are trained on."""
        views, space = [cls(seat, seat, range(seat.observation_size))], seat.original_spaces[0]
        if isinstance(space, Dict) and "action_mask" in space.spaces:
            start = 0
            for key, part in space.spaces.items():
                entries = range(start, start := start + flatdim(part))
                if key in ("observation", "observations") or (
                    len(space) == 2 and key != "action_mask"
                ):
                    inner = plain_seat("The game", seat.name, part, seat.original_spaces[1])
                    views.append(cls(seat, inner, entries))
        return views

    @classmethod
    def fitting(cls, seat: Seat, size: int, frames: int = 1) -> "ObservationView | None":
        """For a model that reads `size` numbers, and may have been trained on stacked `frames`."""
        views = (replace(view, frames=n) for n in (frames, 1) for view in cls.all_of(seat))
        return next((view for view in views if len(view.entries) * view.frames == size), None)

    @classmethod
    def of(cls, path: Path, seat: Seat, size: int, frames: int = 1) -> "ObservationView":
        if (view := cls.fitting(seat, size, frames)) is None:
            raise InputError(
                f"{path} maps {size:,} observations to actions, but '{seat.name}' has "
                f"{seat.observation_size:,}. Name the game and seat that it was trained for, with "
                "the same wrappers."
            )
        return view

    @property
    def columns(self) -> slice:
        return slice(self.entries.start, self.entries.stop)

    def widened(self, scaling: Scaling) -> Scaling:
        """For the whole observation, from statistics of what is shown."""
        before, after = self.entries.start, self.whole.observation_size - self.entries.stop
        return Scaling.joined([Scaling.none(before), scaling, Scaling.none(after)])

    @property
    def in_words(self) -> str:
        partial = "without their action_mask" * (self.seat is not self.whole)
        stacked = f"the last {self.frames} stacked" * (self.frames > 1)
        return "; ".join(filter(None, (partial, stacked)))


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


def check_actions(path: Path, space: Record, seat: Seat, same_bounds: bool) -> None:
    """`same_bounds` is for a policy whose outputs are stretched over its action box."""
    theirs: int | tuple[int, ...]
    if space.kind == "Box":
        theirs = math.prod(_shape(space))
    elif space.kind == "MultiBinary":
        theirs = (2,) * min(math.prod(_shape(space)), MAX_PARTS + 1)
    elif space.kind in ("Discrete", "MultiDiscrete"):
        theirs = _options(space)
    else:
        raise InputError(
            f"{path} has {space.kind} actions, which cannot be played here yet: only Box, "
            "Discrete, MultiDiscrete and MultiBinary can."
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
    if space.kind not in ("Box", "MultiBinary"):
        return Part(key, sum(_options(space)))
    shape, fields = _shape(space), fields_of(space)
    is_image = (
        space.kind == "Box"
        and len(shape) == 3
        and dtype_of(fields["dtype"]) == np.uint8
        and not array_of(fields["low"]).any()
        and bool((array_of(fields["high"]) == 255).all())
    )
    return Part(key, math.prod(shape), shape, is_image)


def _shape(space: Record) -> tuple[int, ...]:
    fields = fields_of(space)
    return shape_of(fields["_shape"] if "_shape" in fields else fields["shape"])


def _options(space: Record) -> tuple[int, ...]:
    counts = array_of(fields_of(space)["n" if space.kind == "Discrete" else "nvec"]).ravel()
    if len(counts) > MAX_PARTS:
        raise LimitError(f"a space has over {MAX_PARTS:,} discrete entries")
    return tuple(counts.astype(int).tolist())
