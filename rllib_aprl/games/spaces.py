"""Between Gymnasium's spaces and the flat rows of numbers that players see and answer with.

An observation's row is `gymnasium.spaces.flatten`'s: a `Box` or `MultiBinary` in C order, each
discrete entry one-hot, and the parts of a `Dict` or `Tuple` in the space's own order. An action's
row holds a `Box` in C order, or for each discrete entry the number of its option, counted from 0.
A `MultiBinary` action is a choice of two for each button.
"""

import math
import reprlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space, Tuple
from numpy.typing import DTypeLike

from rllib_aprl.arrays import Bools, Floats
from rllib_aprl.errors import InputError
from rllib_aprl.games.base import Picture, Seat

MAX_NUMBERS = 100_000  # in an observation, beside its pictures
MAX_PICTURE_BYTES = 512 * 512 * 4
_LEAST_SIDE = 16  # anything smaller is a board, whose cells a strided convolution would blur


def plain_seat(owner: str, name: str, observations: Space[Any], actions: Space[Any]) -> Seat:
    """A seat with no reward terms, in an environment of someone else's called `owner`."""
    flat = _flat_observations(owner, observations), _flat_actions(owner, actions)
    parts = observations.spaces if isinstance(observations, Dict) else {}
    sizes = {str(key).lower(): spaces.flatdim(part) for key, part in parts.items()}
    named = sizes if len(sizes) == len(parts) else {}
    return Seat(
        name,
        *flat,
        sparse_terms=(),
        dense_terms=(),
        observation_parts=named,
        flattened=(observations, actions),
        pictures=_pictures(observations),
    )


