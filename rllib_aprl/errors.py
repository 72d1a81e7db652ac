"""Exceptions a user can act on."""

import difflib
import errno
import os
from collections.abc import Iterable
from pathlib import Path

_WAYS_OUT: dict[int | None, str] = {
    **dict.fromkeys(
        (errno.ENOSPC, errno.EDQUOT, errno.EFBIG),
        "Make room, and repeat the command; a run or a study goes on with --resume.",
    ),
    **dict.fromkeys(
        (errno.EROFS, errno.EACCES),
        "Change its permissions, work on a copy, or choose another folder with --out.",
    ),
}


class AprlError(Exception):
    """A failure whose message says all that a user needs, so it is shown without a traceback."""


class InputError(AprlError):
    """A bad config, name, file or option. The message names it and the fix."""


class NewerFormatError(InputError):
    """A file written by a later release. It is not damaged, so it must not be passed over."""


class RunError(AprlError):
    """Work that had started could not go on."""


class HangError(RunError):
    """A user's game did not answer in time. Unlike its other failures, none is expected."""


class NoGraphicsError(RunError):
    """This machine cannot draw a scene. The message says what to install."""


def in_words(error: AprlError | OSError) -> str:
    """The message of a failure; for the disk's, with the way out."""
    if not isinstance(error, OSError) or error.errno not in _WAYS_OUT:
        return str(error)
    place = f", in {Path(error.filename).parent}" if isinstance(error.filename, str) else ""
    cause = os.strerror(error.errno or 0)
    return f"{cause}{place}. What was saved before is whole. {_WAYS_OUT[error.errno]}"


def check_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"{name} must be between {low:,} and {high:,}, not {value}.")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice closest to `word`, or else lists them all."""
    by_lowercase = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_lowercase, n=1)
    if close:
        return f"Did you mean '{by_lowercase[close[0]]}'?"
    return f"Choose from: {', '.join(by_lowercase.values())}."
