"""Where a command's work is done. It is this machine, unless the command has named a cluster."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

from rllib_aprl import machine
from rllib_aprl.errors import counted

_logger = logging.getLogger(__name__)

Result = TypeVar("Result")
# Told how much of one job is done, and how much there is.
Tick = Callable[[int, int], None]


@dataclass(frozen=True)
class Job(Generic[Result]):
    """Work that could be done on another machine, so `work` carries its game and its players.

    It is given a folder to write in, whose files then appear in `folder`.
    """

    work: Callable[[Path, Tick], Result]
    folder: Path
    number: int = 0  # for the caller to know it by


# Told of a job that is under way, and then as a `Tick`.
OnTick = Callable[[Job[Result], int, int], None]


class Executor:
    """This machine: one job after another, each on all cores."""

    is_cluster = False
    name = "this machine"

    def __init__(self, dashboard: bool = False) -> None:
        self.dashboard = dashboard  # whether to show Ray's, for work that starts Ray
        self._announced = False

    def announce(self, cores: int) -> None:
        """Says once where training runs, since someone who has a cluster may expect it there."""
        if not self._announced:
            self._announced = True
            _logger.info("Running on this machine alone, on %s.", counted(cores, "core"))

    def nodes(self) -> tuple[int, ...]:
        """The cores of each, counting those that could be added."""
        return (machine.available_cores(),)

    def run(
        self, jobs: Iterable[Job[Result]], on_tick: OnTick[Result]
    ) -> Iterator[tuple[Job[Result], Result]]:
        """Yields each job as it ends. `jobs` is read no further ahead than need be."""
        for job in jobs:
            yield job, job.work(job.folder, partial(on_tick, job))


# Ray's own connection belongs to the whole process, so this is not passed from call to call either.
_current: ContextVar[Executor | None] = ContextVar("executor", default=None)


def current() -> Executor:
    return _current.get() or Executor()


@contextmanager
def using(executor: Executor) -> Iterator[None]:
    token = _current.set(executor)
    try:
        yield
    finally:
        _current.reset(token)
