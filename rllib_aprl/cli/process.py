"""The command as a whole process, whose exit status outlasts its terminal and its own teardown."""

import ctypes
import faulthandler
import gc
import os
import signal
import sys
from contextlib import suppress
from typing import Any, TextIO

from rllib_aprl.cli.app import FAILED, main
from rllib_aprl.cli.output import say
from rllib_aprl.errors import in_words
from rllib_aprl.training.run.interrupts import exit_follows

_CRASHES = "SIGSEGV", "SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGTRAP"


def run() -> None:
    """For the `rllib_aprl` script alone. A program that has more to do calls `main`."""
    sys.stderr = _Dispensable(sys.stderr)
    if sys.stdout and sys.stdout.isatty():  # a file or a pipe that loses results is a failure
        sys.stdout = _Dispensable(sys.stdout)
    exit_follows.set()
    # Going through all that torch and Ray hold, again and again, is a tenth of a short command.
    gc.set_threshold(50_000, 20, 100)
    try:
        main()
    except SystemExit as stop:
        if not isinstance(stop.code, int):
            raise
        status = stop.code
        try:
            print(end="", flush=True)
        except OSError as error:
            say(f"Error: {in_words(error)}")
            status = status or FAILED
        if os.name == "posix":
            _fix_exit_status(status)
        sys.exit(status)


def _fix_exit_status(status: int) -> None:
    """From here on the process ends with `status`, whatever crashes.

    Python still winds down as usual, closing files and running `atexit`'s functions. But C's `exit`
    then goes no further than a flush: it would destroy the static objects of Ray, torch and ONNX
    Runtime while their threads use them. A crash before that calls `exit`, and so ends alike.
    """
    libc = ctypes.CDLL(None)
    for function, argument in ((libc._exit, status), (libc.fflush, None)):  # called last to first
        libc["__cxa_atexit"](function, ctypes.c_void_p(argument), None)
    faulthandler.disable()  # or it would put the default handlers back as Python ends
    for name in _CRASHES:
        libc.signal(int(getattr(signal, name)), libc.exit)


class _Dispensable:
    """A stream whose reader may go away, as a terminal does, without the work being lost."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with suppress(OSError):
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
