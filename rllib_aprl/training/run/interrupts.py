"""Lets work in hand be saved before Ctrl-C, SIGTERM or a closed terminal ends it."""

import logging
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rllib_aprl.progress import stop_asked

_HANG_UPS = (signal.SIGHUP,) if hasattr(signal, "SIGHUP") else ()

# Set if the process ends with the command. Teardown left until then cannot spoil its status.
exit_follows = threading.Event()
# A terminal that closes sends SIGHUP twice, by the shell and by the kernel, and may follow a
# Ctrl-C. So that signal counts only while nothing is stopping yet.
_stopping = threading.Event()

_logger = logging.getLogger(__name__)


@contextmanager
def prompt_interrupts() -> Iterator[None]:
    """SIGTERM and SIGHUP raise `KeyboardInterrupt`, as Ctrl-C does."""

    def handle(number: int, _: object) -> None:
        if not (number in _HANG_UPS and _stopping.is_set()):
            _stopping.set()
            raise KeyboardInterrupt

    _stopping.clear()
    with _handling(handle, signal.SIGTERM):
        yield


@contextmanager
def deferred_interrupts() -> Iterator[threading.Event]:
    """The first signal only sets the event, so the iteration can end and be saved."""
    interrupted, asked = threading.Event(), threading.Event()

    def handle(number: int, _: object) -> None:
        if number not in _HANG_UPS:
            if asked.is_set():
                raise KeyboardInterrupt
            asked.set()
        if not interrupted.is_set():
            for event in (interrupted, stop_asked, _stopping):
                event.set()
            _logger.info("Stopping once this iteration is saved. Ctrl-C again stops at once.")

    try:
        with _handling(handle, signal.SIGINT, signal.SIGTERM):
            yield interrupted
    finally:
        if interrupted.is_set():
            stop_asked.clear()


@contextmanager
def _handling(handle: Callable[[int, object], None], *numbers: int) -> Iterator[None]:
    """`numbers`, and SIGHUP unless it is ignored, as under `nohup`."""
    before: dict[int, Any] = {}
    if threading.current_thread() is threading.main_thread():
        heeded = [each for each in _HANG_UPS if signal.getsignal(each) != signal.SIG_IGN]
        before = {number: signal.signal(number, handle) for number in (*numbers, *heeded)}
    try:
        yield
    finally:
        for number, handler in before.items():
            late = exit_follows.is_set() and handler == signal.SIG_DFL and number in _HANG_UPS
            signal.signal(number, signal.SIG_IGN if late else handler)  # it would cut teardown
