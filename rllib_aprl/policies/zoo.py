"""Finds, imports and downloads the published policies of Bansal et al.

The weights carry no licence, so only their checksums are part of this project. A file is known by
its SHA-256 and never by its path, which serves both published layouts.
"""

import csv
import hashlib
import http.client
import itertools
import logging
import os
import urllib.request
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import platformdirs

from rllib_aprl import files
from rllib_aprl.errors import InputError
from rllib_aprl.games import Game, Seat

ZOO_VARIABLE = "RLLIB_APRL_ZOO"
REPOSITORY = "openai/multiagent-competition"
DOWNLOAD_ROOT = (
    f"https://raw.githubusercontent.com/{REPOSITORY}"
    "/43a06c33aad43fe80d63fa986fd97b82d362f7c1/agent-zoo"
)
MAX_FILES_SEARCHED = 20_000

_DOWNLOAD_TIMEOUT_SECONDS = 20
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ZooEntry:
    family: str
    seat: str | None  # None if it plays either seat
    version: int
    recurrent: bool
    size: int
    sha256: str
    path: str  # below DOWNLOAD_ROOT

    def __str__(self) -> str:
        return " ".join(filter(None, (self.family, self.seat, f"zoo:{self.version}")))

    def matches(self, content: bytes) -> bool:
        return hashlib.sha256(content).hexdigest() == self.sha256


def _read_index() -> tuple[ZooEntry, ...]:
    index = (resources.files(__package__) / "zoo_index.csv").read_text(encoding="utf-8")
    return tuple(
        ZooEntry(
            row["family"],
            row["seat"] or None,
            int(row["version"]),
            row["network"] == "lstm",
            int(row["size"]),
            row["sha256"],
            row["path"],
        )
        for row in csv.DictReader(index.splitlines())
    )


ENTRIES = _read_index()


def entries_for(game: Game, seat: Seat) -> list[ZooEntry]:
    return [e for e in ENTRIES if e.family == game.family and e.seat in (None, seat.name)]


def cache_folder() -> Path:
    return platformdirs.user_cache_path("rllib_aprl") / "zoo"


def locate(entry: ZooEntry) -> Path | None:
    """A sound copy, from the variable's folder or else the cache."""
    folders = filter(None, (_variable_folder(), cache_folder()))
    return next(filter(None, (_search(folder, entry) for folder in folders)), None)


def read(entry: ZooEntry) -> bytes:
    """The entry's verified bytes, downloaded if this machine has no copy."""
    if (path := locate(entry)) is not None:
        return path.read_bytes()
    if (folder := _variable_folder()) is not None:
        _refuse_damaged_copy(folder, entry)
    return _download(entry)


def fetch_all() -> Sequence[ZooEntry]:
    """Fill the cache, downloading only what this machine does not have."""
    for entry in ENTRIES:
        files.write_bytes(cache_folder() / entry.path, read(entry))
    return ENTRIES


def import_folder(folder: Path) -> Sequence[ZooEntry]:
    """Copy every zoo file below `folder` into the cache."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give one that holds the zoo's files.")
    found = {entry: path for entry in ENTRIES if (path := _search(folder, entry))}
    if not found:
        raise InputError(
            f"{folder} holds no zoo files. Give a clone of github.com/{REPOSITORY}, or its "
            "agent-zoo folder."
        )
    for entry, path in found.items():
        files.write_bytes(cache_folder() / entry.path, path.read_bytes())
    return list(found)


def _variable_folder() -> Path | None:
    if not (value := os.environ.get(ZOO_VARIABLE)):
        return None
    folder = Path(value).expanduser()
    if not folder.is_dir():
        raise InputError(f"{ZOO_VARIABLE} names {folder}, which is not a folder.\n{_WAYS_OUT}")
    return folder


def _files_below(folder: Path) -> Iterator[Path]:
    def walk() -> Iterator[Path]:
        for parent, children, names in os.walk(folder, followlinks=True):
            children[:] = [child for child in children if not child.startswith(".")]
            yield Path(parent)
            yield from (Path(parent, name) for name in names)

    paths = walk()
    yield from filter(Path.is_file, itertools.islice(paths, MAX_FILES_SEARCHED))
    if next(paths, None) is not None:
        raise InputError(
            f"{folder} holds over {MAX_FILES_SEARCHED:,} files. Name the zoo's own folder."
        )


def _search(folder: Path, entry: ZooEntry) -> Path | None:
    for path in _files_below(folder):
        if path.stat().st_size == entry.size and entry.matches(path.read_bytes()):
            return path
    return None


def _refuse_damaged_copy(folder: Path, entry: ZooEntry) -> None:
    """A file in the entry's published place that failed its checksum deserves to be named."""
    name = Path(entry.path).name.removesuffix("pkl").removesuffix(".")
    places = (entry.path, f"{entry.family}-v0/{name}.pkl")
    for path in _files_below(folder):
        if path.as_posix().endswith(places):
            raise InputError(
                f"{path} is damaged: its SHA-256 is not that of {entry}. Replace it with a fresh "
                f"copy from github.com/{REPOSITORY}."
            )


def _download(entry: ZooEntry) -> bytes:
    url = f"{DOWNLOAD_ROOT}/{entry.path}"
    try:
        with urllib.request.urlopen(url, timeout=_DOWNLOAD_TIMEOUT_SECONDS) as response:
            content: bytes = response.read(entry.size + 1)
    except (OSError, http.client.HTTPException) as error:
        raise _unavailable(entry, str(getattr(error, "reason", error))) from error
    if not entry.matches(content):
        raise _unavailable(entry, "the file's SHA-256 is wrong")
    files.write_bytes(cache_folder() / entry.path, content)
    _logger.info("Downloaded %s to %s", entry, cache_folder())
    return content


def _unavailable(entry: ZooEntry, reason: str) -> InputError:
    return InputError(
        f"{entry} is not on this machine, and downloading it failed ({reason}).\n{_WAYS_OUT}"
    )


_WAYS_OUT = f"""Do one of these:
  - import a copy of github.com/{REPOSITORY}: rllib_aprl zoo fetch --from FOLDER
  - set {ZOO_VARIABLE} to that folder
  - use a victim that ships with rllib_aprl: victim=bundled (to score, --victim bundled)"""
