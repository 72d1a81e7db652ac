"""Checks what someone else's code or graph answers, before a game sees it."""

from typing import Any

import numpy as np

from rllib_aprl.arrays import Floats
from rllib_aprl.games import Seat

MAX_MEMORY = 1_000_000  # numbers for each game


def rows_of(values: Any, games: int, size: int, what: str) -> Floats:
    """A new (games, size) array. Raises a `ValueError` that says what is wrong."""
    values = values.detach().cpu() if hasattr(values, "detach") else values
    rows = np.asarray(values).astype(np.float32)
    if rows.size != games * size or (games > 1 and size > 1 and games not in rows.shape[:2]):
        raise ValueError(f"{what} for {games} games have the shape {rows.shape}, not {games, size}")
    if np.isnan(rows).any():
        raise ValueError(f"{what} hold NaN")
    return rows.reshape(games, size)


def checked_actions(values: Any, games: int, seat: Seat) -> Floats:
    actions = rows_of(values, games, seat.action_size, "its actions")
    if not np.isfinite(actions).all():
        raise ValueError("its actions are not finite")
    if seat.choices and (actions != np.rint(actions).clip(*seat.action_bounds)).any():
        highest = ",".join(str(count - 1) for count in seat.choices)
        wrong = actions[actions != np.rint(actions).clip(*seat.action_bounds)][0]
        raise ValueError(f"its actions are not all whole numbers from 0 to {highest}: {wrong:g}")
    return actions
