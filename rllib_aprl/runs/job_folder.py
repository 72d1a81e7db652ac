"""A folder that one long job owns, and that job's life: it claims the folder or resumes in it,
locks it, is refused if anything has changed that it began with, and records how it ends."""

import itertools
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, Self

import filelock

from rllib_aprl import files, machine
from rllib_aprl.config import dump_config, load_config
from rllib_aprl.config.changes import changes, continued, differences
from rllib_aprl.config.loading import stored_settings, validate
from rllib_aprl.config.values import AnySection
from rllib_aprl.errors import InputError
from rllib_aprl.runs.results import Results

DEFAULT_PARENT = Path("runs")

CONFIG_FILE = "config.yaml"
LOCK_FILE = ".lock"
# One for each kind of job. Whichever a folder holds says what it is, and how far it has got.
RECORDS = ("run.json", "adr.json", "defence.json", "sweep.json", "audit.json", "plan.json")

Status = Literal["pending", "running", "finished", "stopped", "interrupted", "failed"]


class Halt(BaseException):
    """Raised between two iterations of a job, to have it save its work and end."""

    def __init__(self, status: Status) -> None:
        self.status = status


class JobFolder(Generic[AnySection]):
    kind: ClassVar[str]  # names the job in messages, and its record file
    format_version: ClassVar[int] = 1
    schema: type[AnySection]
    adjustable: ClassVar[tuple[str, ...]]  # the keys that alter nothing that has been done
    preliminaries: ClassVar[tuple[str, ...]] = (CONFIG_FILE,)  # what is written before the record

    def __init__(self, path: Path) -> None:
        self.path = path
        self.config_file = path / CONFIG_FILE
        self.record_file = path / f"{self.kind}.json"
        self.results = Results(path)

    @classmethod
    @contextmanager
    def opened(
        cls, path: Path | None, name: str, resume: bool, facts: Mapping[str, Any]
    ) -> Iterator[Self]:
        """The locked folder of a job whose input has been checked. Go on with `working`.

        `facts` are for the record. A resumed job must have the fingerprints that it began with.
        """
        folder = cls.to_resume(path) if resume and path else cls.claim(path, name)
        with folder.locked():
            if resume:
                folder._check_players(facts)
            else:
                folder.check_unused()  # another process may have got in before the lock was taken
            yield folder

    @classmethod
    def claim(cls, path: Path | None, name: str) -> Self:
        """An empty folder for a new job: `path`, or else a new one under `runs/`."""
        try:
            if path is None:
                return cls(_new_folder(DEFAULT_PARENT / f"{name}-{datetime.now():%Y%m%d-%H%M%S}"))
            path.mkdir(parents=True, exist_ok=True)
            if (path / LOCK_FILE).is_file() and not cls(path).begun:  # only a job leaves that
                with cls(path).locked():
                    cls(path).clear_false_start()
            cls(path).check_unused()
        except OSError as error:
            raise InputError(
                f"Cannot make the folder {path or DEFAULT_PARENT}: {error.strerror}. "
                "Choose another with --out."
            ) from error
        return cls(path)

    @classmethod
    def to_resume(cls, path: Path) -> Self:
        if not cls(path).begun:
            raise InputError(
                f"{path} holds no {cls.kind} to resume. Check the path and the command (each "
                "resumes only what it started), or start one without --resume."
            )
        return cls(path)

    @classmethod
    def latest(cls, settings: Mapping[str, Any]) -> Self:
        """Of the jobs under `runs/` that have these settings."""
        for folder in reversed(cls.below(DEFAULT_PARENT)):
            with suppress(InputError):  # another job's damage is no reason to stop
                if not changes(folder.recorded_config(), settings):
                    return folder
        raise InputError(
            f"No {cls.kind} under {DEFAULT_PARENT}/ has this config. Name one with --out."
        )

    @classmethod
    def identity(cls, config: AnySection) -> dict[str, Any]:
        """The settings by which `latest` finds the job that `config` stands for."""
        return config.model_dump(exclude=set(cls.adjustable))

    @classmethod
    def below(cls, parent: Path, depth: int = 1) -> list[Self]:
        """Oldest first, by when each was last started or ended."""
        patterns = ("*/" * levels + f"{cls.kind}.json" for levels in range(1, depth + 1))
        found = (path for pattern in patterns for path in parent.glob(pattern))
        return [cls(path.parent) for path in sorted(found, key=lambda path: path.stat().st_mtime)]

    @property
    def begun(self) -> bool:
        return self.record_file.is_file()

    def config(self) -> AnySection:
        """As `config.yaml` has it, in which an edit may change only what an override may."""
        recorded = self.recorded_config()
        edited = load_config(self.config_file, (), self.schema)
        if forbidden := differences(recorded, edited, but=self.adjustable):
            raise InputError(
                f"{self.config_file} has been edited, but the {self.kind} has begun, so it cannot "
                f"change {', '.join(forbidden)}. Undo that. To use the new settings, start anew "
                "with a copy of the file."
            )
        return edited

    def recorded_config(self) -> AnySection:
        """What the job was last started with."""
        record = self.record()  # refuses a newer format before its keys can look misspelt
        if "config" not in record:  # the first release kept only the file
            return load_config(self.config_file, (), self.schema)
        return validate(self.schema, record["config"], str(self.record_file))

    def continued_config(self, wanted: AnySection) -> AnySection:
        """Its own, changed only where `wanted` says something."""
        return continued(self.config(), wanted, self.adjustable, self.path)

    def _check_players(self, facts: Mapping[str, Any]) -> None:
        recorded = _fingerprints(self.record())
        for name, fingerprint in _fingerprints(facts).items():
            if fingerprint != recorded.get(name):
                raise InputError(
                    f"{name} is no longer the policy that {self.path} began with. Put the "
                    "original back, or start anew."
                )

    def clear_false_start(self) -> None:
        """Removes what a job had written if it was killed before its record."""
        if (
            not self.begun
            and self.path.is_dir()
            and all(map(self._is_preliminary, self._entries()))
        ):
            for entry in self._entries():
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()

    def _entries(self) -> list[Path]:
        return [entry for entry in self.path.iterdir() if entry.name != LOCK_FILE]

    def _is_preliminary(self, entry: Path) -> bool:
        return entry.name in self.preliminaries or entry.name.endswith(files.ASIDE_SUFFIX)

    def check_unused(self) -> None:
        if self.begun:
            article = "an" if self.kind[0] in "aeiou" else "a"
            raise InputError(
                f"{self.path} already holds {article} {self.kind}. Add --resume to continue it, or "
                "choose another --out."
            )
        if self._entries():
            raise InputError(f"{self.path} is not empty. Choose another --out.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps a second process from training here. The lock dies with its holder."""
        lock = filelock.FileLock(self.path / LOCK_FILE, blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout as error:
            raise InputError(f"Another process is training in {self.path}.") from error
        try:
            yield
        finally:
            lock.release()

    def declare(
        self, status: Status, config: AnySection, facts: Mapping[str, Any]
    ) -> dict[str, Any]:
        started = self.record().get("started") if self.begun else None
        files.write_bytes(self.config_file, dump_config(config).encode())
        record = {
            "format_version": self.format_version,
            "status": status,
            "started": started or (_now() if status == "running" else None),
            "ended": None,
            **facts,
            "commit": machine.source_commit(),
            "versions": machine.versions(),
            "config": stored_settings(config),
        }
        files.write_json(self.record_file, record)
        return record

    @contextmanager
    def working(self, config: AnySection, facts: Mapping[str, Any]) -> Iterator[None]:
        """Records that the job starts, or starts again, and how it ends."""
        record = self.declare("running", config, facts)
        status: Status = "failed"
        try:
            yield
            status = "finished"
        except KeyboardInterrupt:
            status = "interrupted"
            raise
        except Halt as halt:
            status = halt.status
            raise
        finally:
            files.write_json(self.record_file, record | {"status": status, "ended": _now()})

    def record(self) -> dict[str, Any]:
        return files.read_versioned_json(self.record_file, self.format_version)

    def status(self) -> Status:
        """A killed job could not update its record, but its lock is free."""
        status: Status = self.record().get("status", "failed")
        if status != "running":
            return status
        try:
            with self.locked():
                return "interrupted"
        except (InputError, OSError):
            return status


def _fingerprints(facts: Mapping[str, Any]) -> dict[str, Any]:
    """An audit records them by the player's name, and other jobs by the key that names it."""
    by_key = {
        key.removesuffix("_fingerprint"): value
        for key, value in facts.items()
        if key.endswith("_fingerprint")
    }
    return by_key | facts.get("fingerprints", {})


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
