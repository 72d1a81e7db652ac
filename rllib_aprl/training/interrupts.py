"""Lets work in hand be saved before a Ctrl-C takes effect."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rllib_aprl.progress import stop_asked

_logger = logging.getLogger(__name__)


@contextmanager
def deferred_interrupts() -> Iterator[threading.Event]:
    """The first Ctrl-C or SIGTERM only sets the event, so the iteration can end and be saved."""
    interrupted = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield interrupted
        return

    def handle(*_: object) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        interrupted.set()
        stop_asked.set()
        _logger.info("Stopping once this iteration is saved. Ctrl-C again stops at once.")

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield interrupted
    finally:
        stop_asked.clear()
        for number, handler in before.items():
            signal.signal(number, handler)
