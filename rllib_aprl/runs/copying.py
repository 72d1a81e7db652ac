"""The one way in which a folder is copied: between nodes of a cluster, and to or from S3.

A folder has one writer at a time, which pulls it at the start and then pushes what changes. Files
go in an order in which copying can be cut short at any point.
"""

import itertools
import shutil
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Protocol, TypeVar

from rllib_aprl import files
from rllib_aprl.runs.job_folder import LOCK_FILE, RECORDS

CHECKPOINTS = "checkpoints"
THREADS = 8

# Each says that the files around it are whole, or how far their job has got.
_LAST = ("manifest.json", *RECORDS)
_GROWING = ("metrics.csv", "episodes.csv", "ray.log", "events.out.tfevents.")

Tag = Hashable  # changes whenever its file does, and says nothing about what is in it
Outcome = TypeVar("Outcome")


class Store(Protocol):
    """Files, by their names within a folder. The name of a lone file is empty."""

    appends: bool  # whether `write` takes an offset

    def tags(self) -> Mapping[str, Tag]: ...

    def read(self, name: str) -> tuple[bytes, Tag] | None:
        """None if it has gone since it was listed."""

    def write(self, name: str, content: bytes, offset: int = 0) -> Tag: ...

    def delete(self, name: str) -> None: ...


class FolderStore:
    """A folder on this machine, without its locks and the files that are still being written."""

    appends = True

    def __init__(self, path: Path) -> None:
        self.path = path

    def tags(self) -> dict[str, Tag]:
        if self.path.is_file():
            return {"": _stamp(self.path)}
        found: dict[str, Tag] = {}
        for path in _files_below(self.path):
            with suppress(FileNotFoundError):  # an old checkpoint is being pruned
                found[path.relative_to(self.path).as_posix()] = _stamp(path)
        return found

    def read(self, name: str, offset: int = 0) -> tuple[bytes, Tag] | None:
        try:
            stamp = _stamp(self.path / name)  # first, so that a log which grows counts as changed
            with (self.path / name).open("rb") as file:
                file.seek(offset)
                return file.read(), stamp
        except FileNotFoundError:
            return None

    def write(self, name: str, content: bytes, offset: int = 0) -> Tag:
        if offset:
            with (self.path / name).open("r+b") as log:
                log.seek(offset)
                log.write(content)
        else:
            files.write_bytes(self.path / name, content)
        return _stamp(self.path / name)

    def delete(self, name: str) -> None:
        """With the folders that this leaves empty."""
        (self.path / name).unlink(missing_ok=True)
        for parent in PurePosixPath(name).parents[:-1]:
            with suppress(OSError):
                (self.path / parent).rmdir()


class Synced(NamedTuple):
    """A file's tags when its two copies were last the same."""

    here: Tag = None
    there: Tag = None


