"""Keeps the folders of trials on the driver's machine, while they train on any other."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rllib_aprl.errors import RunError
from rllib_aprl.runs import RunFolder
from rllib_aprl.runs.copying import FolderStore
from rllib_aprl.runs.job_folder import Status


@dataclass
class _Lease:
    """One attempt at a trial, which is its folder's only writer."""

    holder: str
    lock: ExitStack = field(default_factory=ExitStack)
    failure: str | None = None


class TrialStore:
    """It runs as an actor. Tune's own checkpoints would need a disk that every node shares."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._attacks: dict[str, bytes] = {}  # pickled, so that this process need not load torch
        self._leases: dict[str, _Lease] = {}
        self._halts: dict[str, Status] = {}

    def add(self, name: str, attack: bytes) -> None:
        self._attacks[name] = attack

    def lease(self, name: str, holder: str) -> bytes | None:
        """Gives the trial's attack, unless it has been halted."""
        self.release(name)
        if name in self._halts:
            return None
        lease = _Lease(holder)
        lease.lock.enter_context(RunFolder(self._folder / name).locked())
        self._leases[name] = lease
        return self._attacks[name]

    def call(self, name: str, holder: str, method: str, *arguments: Any) -> Any:
        """A method of the `Store` that the trial's folder is."""
        if name not in self._leases or self._leases[name].holder != holder:
            raise RunError(f"{name} has been started again elsewhere.")
        return getattr(FolderStore(self._folder / name), method)(*arguments)

    def halted(self, name: str) -> Status | None:
        """The status in which the trial is to end now, if it is."""
        return self._halts.get(name)

    def report_failure(self, name: str, holder: str, failure: str) -> None:
        """Tune tells its callbacks that a trial failed before it has stored why."""
        if name in self._leases and self._leases[name].holder == holder:
            self._leases[name].failure = failure

    def release(self, name: str) -> str | None:
        """Returns why the attempt failed, if it lived to say."""
        if (lease := self._leases.pop(name, None)) is None:
            return None
        lease.lock.close()
        return lease.failure

    def halt(self, names: list[str], status: Status) -> None:
        for name in names:
            self._halts.setdefault(name, status)

    def is_idle(self) -> bool:
        return not self._leases
