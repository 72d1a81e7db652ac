"""The working copy of an address. It outlives the command, and nothing locks the address."""

import logging
import shutil
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import filelock

from rllib_aprl import files
from rllib_aprl.errors import RunError
from rllib_aprl.runs.copying import Synced, Tag, WorkingCopy, at_once
from rllib_aprl.runs.s3.address import S3Address, mirror_root
from rllib_aprl.runs.s3.bucket import Prefix, digest

FORMAT_VERSION = 1

_COLUMNS = "key PRIMARY KEY, size, written, tag, sending"

_logger = logging.getLogger(__name__)


class Mirror(WorkingCopy):
    """If a second writer has changed a file, the version that loses is kept on this machine."""

    store: Prefix

    def __init__(self, address: S3Address) -> None:
        super().__init__(address.mirror, Prefix(address))
        self.address = address
        # By file, the digests of uploads that began, and may have ended with their reply lost.
        self._unconfirmed: dict[str, set[str]] = {}

    def pull(self, wanted: Callable[[str], bool] = lambda name: True) -> bool:
        with self._recording():
            had_files = bool(self._synced)
            found = super().pull(wanted)
            if had_files and not self._seen:  # only locks and empty folders are left
                shutil.rmtree(self.path, ignore_errors=True)
        return found

    def push(self) -> None:
        with self._recording():
            super().push()

    def _before_pulling(self, there: Mapping[str, Tag]) -> None:
        """S3's version wins, for all that is unsent: a mixture of two runs would be neither."""

        def clashes(name: str) -> bool:
            if name not in there:
                return bool(self._synced.get(name, Synced()).there)
            return self._foreign(name, there[name]) is not None

        unsent = self._unsent(self._folder.tags())
        if any(at_once(clashes, unsent).values()):
            aside = _new_aside()
            for name in unsent:
                (kept := aside / self.address.key_of(name)).parent.mkdir(
                    parents=True, exist_ok=True
                )
                (self.path / name).replace(kept)
                self._folder.delete(name)
            _logger.warning(
                "%s has been changed from elsewhere, and that version is used. What this machine "
                "had yet to upload is kept in %s",
                self.address,
                aside,
            )

    def _before_replacing(self, contents: Mapping[str, bytes | None]) -> None:
        """This machine's version wins, since the command is still working with it."""
        found = at_once(lambda name: self._foreign(name, self.store.tag(name)), contents)
        if foreign := {name: content for name, content in found.items() if content is not None}:
            aside = _new_aside()
            for name, theirs in foreign.items():
                files.write_bytes(aside / self.address.key_of(name), theirs)
            _logger.warning(
                "Something else has written to %s while this command works there. What is now "
                "replaced is kept in %s",
                self.address,
                aside,
            )
        sending = {name: content for name, content in contents.items() if content is not None}
        for name, content in sending.items():
            self._unconfirmed.setdefault(name, set()).add(digest(content))
        self._save({name: Synced(None, self._synced.get(name, Synced()).there) for name in sending})

    def _foreign(self, name: str, tag: Tag) -> bytes | None:
        """What S3 has, if it is nothing that this machine has or had.

        Only the content can tell. A tag that S3 never told us is no digest under KMS.
        """
        if tag in (None, self._synced.get(name, Synced()).there):
            return None
        theirs, ours = self.store.read(name), self._folder.read(name)
        if theirs is None or (ours and ours[0] == theirs[0]):
            return None
        return None if digest(theirs[0]) in self._unconfirmed.get(name, ()) else theirs[0]

    def _remember(self, synced: Mapping[str, Synced]) -> None:
        for name in synced:
            self._unconfirmed.pop(name, None)
        self._save(synced)

    def _forget(self, name: str) -> None:
        super()._forget(name)
        with self._database:
            self._database.execute("DELETE FROM files WHERE key = ?", [self.address.key_of(name)])

    def _save(self, synced: Mapping[str, Synced]) -> None:
        super()._remember(synced)
        rows = []
        for name, (here, there) in synced.items():
            stamp: Any = here or (-1, -1)
            sending = " ".join(self._unconfirmed.get(name, ()))
            rows.append((self.address.key_of(name), *stamp, there or "", sending))
        with self._database:
            self._database.executemany("REPLACE INTO files VALUES (?, ?, ?, ?, ?)", rows)

    @contextmanager
    def _recording(self) -> Iterator[None]:
        """Addresses overlap, so a bucket has one record, which one process uses at a time."""
        path, start = mirror_root() / f".{self.address.bucket}.sqlite", self.address.key
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with filelock.FileLock(f"{path}.lock"), closing(sqlite3.connect(path)) as database:
                version = database.execute("PRAGMA user_version").fetchone()[0]
                files.check_version(path, version, FORMAT_VERSION)
                database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
                database.execute(f"CREATE TABLE IF NOT EXISTS files ({_COLUMNS})")
                self._database, self._synced, self._unconfirmed = database, {}, {}
                for key, size, written, tag, sending in database.execute(
                    "SELECT * FROM files WHERE substr(key, 1, ?) = ?", (len(start), start)
                ):
                    if (name := self.address.name_of(key)) is not None:
                        self._synced[name] = Synced((size, written), tag)
                        self._unconfirmed[name] = set(sending.split())
                yield
        except sqlite3.Error as error:
            raise RunError(f"Cannot use {path}: {error}. If it is damaged, delete it.") from error


def _new_aside() -> Path:
    return mirror_root().with_name("unsent") / f"{datetime.now():%Y%m%d-%H%M%S-%f}"
