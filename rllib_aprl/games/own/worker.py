"""A process that plays some of a batch's games. It ends with its pipe."""

import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle

from rllib_aprl.errors import AprlError

_SECONDS_TO_CLOSE = 5  # its environments


class GameProcess:
    """It makes a batch by calling `make`, and then answers calls of that batch's `answer`."""

    def __init__(self, make: Any) -> None:
        self._recipe: bytes | None = cloudpickle.dumps(make)
        imports = os.pathsep.join(map(os.path.abspath, sys.path))  # ours, and no others
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-c",
                    f"import {__name__} as w; w.serve({theirs.fileno()}, {os.getpid()})",
                ],
                env=os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": imports},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the command, which then ends its batch
            )
        self._pipe = Connection(ours.detach())
        self._ready = False

    def is_ready(self) -> bool:
        """It never waits. Like `receive`, it raises what went wrong."""
        if not self._ready and self._pipe.poll():
            self.receive()
            if self._recipe is None:
                self._ready = True
            else:  # only now, as the pipe might not hold it all
                self._pipe.send_bytes(self._recipe)
                self._recipe = None
        return self._ready

    def send(self, *call: Any) -> None:
        with suppress(OSError):  # `receive` will say so
            self._pipe.send_bytes(pickle.dumps(call, pickle.HIGHEST_PROTOCOL))

    def receive(self) -> Any:
        """Raises the batch's own error, or `EOFError` if the process has ended."""
        try:
            answer = self._pipe.recv()
        except OSError as error:
            raise EOFError from error
        if isinstance(answer, AprlError):
            raise answer
        return answer

    def ending(self) -> str:
        """How it ended, once its pipe has."""
        self.close()
        status = self._process.returncode
        return f"with status {status}" if status >= 0 else f"by signal {-status}"

    def close(self) -> None:
        self._pipe.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_SECONDS_TO_CLOSE * self._ready)
        if self._process.poll() is None:  # with whatever its imports have started
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()


def serve(descriptor: int, parent: int) -> None:
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    with suppress(EOFError, ConnectionError):
        _answer(Connection(descriptor))


def _end_with(parent: int) -> None:
    """A game that hangs would not notice that the pipe has closed."""
    while os.getppid() == parent:
        time.sleep(1)
    time.sleep(_SECONDS_TO_CLOSE)
    os._exit(1)


def _answer(pipe: Connection) -> None:
    pipe.send(None)
    try:
        batch = pickle.loads(pipe.recv_bytes())()
    except Exception:  # the game is then played where it could be made
        return
    pipe.send(None)
    while True:
        call = pipe.recv()
        try:
            answer = batch.answer(*call)
        except AprlError as error:
            answer = error
        pipe.send_bytes(pickle.dumps(answer, pickle.HIGHEST_PROTOCOL))