def observation_row(
    space: Space[Any], observation: Any, dtype: DTypeLike | None = np.float32
) -> Floats:
    """Raises a `ValueError` that says how an observation does not have the form of `space`."""
    as_promised = type(observation) is np.ndarray and observation.dtype == dtype
    if as_promised and type(space) is Box and observation.shape == space.shape:
        return observation.flatten()
    if isinstance(space, Discrete) and isinstance(observation, int | np.integer):
        count, option = int(space.n), int(observation) - int(space.start)
        if 0 <= option < count:  # as below, but much sooner
            row = np.zeros(count, dtype)
            row[option] = 1
            return row
    if isinstance(space, Dict | Tuple):
        return np.concatenate([_part_row(space, key, observation, dtype) for key in _keys(space)])
    try:
        is_bytes = isinstance(observation, np.ndarray) and observation.dtype == np.uint8
        values = observation if is_bytes else np.asarray(observation, np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{reprlib.repr(observation)} is not an array of numbers") from None
    shape = space.shape or ()
    if values.shape != shape and values.squeeze().shape != tuple(n for n in shape if n != 1):
        raise ValueError(f"its shape is {values.shape}, not {shape}")
    if not isinstance(space, Discrete | MultiDiscrete):
        if dtype == np.uint8 and not is_bytes and not (values == values.clip(0, 255).round()).all():
            raise ValueError("it holds more than the whole numbers from 0 to 255 of its space")
        return values.astype(dtype, order="C").ravel()
    counts = np.ravel(space.n if isinstance(space, Discrete) else space.nvec)
    options = values.ravel() - np.ravel(space.start)
    if not ((options >= 0) & (options < counts) & (options == np.rint(options))).all():
        raise ValueError(f"{reprlib.repr(observation)} is not in {space}")
    row = np.zeros(counts.sum(), dtype)
    row[counts.cumsum() - counts + options.astype(np.int64)] = 1
    return row


def observation_in(space: Space[Any], row: Floats) -> Any:
    """The observation that `observation_row` made `row` of, to float32's precision.

    A mask may leave a discrete entry not one-hot. It is then read as its highest option.
    """
    if isinstance(space, Dict | Tuple):
        keys = _keys(space)
        rows = np.split(row, np.cumsum([spaces.flatdim(space[key]) for key in keys])[:-1])
        parts = {key: observation_in(space[key], own) for key, own in zip(keys, rows, strict=True)}
        return parts if isinstance(space, Dict) else tuple(parts.values())
    if isinstance(space, Discrete):
        return np.int64(int(space.start) + row.argmax())
    if isinstance(space, MultiDiscrete):
        options = [own.argmax() for own in np.split(row, space.nvec.cumsum()[:-1])]
        return (space.start + np.reshape(options, space.shape)).astype(space.dtype)
    return spaces.unflatten(space, row)


def action_row(space: Space[Any], action: Any) -> Floats:
    """A member of `space` as a player's answer."""
    start = np.ravel(space.start) if isinstance(space, Discrete | MultiDiscrete) else 0
    return np.asarray(np.ravel(action) - start, np.float32)


def action_in(space: Space[Any], row: Floats) -> Any:
    """The member of `space` that is nearest to a player's answer."""
    if isinstance(space, Discrete):
        return int(space.start) + min(max(round(row.item(0)), 0), int(space.n) - 1)
    if isinstance(space, Box):
        values = row if space.dtype is None or space.dtype.kind == "f" else np.rint(row)
        return values.reshape(space.shape).clip(space.low, space.high).astype(space.dtype)
    if isinstance(space, MultiBinary):
        return np.rint(row).reshape(space.shape).clip(0, 1).astype(space.dtype)
    assert isinstance(space, MultiDiscrete)
    options = np.rint(row).reshape(space.shape).clip(0, space.nvec - 1)
    return (space.start + options).astype(space.dtype)


def by_entry(options: np.ndarray, choices: tuple[int, ...]) -> list[np.ndarray]:
    """Splits what lies side by side on the last axis, such as logits or legal moves."""
    if len(choices) == 1:
        return [options]
    return np.split(options, np.cumsum(choices)[:-1], axis=-1)


def are_legal(actions: Floats, legal: Bools, choices: tuple[int, ...]) -> Bools:
    """For each game, whether every entry of its action is allowed."""
    options = np.rint(actions).clip(0, np.subtract(choices, 1)).astype(np.int64)
    places = options + np.cumsum(choices) - choices
    return np.asarray(np.take_along_axis(legal, places, axis=1).all(axis=1))


def _keys(space: Dict | Tuple) -> list[Any]:
    return list(space.spaces) if isinstance(space, Dict) else list(range(len(space)))


def _part_row(space: Dict | Tuple, key: Any, observation: Any, dtype: DTypeLike | None) -> Floats:
    try:
        part = observation[key]
    except (LookupError, TypeError):
        raise ValueError(f"it has no part {key!r}") from None
    try:
        return observation_row(space[key], part, dtype)
    except ValueError as error:
        raise ValueError(f"in its part {key!r}, {error}") from None


def _flat_observations(owner: str, space: Space[Any]) -> Box:
    _check_observations(owner, space)
    size, pixels = spaces.flatdim(space), sum(len(each.entries) for each in _pictures(space))
    if pixels > MAX_PICTURE_BYTES:
        raise InputError(
            f"{owner} has pictures of {pixels:,} bytes, and the limit is {MAX_PICTURE_BYTES:,}. "
            "Scale them down."
        )
    if not size or size - pixels > MAX_NUMBERS:
        raise InputError(
            f"{owner} has observations of {size - pixels:,} numbers. From 1 to {MAX_NUMBERS:,} can "
            "be played. A picture may be larger, if its space is Box(0, 255, shape, np.uint8)."
        )
    flat = spaces.flatten_space(space)
    assert isinstance(flat, Box)
    if pixels and all(map(_fits_in_bytes, _leaves(space))):
        return Box(flat.low.astype(np.uint8), flat.high.astype(np.uint8), dtype=np.uint8)
    return _flat_box(flat)


def _leaves(space: Space[Any]) -> Iterator[Space[Any]]:
    if isinstance(space, Dict | Tuple):
        for key in _keys(space):
            yield from _leaves(space[key])
    else:
        yield space


def _fits_in_bytes(space: Space[Any]) -> bool:
    if not isinstance(space, Box):
        return True
    return space.low.dtype.kind != "f" and 0 <= int(space.low.min()) <= int(space.high.max()) <= 255


def _pictures(space: Space[Any]) -> tuple[Picture, ...]:
    found: list[Picture] = []
    start = 0
    for leaf in _leaves(space):
        end = start + spaces.flatdim(leaf)
        if shape := _frame_shape(leaf):
            first = shape[0] < min(shape[1:])
            if min(shape[1:] if first else shape[:2]) >= _LEAST_SIDE:
                found += [Picture(at, shape, first) for at in range(start, end, math.prod(shape))]
        start = end
    return tuple(found)


def _frame_shape(space: Space[Any]) -> tuple[int, int, int] | None:
    """If it holds grey levels or colours. A stack of frames in colour is a picture for each."""
    if not isinstance(space, Box) or space.dtype != np.uint8 or (space.high != 255).any():
        return None
    match space.shape:
        case (height, width):
            return height, width, 1
        case (a, b, c) | (a, b, c, 1) | (_, a, b, c):
            return a, b, c
    return None


def _check_observations(owner: str, space: Space[Any]) -> None:
    if isinstance(space, Dict | Tuple) and len(space):
        for key in _keys(space):
            _check_observations(owner, space[key])
    elif not isinstance(space, Box | Discrete | MultiDiscrete | MultiBinary):
        _check_is_gymnasiums(owner, "observation", space)
        raise InputError(
            f"{owner} has {type(space).__name__} observations. Only Box, Discrete, MultiDiscrete "
            "and MultiBinary can be played, and a Dict or Tuple of one or more of those."
        )


def _flat_actions(owner: str, space: Space[Any]) -> Box | Discrete[np.int64] | MultiDiscrete:
    if isinstance(space, Discrete):
        return Discrete(int(space.n))
    if isinstance(space, MultiDiscrete):
        return MultiDiscrete(space.nvec.ravel())
    if isinstance(space, MultiBinary):
        return MultiDiscrete([2] * math.prod(space.shape))
    if isinstance(space, Box) and space.is_bounded():
        return _flat_box(space)
    _check_is_gymnasiums(owner, "action", space)
    kind = "unbounded" if isinstance(space, Box) else type(space).__name__
    raise InputError(
        f"{owner} has {kind} actions. Only a bounded Box, Discrete, MultiDiscrete and MultiBinary "
        "can be played."
    )


def _check_is_gymnasiums(owner: str, role: str, space: object) -> None:
    """Other libraries' spaces go by the same names."""
    if space is None:
        raise InputError(f"{owner} has no {role} space. Give it one from gymnasium.spaces.")
    if not isinstance(space, Space):
        old = any(kind.__module__.partition(".")[0] == "gym" for kind in type(space).__mro__)
        origin = "the old gym package" if old else type(space).__module__
        raise InputError(
            f"{owner} has an {role} space from {origin} ({type(space).__name__}), and it must be "
            "Gymnasium's. Import the game's spaces from gymnasium.spaces."
        )


def _flat_box(space: Box) -> Box:
    with np.errstate(over="ignore"):  # the largest float64 often stands in for infinity
        return Box(space.low.ravel().astype(np.float32), space.high.ravel().astype(np.float32))
