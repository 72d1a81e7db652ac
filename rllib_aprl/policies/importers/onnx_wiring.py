"""Works out which of an ONNX model's inputs and outputs is which."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Discrete, MultiDiscrete
from numpy.typing import NDArray

from rllib_aprl.arrays import Floats
from rllib_aprl.errors import InputError
from rllib_aprl.games import Seat
from rllib_aprl.policies import onnx_graph as names
from rllib_aprl.policies.importers.answers import MAX_MEMORY

_OBSERVATION = re.compile(r"obs(ervations?)?(_?0)?", re.IGNORECASE)
_ACTIONS = (names.ACTION, "actions")
_NOT_STATE = (*_ACTIONS, names.MEAN, names.PRE_TANH_MEAN, names.LOG_STD, names.LOGITS, names.HIDDEN)
_DIRECTION = re.compile(r"(in|out)(put)?s?|next|new|prev|[_.]|(?<=^[hc])_?[0n]$", re.IGNORECASE)
_TYPES = {"float": np.float32, "double": np.float64}


@dataclass(frozen=True)
class Port:
    """An input. One game's values fill `shape`, and games are stacked along `games_axis`."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    games_axis: int | None  # None if it takes one game at a time

    @classmethod
    def of(cls, described: Any) -> "Port":
        kind = described.type.removeprefix("tensor(").removesuffix(")")
        sizes = described.shape
        free = [axis for axis, size in enumerate(sizes) if not isinstance(size, int) or size < 0]
        # Any other free axis is taken for time, of which there is one step.
        likely = [axis for axis in free if re.search("batch|game", str(sizes[axis]), re.I)]
        shape = tuple(1 if axis in free else size for axis, size in enumerate(sizes))
        dtype = np.dtype(_TYPES.get(kind, kind))
        return cls(described.name, dtype, shape, next(iter(likely + free), None))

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
    options: tuple[int, ...] = ()  # if it takes discrete entries by number, and not one-hot
    first_option: Any = 0

    def feed(self, observations: Floats) -> NDArray[Any]:
        rows: NDArray[Any] = observations[:, self.entries]
        if self.options:
            one_hots = np.split(rows, np.cumsum(self.options)[:-1], axis=1)
            rows = np.stack([each.argmax(axis=1) for each in one_hots], 1) + self.first_option
        return self.port.pack(rows)


@dataclass(frozen=True)
class Wiring:
    senses: tuple[Sense, ...]
    states: tuple[tuple[Port, str], ...]  # each input, and the output that is its next value
    answers: tuple[str, ...]  # the outputs from which actions are made

    @classmethod
    def of(cls, session: Any, seat: Seat, source: str) -> "Wiring":
        ports = [Port.of(described) for described in session.get_inputs()]
        outputs = [described.name for described in session.get_outputs()]
        senses = _senses(ports, seat, source)
        states = [port for port in ports if all(port is not sense.port for sense in senses)]
        if sum(port.size for port in states) > MAX_MEMORY:
            raise InputError(f"{source} is over the limit of {MAX_MEMORY:,} numbers of state.")
        successors = _successors(states, outputs, source)
        rest = [name for name in outputs if name not in successors]
        return cls(senses, tuple(zip(states, successors, strict=True)), _answers(rest, seat))

    @property
    def takes_batches(self) -> bool:
        ports = [*(sense.port for sense in self.senses), *(port for port, _ in self.states)]
        return all(port.games_axis is not None for port in ports)


def _senses(ports: list[Port], seat: Seat, source: str) -> tuple[Sense, ...]:
    space = seat.original_spaces[0]
    by_name = {port.name.lower(): port for port in ports}
    parts = seat.observation_parts
    if parts and set(parts) <= set(by_name):
        spaces = space.spaces.values() if isinstance(space, Dict) else [None] * len(parts)
        ends = np.cumsum(list(parts.values())).tolist()
        return tuple(
            _sense(by_name[key], slice(end - size, end), part, source)
            for (key, size), end, part in zip(parts.items(), ends, spaces, strict=True)
        )
    if not ports:
        raise InputError(f"{source} has no input for the observation. Export it again.")
    port = next((port for port in ports if _OBSERVATION.fullmatch(port.name)), ports[0])
    return (_sense(port, slice(0, seat.observation_size), space, source),)


def _sense(port: Port, entries: slice, space: Any, source: str) -> Sense:
    size = entries.stop - entries.start
    if port.size == size:
        return Sense(port, entries)
    if isinstance(space, Discrete | MultiDiscrete):
        options = np.ravel(space.n if isinstance(space, Discrete) else space.nvec)
        if port.size == len(options):
            return Sense(port, entries, tuple(options.tolist()), np.ravel(space.start))
    raise InputError(
        f"{source} takes {port.size:,} numbers as {port.name!r}, but the observation has {size:,}. "
        "Name the game and seat that it was trained for."
    )


def _successors(states: list[Port], outputs: list[str], source: str) -> list[str]:
    """By name if each has one match, as `h_in` has `h_out`, and otherwise the last outputs."""
    free = [name for name in outputs if name not in _NOT_STATE]
    by_stem = {_DIRECTION.sub("", name): name for name in free}
    matched = [
        by_stem[stem] for port in states if (stem := _DIRECTION.sub("", port.name)) in by_stem
    ]
    if len(set(matched)) == len(states) < len(outputs):
        return matched
    if len(states) > len(free) or len(states) == len(outputs):
        raise InputError(
            f"{source} has the input {states[-1].name!r}, which is neither the observation nor a "
            "state whose next value it returns. Export it without that input."
        )
    return free[len(free) - len(states) :]


def _answers(outputs: list[str], seat: Seat) -> tuple[str, ...]:
    sampled: list[tuple[str, ...]] = [(names.LOGITS,)]
    if not seat.choices:
        sampled = [(names.MEAN, names.LOG_STD), (names.PRE_TANH_MEAN, names.LOG_STD)]
    known = [*sampled, *((name,) for name in _ACTIONS)]
    return next((group for group in known if set(group) <= set(outputs)), (outputs[0],))
