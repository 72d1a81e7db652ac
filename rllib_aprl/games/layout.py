"""Spaces in words, such that two are equal if a policy for one can use the other."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Space, Tuple

from rllib_aprl import files


def layout(observations: Space[Any], actions: Space[Any]) -> str:
    """The bounds of observations are left out, because no player reads them."""
    bounds = ""
    if isinstance(actions, Box):
        bounds = f" from {_bound(actions.low)} to {_bound(actions.high)}"
    return f"{_form(observations)} observations and {_form(actions)} actions{bounds}"


def _form(space: Space[Any]) -> str:
    if isinstance(space, Dict):
        return f"Dict({', '.join(f'{key}: {_form(part)}' for key, part in space.spaces.items())})"
    if isinstance(space, Tuple):
        return f"Tuple({', '.join(map(_form, space.spaces))})"
    if (counts := getattr(space, "nvec", None)) is None:
        counts = space.shape or getattr(space, "n", ())
    starts = np.ravel(getattr(space, "start", 0))
    start = f", start={_bound(starts)}" if starts.any() else ""
    return f"{type(space).__name__}({', '.join(map(str, np.ravel(counts)))}{start})"


def _bound(values: np.ndarray) -> str:
    numbers = [f"{number:g}" for number in values.ravel().tolist()]
    if len(set(numbers)) == 1:
        return numbers[0]
    rest = f", ... #{files.short_digest(numbers)[:6]}" if len(numbers) > 8 else ""
    return f"[{', '.join(numbers[:8])}{rest}]"
