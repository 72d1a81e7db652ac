"""Work on a cluster starts on the nodes that are there, and waits for others only so long."""

import logging
import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray

from rllib_aprl.errors import RunError
from rllib_aprl.progress import stop_asked
from rllib_aprl.training.distributed.ray_logging import standard_error_to
from rllib_aprl.training.distributed.ray_patches import add_absent_runners

SECONDS_FOR_A_NODE = 1800  # EC2 takes a minute to give one, and its set-up several more

_SECONDS_FOR_RUNNERS = 60  # to start on cores that are there
_SECONDS_BETWEEN_PROBES = 5  # each holds training up for as long as its time-out
_SECONDS_BETWEEN_REMINDERS = 600
_REFUSAL = re.compile(r"Failed to launch \d+ nodes of type (\S+): (.*)")

_logger = logging.getLogger(__name__)


def present_nodes() -> list[int]:
    """The cores of each."""
    return [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]


class ArrivingRunners:
    """RLlib would wait for all of its runners. These count as lost until they have a core.

    Meanwhile they are the demand that the autoscaler sees, and that ends with this process.
    """

    def __init__(self, group: Any, count: int) -> None:
        self._group, self._count = group, count
        self._next_probe = 0.0
        self._told: int | None = None

    def admit(self, restore: Callable[[], list[int]]) -> list[int]:
        """Those that have come since the last time. `restore` is RLlib's, for lost runners."""
        if time.monotonic() < self._next_probe:
            return []
        arrived = restore() if self._group.num_remote_env_runners() else self._start(restore)
        self._next_probe = time.monotonic() + _SECONDS_BETWEEN_PROBES
        if (working := len(self._group.healthy_worker_ids())) != self._told:
            self._told = working
            rest = " The rest join as they get one." * (working < self._count)
            alone = " Until one does, this process samples." * (not working)
            _logger.info("Runners: %d of %d have a core.%s", working, self._count, rest + alone)
        return arrived

    def stop(self) -> None:
        """RLlib's own would wait for an answer from those that have never had a core."""
        self._group.foreach_env_runner(lambda runner: runner.stop(), local_env_runner=False)
        self._group.reset([])

    def _start(self, restore: Callable[[], list[int]]) -> list[int]:
        # Ray warns that their config might be lost, but the group holds on to it.
        with standard_error_to(Path(os.devnull)):
            add_absent_runners(self._group, self._count)
        expected, deadline = sum(present_nodes()), time.monotonic() + _SECONDS_FOR_RUNNERS
        arrived: list[int] = []
        while len(arrived) < min(expected, self._count) and time.monotonic() < deadline:
            if stop_asked.wait(0.3):
                break
            arrived += restore()
        return arrived


class NodeDeadline:
    """For work that cannot go on until the autoscaler brings a node."""

    def __init__(self) -> None:
        self._end: float | None = None

    def check(self, requests: Iterable[tuple[int, int]]) -> None:
        """Each request is for so many cores on one node, and so many more anywhere."""
        nodes = present_nodes()
        if any(one <= max(nodes) and one + more <= sum(nodes) for one, more in requests):
            self._end = None
        elif self._end is None:
            self._end = time.monotonic() + SECONDS_FOR_A_NODE
            _logger.warning(
                "The present nodes cannot hold this work. Waiting up to %d minutes for more.",
                SECONDS_FOR_A_NODE // 60,
            )
        elif time.monotonic() > self._end:
            raise RunError(
                f"No node came in {SECONDS_FOR_A_NODE // 60} minutes. `ray status` shows what the "
                "autoscaler is doing. The head runs on until `ray down`."
            )


@contextmanager
def refusals_told(log: Path) -> Iterator[None]:
    """Only the autoscaler's `log`, on the head, says why it was refused a node."""
    over = threading.Event()
    if log.is_file():
        arguments = log, log.stat().st_size, over
        threading.Thread(target=_tell_refusals, args=arguments, daemon=True).start()
    try:
        yield
    finally:
        over.set()


def _tell_refusals(log: Path, position: int, over: threading.Event) -> None:
    quiet_until: dict[str, float] = {}
    while not over.wait(1):
        try:
            with log.open("rb") as file:  # anew, since Ray rotates it
                file.seek(position := position if position <= log.stat().st_size else 0)
                lines = file.read().rpartition(b"\n")[0]
        except OSError:
            continue
        position += len(lines)
        for kind, reason in _REFUSAL.findall(lines.decode(errors="replace")):
            if time.monotonic() >= quiet_until.get(kind, 0):
                quiet_until[kind] = time.monotonic() + _SECONDS_BETWEEN_REMINDERS
                _logger.warning(
                    "The autoscaler was refused a node of type %s, and keeps trying: %s",
                    kind,
                    reason,
                )
