"""Exceptions a user can act on."""

import difflib
from collections.abc import Iterable


class AprlError(Exception):
    """A failure whose message says all that a user needs, so it is shown without a traceback."""


class InputError(AprlError):
    """A bad config, name, file or option. The message names it and the fix."""


class NewerFormatError(InputError):
    """A file written by a later release. It is not damaged, so it must not be passed over."""


class RunError(AprlError):
    """Work that had started could not go on."""


class NoGraphicsError(RunError):
    """This machine cannot draw a scene. The message says what to install."""


def check_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"{name} must be between {low:,} and {high:,}, not {value}.")


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice closest to `word`, or else lists them all."""
    by_lowercase = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_lowercase, n=1)
    if close:
        return f"Did you mean '{by_lowercase[close[0]]}'?"
    return f"Choose from: {', '.join(by_lowercase.values())}."