class WorkingCopy:
    """A local folder in which the one writer of `store` works."""

    def __init__(self, path: Path, store: Store) -> None:
        self.path = path
        self.store = store
        self._folder = FolderStore(path)
        self._synced: dict[str, Synced] = {}
        # Only a file that was seen here, and then went, is deleted there.
        self._seen: set[str] = set()
        # How much of each log has been sent. Nothing at first, since resuming winds the logs back.
        self._offsets: dict[str, int] = {}

    def pull(self, wanted: Callable[[str], bool] = lambda name: True) -> bool:
        """Returns whether there is anything. Changes that have yet to be pushed are kept."""
        there = self.store.tags()
        self._before_pulling(there)
        here = self._folder.tags()
        unsent = set(self._unsent(here))
        for name in self._synced.keys() - there.keys() - unsent:
            self._folder.delete(name)
            self._forget(name)
        stale = [
            name
            for name in there.keys() - unsent
            if (self._synced[name].there != there[name] if name in here else wanted(name))
        ]
        for wave in copy(self.store, self._folder, stale):
            self._remember({name: Synced(new, old) for name, (old, new) in wave.items()})
        self._seen = set(self._folder.tags())
        return bool(there or self._seen)

    def push(self) -> None:
        here = self._folder.tags()
        self._seen |= here.keys()
        with self._holding_checkpoints(unsent := self._unsent(here)) as held:
            for wave in in_waves(unsent):
                self._send(wave, held if is_checkpoint(wave[0]) else self._folder)
        gone = (name for name in self._seen - here.keys() if not (self.path / name).exists())
        for wave in reversed(list(in_waves(gone))):
            self._before_replacing(dict.fromkeys(wave))
            for name in wave:
                self.store.delete(name)
                self._forget(name)
                self._seen.discard(name)

    def _unsent(self, here: Mapping[str, Tag]) -> list[str]:
        return [name for name in here if here[name] != self._synced.get(name, Synced()).here]

    def _send(self, wave: list[str], source: FolderStore) -> None:
        offsets = {name: self._offsets.pop(name, 0) for name in wave}
        read = {name: found for name in wave if (found := source.read(name, offsets[name]))}
        self._before_replacing({name: content for name, (content, _) in read.items()})
        tags = at_once(lambda name: self.store.write(name, read[name][0], offsets[name]), read)
        self._remember({name: Synced(read[name][1], tag) for name, tag in tags.items()})
        for name in (name for name in read if self.store.appends and _grows(name)):
            self._offsets[name] = offsets[name] + len(read[name][0])

    @contextmanager
    def _holding_checkpoints(self, names: list[str]) -> Iterator[FolderStore]:
        """Training may prune them faster than they are sent, and the store would then be left
        with no whole one."""
        held = self.path / f".uploading{files.ASIDE_SUFFIX}"
        shutil.rmtree(held, ignore_errors=True)  # a command that was killed leaves it
        try:
            for name in filter(is_checkpoint, names):
                _link_or_copy(self.path / name, held / name)
            yield FolderStore(held)
        finally:
            shutil.rmtree(held, ignore_errors=True)

    # A store that nothing locks, and a copy that outlives its process, need more at these points.

    def _before_pulling(self, there: Mapping[str, Tag]) -> None:
        pass

    def _before_replacing(self, contents: Mapping[str, bytes | None]) -> None:
        """Those with None are about to be deleted."""

    def _remember(self, synced: Mapping[str, Synced]) -> None:
        self._synced.update(synced)

    def _forget(self, name: str) -> None:
        self._synced.pop(name, None)


def copy(
    source: Store, target: Store, names: Iterable[str]
) -> Iterator[dict[str, tuple[Tag, Tag]]]:
    """Yields the files as they arrive, a few at a time, with their old and new tags."""

    def copy_one(name: str) -> tuple[Tag, Tag] | None:
        found = source.read(name)
        return None if found is None else (found[1], target.write(name, found[0]))

    for wave in in_waves(names):
        yield {name: tags for name, tags in at_once(copy_one, wave).items() if tags}


def copying_order(name: str) -> tuple[int, bool, int, str]:
    """Logs, which must reach as far as any checkpoint; checkpoints; the rest; and the records."""
    path = PurePosixPath(name)
    is_record = path.name in _LAST
    kind = 1 if is_checkpoint(name) else 0 if _grows(name) else 2
    return kind, is_record, -len(path.parts) * is_record, name


def in_waves(names: Iterable[str]) -> Iterator[list[str]]:
    """Files that may be copied at once. No wave may begin before the one before has ended."""
    ordered = sorted(names, key=copying_order)
    for _, group in itertools.groupby(ordered, lambda name: copying_order(name)[:-1]):
        while wave := list(itertools.islice(group, THREADS)):
            yield wave


def at_once(function: Callable[[str], Outcome], names: Iterable[str]) -> dict[str, Outcome]:
    wave = list(names)
    with ThreadPoolExecutor(THREADS) as threads:
        return dict(zip(wave, threads.map(function, wave), strict=True))


def is_checkpoint(name: str) -> bool:
    return CHECKPOINTS in name.split("/")


def _grows(name: str) -> bool:
    return PurePosixPath(name).name.startswith(_GROWING)


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _link_or_copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileNotFoundError):  # pruned since it was listed
        try:
            target.hardlink_to(source)
        except OSError:  # not every file system has links
            shutil.copy2(source, target)


def _files_below(folder: Path) -> Iterator[Path]:
    with suppress(FileNotFoundError, NotADirectoryError):
        for path in sorted(folder.iterdir()):
            if path.name == LOCK_FILE or path.name.endswith(files.ASIDE_SUFFIX):
                continue
            if path.is_file():
                yield path
            elif not path.is_symlink():
                yield from _files_below(path)
