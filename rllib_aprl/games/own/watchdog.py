"""Runs beside a process that calls a user's code, and speaks for it if a call never returns.

It is a process of its own, because native code that hangs may hold the interpreter's lock, and
because a timer inside would count the time for which the process was suspended. It is started by
its path, so it imports nothing of this package.
"""

import mmap
import os
import re
import select
import signal
import sys
import sysconfig
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import dropwhile, takewhile
from pathlib import Path

LIMIT_VARIABLE = "RLLIB_APRL_CALL_LIMIT"
# With which its lines start, so that they can be picked out of a worker's output.
WARNING, ERROR = "rllib_aprl: Warning: ", "rllib_aprl: Error: "

# The memory that both share: these unsigned numbers, and then what is being called, as text.
CALL, THREAD, LIMIT_MS, OVERDUE = range(4)  # CALL is 0 between calls; OVERDUE names one
TEXT, SIZE = 32, 512

_TICK = 0.25
_WARN_AFTER = 20.0
_GRACE = 3.0  # for an interrupted call to raise its own error
_PACKAGE = f"{Path(__file__).parents[2]}{os.sep}"
_STACK = re.compile(r"hread 0x([0-9a-f]+).*\n((?:  .*\n)*)")
_FRAME = re.compile(r'File "(.*)", line (\d+)')


def place(frames: Iterable[tuple[str, object]]) -> str:
    """From files and lines, innermost first: the user's own if there is one, or a library's."""
    outside = dropwhile(lambda frame: frame[0].startswith(_PACKAGE), frames)
    called = takewhile(lambda frame: not frame[0].startswith(_PACKAGE), outside)
    libraries = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))
    in_files = (frame for frame in called if not frame[0].startswith("<"))
    best = min(in_files, key=lambda frame: frame[0].startswith(libraries), default=None)
    return " at {}, line {}".format(*best) if best else ""


def hung(where: str, limit: float) -> str:
    """Words that go on from the name of the game or player."""
    return (
        f"hung{where}: one call took over {limit:g} s. If it is only slow, set {LIMIT_VARIABLE} to "
        "more seconds"
    )


class Watchdog:
    """Its standard input closes when the process ends. A line of output asks for its stacks."""

    def __init__(self, shared: int, stacks: int, process: int) -> None:
        self._memory = mmap.mmap(shared, SIZE)
        self._numbers = memoryview(self._memory).cast("Q")
        self._stacks = stacks  # the file that faulthandler writes to
        self._read = 0
        self._process = process

    def run(self) -> None:
        """Time is counted in its own ticks, which stand still while the machine sleeps."""
        call, waited, warned = 0, 0.0, False
        while self._tick():
            if self._numbers[CALL] != call:
                call, waited = self._numbers[CALL], 0.0
            elif call and not self._suspended():
                waited, limit = waited + _TICK, self._numbers[LIMIT_MS] / 1000
                if waited >= limit + _GRACE and self._numbers[OVERDUE] == call:
                    self._say(ERROR, hung(self._place(self._new_stacks()), limit))
                    os.kill(self._process, signal.SIGKILL)
                    return
                if waited >= limit and self._numbers[OVERDUE] != call:
                    self._new_stacks()
                    self._numbers[OVERDUE] = call
                    os.kill(self._process, signal.SIGVTALRM)  # programs have no other use for it
                elif _WARN_AFTER <= waited < limit and not warned:
                    self._warn(limit)
                    warned = True
        self._report_ending()

    def _tick(self) -> bool:
        """A child that the process has forked may keep the pipe open."""
        return not select.select([0], [], [], _TICK)[0] and os.getppid() == self._process

    def _suspended(self) -> bool:
        import psutil  # only a long call pays for this

        with suppress(psutil.Error):
            stopped = psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP
            return psutil.Process(self._process).status() in stopped
        return True

    def _warn(self, limit: float) -> None:
        """No signal is sent, since that could break off a sound call to the system."""
        with suppress(BrokenPipeError):
            os.write(1, b"\n")
        time.sleep(_TICK)
        self._say(
            WARNING,
            f"has spent {_WARN_AFTER:g} s in one call{self._place(self._new_stacks())}. The limit "
            f"is {limit:g} s, which {LIMIT_VARIABLE} sets",
        )

    def _report_ending(self) -> None:
        stacks = self._new_stacks()
        fatal = re.search("Fatal Python error: (.*)", stacks)
        if not self._numbers[CALL]:
            sys.stderr.write(stacks[fatal.start() :] if fatal else "")
        elif fatal:
            where = self._place(stacks[fatal.start() :])
            self._say(ERROR, f"crashed its process{where}: {fatal[1]}")
        else:
            self._say(ERROR, "was being called when the process ended")

    def _new_stacks(self) -> str:
        text = os.pread(self._stacks, os.fstat(self._stacks).st_size - self._read, self._read)
        self._read += len(text)
        return text.decode(errors="replace")

    def _place(self, stacks: str) -> str:
        by_thread = {int(thread, 16): frames for thread, frames in _STACK.findall(stacks)}
        return place(_FRAME.findall(by_thread.get(self._numbers[THREAD], "")))

    def _say(self, start: str, words: str) -> None:
        who = self._memory[TEXT:].rstrip(b"\0").decode(errors="replace")
        os.write(2, f"{start}{who} {words}.\n".encode(errors="replace"))


if __name__ == "__main__":
    Watchdog(*map(int, sys.argv[1:])).run()
