"""Hands simulators' reports from the server's thread to the one that plays them."""

import queue
import threading
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field

from rllib_aprl.arrays import Bools, Floats, Ints
from rllib_aprl.serving.messages import RequestError


@dataclass(frozen=True, eq=False)
class StepReport:
    """One request: what the last actions did, with a row for each of a simulator's games."""

    episodes: Ints
    observations: Floats
    rewards: Floats
    terminated: Bools
    truncated: Bools
    won: Bools
    # The next episodes and actions, or else a `RequestError`.
    answer: "Future[tuple[Ints, Floats]]" = field(default_factory=Future)


class Lobby:
    def __init__(self, address: str) -> None:
        self.address = address
        # Of every batch so far, so that one left behind by training is not taken for a mistake.
        self.open_episodes: set[int] = set()
        self._arrived: queue.SimpleQueue[StepReport] = queue.SimpleQueue()
        self._taken: list[StepReport] = []
        self._farewell: tuple[int, str, str] | None = None
        self._closing = threading.Lock()

    def submit(self, report: StepReport) -> None:
        # From here on it cannot be cancelled, so it can be answered even if nobody waits.
        report.answer.set_running_or_notify_cancel()
        with self._closing:
            if self._farewell is not None:
                raise RequestError(*self._farewell)
            self._arrived.put(report)

    def take(self, seconds: float) -> list[StepReport]:
        """All that have arrived, after waiting that long at most for the first."""
        self._taken = []
        with suppress(queue.Empty):
            self._taken.append(self._arrived.get(timeout=seconds))
            while True:
                self._taken.append(self._arrived.get_nowait())
        return self._taken

    def unanswered(self) -> list[StepReport]:
        """Of those that were taken last."""
        return [report for report in self._taken if not report.answer.done()]

    def close(self, status: int, code: str, detail: str) -> None:
        """Refuse whoever is waiting, and whoever comes."""
        with self._closing:
            self._farewell = status, code, detail
        for report in self.unanswered() + self.take(0):
            report.answer.set_exception(RequestError(status, code, detail))
