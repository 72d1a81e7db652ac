"""A run's folder: what lies where, and its status record."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import filelock

from rllib_aprl import files, machine
from rllib_aprl.config import TrainConfig, dump_config, load_config
from rllib_aprl.errors import InputError
from rllib_aprl.runs.checkpoints import CheckpointStore
from rllib_aprl.runs.results import Results
from rllib_aprl.runs.step_log import StepLog

FORMAT_VERSION = 1
DEFAULT_PARENT = Path("runs")
POLICY_FOLDER = "policy"

_RECORD_FILE = "run.json"
_LOCK_FILE = ".lock"

Status = Literal["running", "finished", "interrupted", "failed"]


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config_file = path / "config.yaml"
        self.policy = path / POLICY_FOLDER
        self.scores = Results(path).scores
        self.tensorboard = path / "tensorboard"
        self.ray_log = path / "ray.log"
        self.metrics = StepLog(path / "metrics.csv")
        self.episodes = StepLog(path / "episodes.csv")
        self.checkpoints = CheckpointStore(path / "checkpoints")

    @classmethod
    def claim(cls, path: Path | None, name: str) -> "RunFolder":
        """An empty folder for a new run: `path`, or else a new one under `runs/`."""
        try:
            if path is None:
                return cls(_new_folder(DEFAULT_PARENT / f"{name}-{datetime.now():%Y%m%d-%H%M%S}"))
            path.mkdir(parents=True, exist_ok=True)
            cls(path).check_unused()
        except OSError as error:
            raise InputError(
                f"Cannot make the folder {path or DEFAULT_PARENT}: {error.strerror}. "
                "Choose another with --out."
            ) from error
        return cls(path)

    @classmethod
    def to_resume(cls, path: Path) -> "RunFolder":
        if not is_run(path):
            raise InputError(
                f"{path} holds no run to resume. Check the path, or start one without --resume."
            )
        return cls(path)

    def check_unused(self) -> None:
        if is_run(self.path):
            raise InputError(
                f"{self.path} already holds a run. Add --resume to continue it, or choose "
                "another --out."
            )
        if any(entry.name != _LOCK_FILE for entry in self.path.iterdir()):
            raise InputError(f"{self.path} is not empty. Choose another --out.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps a second process from training here. The lock dies with its holder."""
        lock = filelock.FileLock(self.path / _LOCK_FILE, blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout as error:
            raise InputError(f"Another process is training in {self.path}.") from error
        try:
            yield
        finally:
            lock.release()

    def config(self, overrides: Sequence[str] = ()) -> TrainConfig:
        self.record()  # refuses a newer format before its keys can look misspelt
        return load_config(self.config_file, overrides)

    def record(self) -> dict[str, Any]:
        return files.read_versioned_json(self.path / _RECORD_FILE, FORMAT_VERSION)

    def begin(self, config: TrainConfig, victim_fingerprint: str | None) -> None:
        """Record that training starts, or starts again."""
        earlier = self.record() if is_run(self.path) else {}
        files.write_bytes(self.config_file, dump_config(config).encode())
        record = {
            "format_version": FORMAT_VERSION,
            "status": "running",
            "started": earlier.get("started", _now()),
            "ended": None,
            "victim_fingerprint": victim_fingerprint,
            "commit": machine.source_commit(),
            "versions": machine.versions(),
        }
        files.write_json(self.path / _RECORD_FILE, record)

    def end(self, status: Status) -> None:
        files.write_json(
            self.path / _RECORD_FILE, self.record() | {"status": status, "ended": _now()}
        )

    def status(self) -> Status:
        """A killed run could not update its record, but its lock is free."""
        status: Status = self.record().get("status", "failed")
        if status != "running":
            return status
        try:
            with self.locked():
                return "interrupted"
        except (InputError, OSError):
            return status

    def player(self, role: str) -> Path:
        """Where the run keeps its copy of a frozen player."""
        return self.path / "players" / role

    def copy_of(self, role: str) -> str | None:
        return str(self.player(role).resolve()) if self.player(role).is_dir() else None

    def victim_source(self) -> str:
        """The run's own copy of its victim, if it has one, or else the victim's name."""
        return self.copy_of("victim") or str(self.config().victim)

    def check_victim(self, fingerprint: str | None) -> None:
        if fingerprint != self.record().get("victim_fingerprint"):
            raise InputError(
                f"The victim '{self.config().victim}' is no longer the one that {self.path} "
                "trained against. Put the original back, or start a new run."
            )

    def newest_policy(self) -> Path:
        if self.policy.is_dir():
            return self.policy
        # A crash can come between a checkpoint and the export that follows it.
        if (checkpoint := self.checkpoints.newest_sound()) is not None:
            return checkpoint.path / POLICY_FOLDER
        raise InputError(f"{self.path} has no policy or checkpoint yet. Let it train for longer.")


def is_run(path: Path) -> bool:
    return (path / _RECORD_FILE).is_file()


def enclosing_run(path: Path) -> RunFolder | None:
    """The run that `path` is, or lies in."""
    path = path.resolve()
    return next((RunFolder(folder) for folder in (path, *path.parents) if is_run(folder)), None)


def runs_below(parent: Path, depth: int = 1) -> list[RunFolder]:
    """Oldest first, by when each was last started or ended."""
    found = (path for n in range(1, depth + 1) for path in parent.glob("*/" * n + _RECORD_FILE))
    records = sorted(found, key=lambda path: path.stat().st_mtime)
    return [RunFolder(record.parent) for record in records]


def _new_folder(wanted: Path) -> Path:
    wanted.parent.mkdir(parents=True, exist_ok=True)
    path, numbers = wanted, itertools.count(2)
    while True:
        try:
            path.mkdir()
        except FileExistsError:
            path = wanted.with_name(f"{wanted.name}-{next(numbers)}")
        else:
            return path


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
