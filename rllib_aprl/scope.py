"""What is remembered for one command, or one call from Python, and no longer.

A process may live on while its user edits a game or replaces a file.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_resets: list[Callable[[], None]] = []
_running: list[None] = []


def before_each_command(reset: Callable[[], None]) -> Callable[[], None]:
    _resets.append(reset)
    return reset


def cache() -> dict[Any, Any]:
    """One that each command finds empty."""
    found: dict[Any, Any] = {}
    before_each_command(found.clear)
    return found


@contextmanager
def command() -> Iterator[None]:
    """A call that a user's game or player makes meanwhile is part of the same command."""
    if not _running:
        for reset in _resets:
            reset()
    _running.append(None)
    try:
        yield
    finally:
        _running.pop()
