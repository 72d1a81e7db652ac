"""Tells the watchdog when this process is in a user's code. That costs a write to memory."""

import faulthandler
import itertools
import mmap
import os
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from types import FrameType

from rllib_aprl.errors import InputError
from rllib_aprl.games.own import watchdog
from rllib_aprl.games.own.watchdog import CALL, LIMIT_MS, LIMIT_VARIABLE, OVERDUE, THREAD

DEFAULT_LIMIT = 600
_HIGHEST_LIMIT = 1e9
_STANDARD_ERROR = 2


class Hung(BaseException):
    """Raised within a call that is overdue. A game's `except Exception` must not swallow it."""


def call_limit() -> float:
    text = os.environ.get(LIMIT_VARIABLE, "").strip()
    with suppress(ValueError):
        if (seconds := float(text or DEFAULT_LIMIT)) > 0:
            return min(seconds, _HIGHEST_LIMIT)
    raise InputError(f"{LIMIT_VARIABLE} must be a number of seconds above 0, not '{text}'.")


class Watch:
    def __init__(self) -> None:
        # Both files last as long as this process.
        shared, self._stacks = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        with shared:
            shared.truncate(watchdog.SIZE)
            self._memory = mmap.mmap(shared.fileno(), watchdog.SIZE)
            files = shared.fileno(), self._stacks.fileno()
            self._watchdog = subprocess.Popen(
                [sys.executable, "-P", watchdog.__file__, *map(str, (*files, os.getpid()))],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                pass_fds=files,
                start_new_session=True,  # out of the reach of Ctrl-C, and of Ray's clearing up
            )
        self._numbers = memoryview(self._memory).cast("Q")
        self._calls = itertools.count(1)
        self._watching = threading.Lock()
        self._handle_signals()
        threading.Thread(target=self._answer, name="rllib_aprl watch", daemon=True).start()

    @contextmanager
    def over(self, who: str) -> Iterator[None]:
        """`who` starts a sentence. A call made during another is part of that one."""
        limit = call_limit()
        if not self._watching.acquire(blocking=False):
            yield
            return
        try:
            room = watchdog.SIZE - watchdog.TEXT
            self._memory[watchdog.TEXT :] = who.encode(errors="replace")[:room].ljust(room, b"\0")
            self._numbers[THREAD] = threading.get_ident()
            self._numbers[LIMIT_MS] = round(1000 * limit)
            self._numbers[CALL] = next(self._calls)
            yield
        finally:
            self._numbers[CALL] = 0
            self._watching.release()

    def next_call(self) -> None:
        """Within `over`, starts the clock anew."""
        if self._numbers[THREAD] == threading.get_ident():
            self._numbers[CALL] = next(self._calls)

    def _handle_signals(self) -> None:
        in_main_thread = threading.current_thread() is threading.main_thread()
        if in_main_thread:
            signal.signal(signal.SIGVTALRM, self._interrupt)
        faulthandler.register(signal.SIGVTALRM, self._stacks, chain=in_main_thread)
        if "RAY_RAYLET_PID" in os.environ:  # of a worker's output, only the watchdog's is shown
            faulthandler.enable(self._stacks)
        elif not faulthandler.is_enabled():  # written before the process ends, so never lost
            faulthandler.enable(_STANDARD_ERROR, all_threads=False)

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        numbers = self._numbers
        if numbers[CALL] == numbers[OVERDUE] != 0 and numbers[THREAD] == threading.get_ident():
            stack = ((each.f_code.co_filename, line) for each, line in traceback.walk_stack(frame))
            raise Hung(watchdog.hung(watchdog.place(stack), numbers[LIMIT_MS] / 1000))

    def _answer(self) -> None:
        assert self._watchdog.stdout is not None
        while self._watchdog.stdout.read(1):
            faulthandler.dump_traceback(self._stacks)


class Unwatched:
    """Windows lacks the signals."""

    def over(self, who: str) -> AbstractContextManager[None]:
        return nullcontext()

    def next_call(self) -> None:
        pass


@cache
def watch() -> Watch | Unwatched:
    """This process's own."""
    if os.name != "posix":
        return Unwatched()
    os.register_at_fork(after_in_child=watch.cache_clear)
    return Watch()
