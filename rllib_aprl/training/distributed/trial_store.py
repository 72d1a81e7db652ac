"""Keeps the folders of trials on the driver's machine, while they train on any other."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from rllib_aprl.errors import RunError
from rllib_aprl.runs import RunFolder
from rllib_aprl.runs.parcel import Parcel, pack_all
from rllib_aprl.runs.work_folder import Status


@dataclass
class _Lease:
    """One attempt at a trial."""

    holder: str
    lock: ExitStack = field(default_factory=ExitStack)
    complaint: str | None = None


class TrialStore:
    """It runs as an actor. Tune's own checkpoints would need a disk that every node shares."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._attacks: dict[str, bytes] = {}  # pickled, so that this process need not load torch
        self._leases: dict[str, _Lease] = {}
        self._halts: dict[str, Status] = {}

    def stock(self, name: str, attack: bytes) -> None:
        self._attacks[name] = attack

    def lend(self, name: str, holder: str) -> tuple[bytes, Parcel] | None:
        """A trial's attack and its folder, unless it has been halted."""
        self.release(name)
        if name in self._halts:
            return None
        lease = _Lease(holder)
        lease.lock.enter_context(RunFolder(self._folder / name).locked())
        self._leases[name] = lease
        return self._attacks[name], pack_all(self._folder / name)

    def deliver(self, name: str, holder: str, parcel: Parcel) -> Status | None:
        """Answers with the status in which the trial is to end now, if it is."""
        if name not in self._leases or self._leases[name].holder != holder:
            raise RunError(f"{name} has been started again elsewhere.")
        parcel.unpack(self._folder / name)
        return self._halts.get(name)

    def complain(self, name: str, holder: str, complaint: str) -> None:
        """Tune tells its callbacks that a trial failed before it has stored why."""
        if name in self._leases and self._leases[name].holder == holder:
            self._leases[name].complaint = complaint

    def release(self, name: str) -> str | None:
        """Returns why the attempt failed, if it lived to say."""
        if (lease := self._leases.pop(name, None)) is None:
            return None
        lease.lock.close()
        return lease.complaint

    def halt(self, names: list[str], status: Status) -> None:
        for name in names:
            self._halts.setdefault(name, status)

    def is_idle(self) -> bool:
        return not self._leases
