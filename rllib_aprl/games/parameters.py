"""A number in a game's physics that each episode may have its own value of."""

import math
from collections.abc import Collection
from dataclasses import dataclass

from rllib_aprl.errors import InputError, suggestion


@dataclass(frozen=True)
class Parameter:
    name: str
    # None if it stands for several numbers that differ. Its value is then a factor on them all.
    default: float | None
    entries: frozenset[str]  # what it changes, so that an overlap with another shows
    least: float = -math.inf


def unknown_parameter(game: str, name: str, known: Collection[str]) -> InputError:
    if not known:
        return InputError(
            f"{game} has no parameters to vary. The MuJoCo games have (see `rllib_aprl games`), "
            "and so have Gymnasium tasks such as LunarLanderContinuous-v3 and Hopper-v5."
        )
    return InputError(f"{game} has no parameter '{name}'. {all_choices(name, known)}")


def all_choices(word: str, choices: Collection[str]) -> str:
    """Unlike `suggestion`, it lists them even if one is close: nothing else does."""
    listed = f"Choose from: {', '.join(choices)}."
    return " ".join(dict.fromkeys([suggestion(word, choices), listed]))
