"""Between Gymnasium's spaces and the flat rows of numbers that players see and answer with."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.spaces import Box, Discrete, MultiDiscrete, Space

from rllib_aprl.arrays import Floats
from rllib_aprl.errors import InputError
from rllib_aprl.games.base import Seat


def plain_seat(owner: str, name: str, observations: Space[Any], actions: Space[Any]) -> Seat:
    """A seat with no reward terms, in an environment of someone else's called `owner`."""
    return Seat(
        name, _flat_observations(owner, observations), _flat_actions(owner, actions), (), ()
    )


def observation_row(space: Space[Any], observation: Any) -> Floats:
    """A `Discrete` observation becomes one-hot."""
    return np.asarray(spaces.flatten(space, observation), np.float32)


def action_in(space: Space[Any], row: Floats) -> Any:
    """The member of `space` that is nearest to a player's answer."""
    if isinstance(space, Box):
        return row.reshape(space.shape).clip(space.low, space.high).astype(space.dtype)
    if isinstance(space, Discrete):
        return int(space.start + np.rint(row[0]).clip(0, int(space.n) - 1))
    assert isinstance(space, MultiDiscrete)
    options = np.rint(row).reshape(space.shape).clip(0, space.nvec - 1)
    return (space.start + options).astype(space.dtype)


def _flat_observations(owner: str, space: Space[Any]) -> Box:
    if isinstance(space, Discrete):
        return Box(0, 1, (int(space.n),), np.float32)
    if isinstance(space, Box):
        return _flat_box(space)
    raise InputError(
        f"{owner} has {type(space).__name__} observations. Only Box and Discrete can be played."
    )


def _flat_actions(owner: str, space: Space[Any]) -> Box | Discrete[np.int64] | MultiDiscrete:
    if isinstance(space, Discrete):
        return Discrete(int(space.n))
    if isinstance(space, MultiDiscrete):
        return MultiDiscrete(space.nvec.ravel())
    if isinstance(space, Box) and space.is_bounded():
        return _flat_box(space)
    kind = "unbounded" if isinstance(space, Box) else type(space).__name__
    raise InputError(
        f"{owner} has {kind} actions. Only a bounded Box, Discrete and MultiDiscrete can be played."
    )


def _flat_box(space: Box) -> Box:
    with np.errstate(over="ignore"):  # the largest float64 often stands in for infinity
        return Box(space.low.ravel().astype(np.float32), space.high.ravel().astype(np.float32))
