"""Which of an ONNX model's inputs and outputs is which, and how rows of numbers are fed to it."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from gymnasium.spaces import Dict, Discrete, MultiDiscrete, Tuple, flatdim
from numpy.typing import NDArray
from pydantic import Field, field_validator

from rllib_aprl.arrays import Floats
from rllib_aprl.dice import Dice
from rllib_aprl.errors import InputError
from rllib_aprl.games import Seat
from rllib_aprl.policies.importers.saved_spaces import ObservationView
from rllib_aprl.policies.importers.sidecar import Sidecar

Holds = Literal["action", "logits", "probabilities", "q_values", "gaussian", "squashed_gaussian"]
SCORES = ("logits", "probabilities", "q_values")

_TYPES = {"float": np.float32, "double": np.float64}


class Wiring(Sidecar):
    """As a sidecar has it. What is unset is worked out from the file."""

    observation: tuple[str, ...] = ()  # the inputs among which its flat row is divided, in order
    states: tuple[tuple[str, str], ...] = ()  # each input, and the output that is its next value
    ones: tuple[
        str, ...
    ] = ()  # inputs that are fed ones; a mask of the options gets the legal ones
    noise: tuple[str, ...] = ()  # inputs that are fed standard normal draws
    output: tuple[str, ...] = Field(default=(), max_length=2)  # two are means and log deviations
    holds: Holds = "action"
    mean_output: str | None = None  # takes the place of `output` when nothing is to be sampled
    rescale: bool = False  # whether actions from -1 to 1 are spread over the seat's bounds
    add_start: bool = True  # whether options are counted from 0, and not as the game numbers them

    @field_validator("observation", "ones", "noise", "output", mode="before")
    @classmethod
    def _one_or_several(cls, names: Any) -> Any:
        return [names] if isinstance(names, str) else names

    @property
    def record(self) -> dict[str, Any]:
        """Read back, it leaves nothing to be worked out."""
        return self.model_dump(mode="json", exclude=set(Sidecar.model_fields))


@dataclass(frozen=True)
class Port:
    """An input. One game's values fill `shape`, and games are stacked along `games_axis`."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    games_axis: int | None  # None if it takes one game at a time
    open_ended: bool = False  # whether its last axis may have any length

    @classmethod
    def of(cls, described: Any) -> "Port":
        kind = described.type.removeprefix("tensor(").removesuffix(")")
        sizes = described.shape
        free = [axis for axis, size in enumerate(sizes) if not isinstance(size, int) or size < 0]
        # Any other free axis is taken for time, of which there is one step.
        likely = [a for a in free if any(w in str(sizes[a]).lower() for w in ("batch", "game"))]
        shape = tuple(1 if axis in free else size for axis, size in enumerate(sizes))
        dtype, games_axis = np.dtype(_TYPES.get(kind, kind)), next(iter(likely + free), None)
        open_ended = len(sizes) - 1 in free and games_axis != len(sizes) - 1
        return cls(described.name, dtype, shape, games_axis, open_ended)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def pack(self, rows: NDArray[Any]) -> NDArray[Any]:
        if (axis := self.games_axis) is None:
            return rows.reshape(self.shape).astype(self.dtype)
        stacked = rows.reshape(len(rows), *self.shape[:axis], *self.shape[axis + 1 :])
        return np.ascontiguousarray(np.moveaxis(stacked, 0, axis), self.dtype)

    def unpack(self, values: NDArray[Any], games: int) -> Floats:
        """For the output that is this input's next value."""
        if self.games_axis is not None:
            values = np.moveaxis(values, self.games_axis, 0)
        return values.reshape(games, self.size).astype(np.float32)


@dataclass(frozen=True)
class Sense:
    """An input that takes the observation, or one of its parts."""

    port: Port
    entries: slice
    shape: tuple[int, ...] = ()  # that the game gives these entries
    options: tuple[int, ...] = ()  # if it takes discrete entries by number, and not one-hot
    first_option: Any = 0
    axes: tuple[int, ...] = ()  # the order, from 1, in which it takes a picture's, if another

    def feed(self, observations: Floats) -> NDArray[Any]:
        rows: NDArray[Any] = observations[:, self.entries]
        if self.axes:
            rows = rows.reshape(len(rows), *self.shape).transpose(0, *self.axes)
        if self.options:
            one_hots = np.split(rows, np.cumsum(self.options)[:-1], axis=1)
            rows = np.stack([each.argmax(axis=1) for each in one_hots], 1) + self.first_option
        return self.port.pack(rows)


