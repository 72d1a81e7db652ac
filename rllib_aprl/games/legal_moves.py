"""Reads the moves that someone else's game allows, from a mask in its observation or its info."""

import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, MultiBinary, Space, Tuple, flatdim

from rllib_aprl.arrays import Bools
from rllib_aprl.games.base import Seat

ACTION_MASK = "action_mask"
MASK_KEYS = (ACTION_MASK, "action_masks", "legal_actions_mask")


def find_mask(keys: Sequence[str], observation: Any, info: Any) -> Any | None:
    """At any depth of an observation. A dict within an info may be about another agent."""
    mask = _within(keys, observation)
    if mask is None and info and isinstance(info, Mapping):
        return next((info[key] for key in keys if info.get(key) is not None), None)
    return mask


def read_mask(seat: Seat, mask: Any) -> Bools:
    """The options side by side. Raises a `ValueError` that says how `mask` does not fit.

    The game wants a move even where it allows none, so there any will do.
    """
    choices = seat.choices or ()
    try:
        values = _flat(mask)
    except (TypeError, ValueError):
        raise ValueError(f"{reprlib.repr(mask)} is not an array of 0s and 1s") from None
    if isinstance(seat.original_spaces[1], MultiBinary) and len(values) == len(choices):
        values = _by_button(values)
    if len(values) != sum(choices):
        raise ValueError(f"it has {len(values)} entries, for {sum(choices)} options")
    legal = values != 0
    if (values != legal).any():
        raise ValueError(f"{reprlib.repr(values.tolist())} holds more than 0s and 1s")
    if len(choices) == 1:
        return legal if legal.any() else ~legal
    stuck = ~np.logical_or.reduceat(legal, np.cumsum(choices) - choices)
    return np.asarray(legal | stuck.repeat(choices))


def with_legal_moves(seat: Seat, keys: Sequence[str], seen: bool) -> Seat:
    """It has them if its observations have a place for a mask, or one has been `seen` in play."""
    if seat.choices is None:
        return seat
    if (found := _place_in_row(seat.original_spaces[0], keys, 0)) is None:
        return replace(seat, has_legal_moves=seen)
    start, space = found
    as_it_is = flatdim(space) == sum(seat.choices) and _is_flags(space)
    entries = range(start, start + flatdim(space)) if as_it_is else None
    return replace(seat, has_legal_moves=True, legal_entries=entries)


def _within(keys: Sequence[str], observation: Any) -> Any | None:
    if not isinstance(observation, dict):
        return None
    own = (observation.get(key) for key in keys)
    inner = (_within(keys, part) for part in observation.values())
    return next((mask for mask in chain(own, inner) if mask is not None), None)


def _flat(mask: Any) -> np.ndarray:
    """Gymnasium has a tuple of masks for a `MultiDiscrete`, nested as its `nvec` is."""
    if isinstance(mask, tuple | list) and mask and not np.isscalar(mask[0]):
        return np.concatenate([_flat(part) for part in mask])
    return np.asarray(mask, np.float32).ravel()


def _by_button(values: np.ndarray) -> np.ndarray:
    """To Gymnasium, 0 and 1 are forced and 2 is free. With no 2, a 1 is taken to be allowed."""
    if not np.isin(values, (0, 1, 2)).all():
        raise ValueError(f"{reprlib.repr(values.tolist())} holds more than 0s, 1s and 2s")
    may_rest = (values != 1) | (values.max() < 2)
    return np.stack([may_rest, values != 0], axis=1).ravel()


def _place_in_row(
    space: Space[Any], keys: Sequence[str], start: int
) -> tuple[int, Space[Any]] | None:
    if not isinstance(space, Dict):
        return None
    sizes = [flatdim(part) for part in space.values()]
    starts = {key: start + sum(sizes[:index]) for index, key in enumerate(space.keys())}
    if own := [key for key in keys if key in starts]:
        return starts[own[0]], space[own[0]]
    inner = (_place_in_row(part, keys, starts[key]) for key, part in space.items())
    return next(filter(None, inner), None)


def _is_flags(space: Space[Any]) -> bool:
    if isinstance(space, Tuple):
        return all(map(_is_flags, space.spaces))
    return isinstance(space, Box | MultiBinary)
