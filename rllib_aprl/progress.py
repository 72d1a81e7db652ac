"""How long work tells its caller where it has got to, and hears that it should stop."""

import threading
from collections.abc import Callable

# Told the stage in hand, how much of it is done, and how much there is.
Progress = Callable[[str, int, int], None]

# Set while a Ctrl-C waits for an iteration to end. Whatever waits for another process gives up.
stop_asked = threading.Event()


def silent(stage: str, done: int, total: int) -> None:
    """For callers that do not care."""