@dataclass(frozen=True)
class Draw:
    """An input that takes random numbers. Without dice, it takes their centre."""

    port: Port
    kind: Literal["normal", "uniform", "gumbel"]
    centre: float = 0.0
    spread: float = 1.0

    def feed(self, games: int, dice: Dice | None) -> NDArray[Any]:
        size = self.port.size
        noise: Floats = np.zeros((games, size))
        if dice is not None:
            dice = dice.fork(self.port.name)
            if self.kind == "normal":
                noise = dice.normal(size)
            elif self.kind == "uniform":  # never an end, even as a float32
                noise = dice.uniform(-0.5, 0.5, size) * (1 - 2.0**-23)
            else:
                noise = -np.log(-np.log(dice.uniform(1e-300, 1, size)))
        return self.port.pack(self.centre + self.spread * noise)


def senses_of(
    ports: list[Port], seat: Seat, source: str
) -> tuple[tuple[Sense, ...], ObservationView]:
    """They take the whole observation if they can, or else what stands beside its mask."""
    refusals = []
    for view in ObservationView.all_of(seat):
        try:
            return _senses(ports, view, source), view
        except InputError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _senses(ports: list[Port], view: ObservationView, source: str) -> tuple[Sense, ...]:
    """A port for each of the observation's parts takes that. Any others divide its flat row."""
    seat, space = view.seat, view.seat.original_spaces[0]
    parts: list[Any] = [None] * len(ports)
    sizes = [port.size for port in ports]
    if isinstance(space, Dict | Tuple) and len(space) == len(ports):
        parts = list(space.spaces.values() if isinstance(space, Dict) else space.spaces)
        sizes = [flatdim(part) for part in parts]
    elif len(ports) == 1:
        parts, sizes = [space], [seat.observation_size]
    elif sum(sizes) != seat.observation_size:
        raise _misfit(source, sum(sizes), "its observations", seat.observation_size)
    ends = (view.entries.start + np.cumsum(sizes)).tolist()
    return tuple(
        _sense(port, slice(end - size, end), part, source)
        for port, size, end, part in zip(ports, sizes, ends, parts, strict=True)
    )


def _sense(port: Port, entries: slice, space: Any, source: str) -> Sense:
    size, shape = entries.stop - entries.start, getattr(space, "shape", None) or ()
    if port.size == size:
        return Sense(port, entries, shape, axes=_channels_moved(shape, port.shape[-3:]))
    if isinstance(space, Discrete | MultiDiscrete):
        options = np.ravel(space.n if isinstance(space, Discrete) else space.nvec)
        if port.size == len(options):
            return Sense(port, entries, shape, tuple(options.tolist()), np.ravel(space.start))
    if port.open_ended and size % port.size == 0:
        return Sense(replace(port, shape=(*port.shape[:-1], size // port.size)), entries, shape)
    if len(port.shape) > 1 and port.games_axis is None and math.prod(port.shape[1:]) == size:
        raise InputError(
            f"{source} seems to take exactly {port.shape[0]} games at a time, which cannot be done "
            "here. Export it with a batch of one, or of any size."
        )
    raise _misfit(source, port.size, repr(port.name[:40]), size)


def _channels_moved(ours: tuple[int, ...], theirs: tuple[int, ...]) -> tuple[int, ...]:
    """Libraries put a picture's channels at either end. They are its shortest axis."""
    if len(ours) != 3 or ours == theirs:
        return ()
    if theirs == (ours[2], *ours[:2]) and 1 < ours[2] == min(ours):
        return 3, 1, 2
    return (2, 3, 1) if theirs == (*ours[1:], ours[0]) and 1 < ours[0] == min(ours) else ()


def _misfit(source: str, takes: int, name: str, size: int) -> InputError:
    return InputError(
        f"{source} takes {takes:,} numbers as {name}, but the observation has {size:,}. Name the "
        "game and seat that it was trained for, with the same wrappers."
    )
