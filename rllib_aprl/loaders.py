"""Loaders that the package root hands down, for players whose code lies in a higher layer."""

from collections.abc import Callable
from typing import Any

# By the first word of a player's name. Each takes the name, the game, the seat and the physics.
PLANNERS: dict[str, Callable[[str, Any, Any, str], Any]] = {}
