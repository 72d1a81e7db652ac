"""Keeps Ray's own messages off the terminal."""

import logging
import os
import queue
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from rllib_aprl.games.own import watchdog
from rllib_aprl.training.distributed.ray_patches import notices_sent_to

_STANDARD_ERROR = 2
_SECONDS_FOR_LOGS = 2  # they come by a slower way than the news of a loss

_logger = logging.getLogger(__name__)
_last_words: queue.SimpleQueue[str] = queue.SimpleQueue()


@contextmanager
def logging_to(path: Path) -> Iterator[None]:
    """Sends Ray's logging, and Python's warnings, to a file instead of the terminal."""
    handler = logging.FileHandler(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    with ExitStack() as stack:
        stack.callback(handler.close)
        for name in ("ray", "ray.rllib", "ray.tune", "py.warnings", "mujoco"):
            logger = logging.getLogger(name)
            for setting, value in (("handlers", [handler]), ("propagate", False)):
                stack.callback(setattr, logger, setting, getattr(logger, setting))
                setattr(logger, setting, value)
        stack.enter_context(notices_logged())
        stack.enter_context(warnings.catch_warnings())
        logging.captureWarnings(True)
        stack.callback(logging.captureWarnings, False)
        yield


@contextmanager
def notices_logged() -> Iterator[None]:
    """Ray prints news of its cluster, such as a lost node, amid the results on standard output.

    Of what its workers print, only a watchdog's words on a user's code are kept.
    """

    def log(notice: dict[str, Any], ignore_prefix: bool) -> None:
        if "job" not in notice:
            logging.getLogger("ray").warning("%s", "\n".join(notice["lines"]))
            return
        for line in notice["lines"]:
            for start in filter(line.__contains__, (watchdog.WARNING, watchdog.ERROR)):
                _logger.warning("%s", words := line.partition(start)[2])
                if start == watchdog.ERROR:
                    _last_words.put(words)

    with notices_sent_to(log):
        yield


def last_words() -> str | None:
    """Why a worker that was just lost has ended, if that was in a user's code."""
    try:
        return _last_words.get(timeout=_SECONDS_FOR_LOGS)
    except queue.Empty:
        return None


@contextmanager
def standard_error_to(path: Path) -> Iterator[None]:
    """Catches what Ray's C++ core writes, which no Python setting reaches."""
    sys.stderr.flush()
    terminal = os.dup(_STANDARD_ERROR)
    try:
        with path.open("ab") as log:
            os.dup2(log.fileno(), _STANDARD_ERROR)
        yield
    finally:
        sys.stderr.flush()
        os.dup2(terminal, _STANDARD_ERROR)
        os.close(terminal)
