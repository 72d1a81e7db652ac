"""What each file of a bucket's mirror was, here and there, when the two last agreed."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

import filelock

from rllib_aprl import files
from rllib_aprl.errors import RunError
from rllib_aprl.runs.parcel import Stamp
from rllib_aprl.runs.s3.address import Address, mirror_root

FORMAT_VERSION = 1


class Entry(NamedTuple):
    size: int = -1
    written: int = -1
    tag: str = ""
    sending: str = ""  # the tags of uploads that began and may have ended unrecorded, with spaces

    @property
    def stamp(self) -> Stamp:
        return self.size, self.written

    @property
    def our_tags(self) -> set[str]:
        return {self.tag, *self.sending.split()}

    def about_to_send(self, tag: str) -> "Entry":
        return Entry(tag=self.tag, sending=" ".join({*self.sending.split(), tag}))


class Ledger:
    """By names relative to an address."""

    def __init__(self, database: sqlite3.Connection, address: Address) -> None:
        self._database = database
        self._address = address

    def entries(self) -> dict[str, Entry]:
        start = self._address.key
        rows = self._database.execute(
            "SELECT * FROM files WHERE substr(key, 1, ?) = ?", (len(start), start)
        )
        named = ((self._address.name_of(key), Entry(*entry)) for key, *entry in rows)
        return {name: entry for name, entry in named if name is not None}

    def record(self, entries: Iterable[tuple[str, Entry]]) -> None:
        rows = [(self._address.key_of(name), *entry) for name, entry in entries]
        with self._database:
            self._database.executemany("REPLACE INTO files VALUES (?, ?, ?, ?, ?)", rows)

    def forget(self, name: str) -> None:
        with self._database:
            self._database.execute("DELETE FROM files WHERE key = ?", [self._address.key_of(name)])


@contextmanager
def open_ledger(address: Address) -> Iterator[Ledger]:
    """One process at a time copies to or from a bucket's mirror."""
    path = mirror_root() / f".{address.bucket}.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(f"{path}.lock"), closing(sqlite3.connect(path)) as database:
            version = database.execute("PRAGMA user_version").fetchone()[0]
            files.check_version(path, version, FORMAT_VERSION)
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            database.execute(
                "CREATE TABLE IF NOT EXISTS files (key PRIMARY KEY, size, written, tag, sending)"
            )
            yield Ledger(database, address)
    except sqlite3.Error as error:
        raise RunError(f"Cannot use {path}: {error}. If it is damaged, delete it.") from error
