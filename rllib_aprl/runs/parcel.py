"""Carries what has changed in a folder to a copy of it on another machine."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from rllib_aprl import files
from rllib_aprl.runs.work_folder import LOCK_FILE

CHECKPOINTS = "checkpoints"

RECORDS = ("run.json", "adr.json", "defence.json", "sweep.json", "audit.json", "plan.json")

# Each says that the files around it are whole, or how far their job has got.
_LAST = ("manifest.json", *RECORDS)
_GROWING = ("metrics.csv", "episodes.csv", "ray.log")

Stamp = tuple[int, int]  # a file's size, and when it was written


def stamp(path: Path) -> Stamp:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def listing(folder: Path) -> dict[str, Stamp]:
    """The finished files, in an order in which copying can be cut short at any point."""
    found = {}
    for path in _files_below(folder):
        with suppress(FileNotFoundError):  # an old checkpoint is being pruned
            found[path.relative_to(folder).as_posix()] = stamp(path)
    return dict(sorted(found.items(), key=lambda item: copying_order(item[0])))


def copying_order(name: str) -> tuple[int, bool, int, str]:
    """Logs, which must reach as far as any checkpoint; checkpoints; the rest; and the records."""
    path = PurePosixPath(name)
    is_record = path.name in _LAST
    kind = 0 if _grows(name) else 1 if CHECKPOINTS in path.parts else 2
    return kind, is_record, -len(path.parts) * is_record, name


@dataclass
class Parcel:
    whole: dict[str, bytes] = field(default_factory=dict)
    tails: dict[str, tuple[int, bytes]] = field(default_factory=dict)  # of logs, by their offset
    removed: list[str] = field(default_factory=list)

    def unpack(self, folder: Path) -> None:
        for name in sorted([*self.whole, *self.tails], key=copying_order):
            if name in self.whole:
                files.write_bytes(folder / name, self.whole[name])
                continue
            offset, tail = self.tails[name]
            with (folder / name).open("r+b") as log:
                log.seek(offset)
                log.write(tail)
        for name in self.removed:
            remove(folder, name)


class Packer:
    """Each parcel holds what has changed since the one before."""

    def __init__(self, folder: Path) -> None:
        """The other side is taken to have what `folder` holds now."""
        self._folder = folder
        self._sent = listing(folder)
        self._offsets: dict[str, int] = {}  # none at first, since resuming winds the logs back

    def pack(self) -> Parcel:
        present = listing(self._folder)
        parcel = Parcel(removed=[name for name in self._sent if name not in present])
        for name in (name for name in present if present[name] != self._sent.get(name)):
            offset = self._offsets.get(name, 0)
            with (self._folder / name).open("rb") as file:
                file.seek(offset)
                content = file.read()
            if offset:
                parcel.tails[name] = offset, content
            else:
                parcel.whole[name] = content
            if _grows(name):
                self._offsets[name] = offset + len(content)
        self._sent = present
        return parcel


def pack_all(folder: Path) -> Parcel:
    return Parcel({name: (folder / name).read_bytes() for name in listing(folder)})


def remove(folder: Path, name: str) -> None:
    """With the folders that this leaves empty."""
    (folder / name).unlink(missing_ok=True)
    for parent in PurePosixPath(name).parents[:-1]:
        with suppress(OSError):
            (folder / parent).rmdir()


def _grows(name: str) -> bool:
    return PurePosixPath(name).name.startswith((*_GROWING, "events.out.tfevents."))


def _files_below(folder: Path) -> Iterator[Path]:
    with suppress(FileNotFoundError, NotADirectoryError):
        for path in sorted(folder.iterdir()):
            if path.name == LOCK_FILE or path.name.endswith(files.ASIDE_SUFFIX):
                continue
            if path.is_file():
                yield path
            elif not path.is_symlink():
                yield from _files_below(path)
