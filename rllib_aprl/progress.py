"""How long work tells its caller where it has got to."""

from collections.abc import Callable

# Told the stage in hand, how much of it is done, and how much there is.
Progress = Callable[[str, int, int], None]


def silent(stage: str, done: int, total: int) -> None:
    """For callers that do not care."""
