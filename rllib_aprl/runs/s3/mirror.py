"""Brings an address and its local mirror into line, in either direction."""

import itertools
import logging
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from rllib_aprl import files
from rllib_aprl.runs import parcel
from rllib_aprl.runs.parcel import Stamp
from rllib_aprl.runs.s3.address import Address, mirror_root
from rllib_aprl.runs.s3.bucket import THREADS, Prefix, digest
from rllib_aprl.runs.s3.ledger import Entry, Ledger, open_ledger

Outcome = TypeVar("Outcome")

_logger = logging.getLogger(__name__)


def in_waves(names: Iterable[str]) -> Iterator[list[str]]:
    """Files that may be copied at once. No wave may begin before the one before has ended."""
    ordered = sorted(names, key=parcel.copying_order)
    for _, group in itertools.groupby(ordered, lambda name: parcel.copying_order(name)[:-1]):
        while wave := list(itertools.islice(group, THREADS)):
            yield wave


def at_once(function: Callable[[str], Outcome], wave: Iterable[str]) -> list[Outcome]:
    with ThreadPoolExecutor(THREADS) as threads:
        return list(threads.map(function, wave))


def _link_or_copy(source: Path, target: Path) -> None:
    with suppress(FileNotFoundError):  # pruned since it was listed
        try:
            target.hardlink_to(source)
        except OSError:  # not every file system has links
            shutil.copyfile(source, target)


class Mirror:
    def __init__(self, address: Address) -> None:
        self.prefix = Prefix(address)
        self.address = address
        self.path = address.mirror
        # Only a file that was seen here, and then went, is deleted there.
        self._seen: set[str] = set()

    def pull(self, wanted: Callable[[str], bool]) -> bool:
        """Returns whether there is anything. Changes here that S3 has yet to get are kept."""
        with open_ledger(self.address) as ledger:
            there, known, here = self.prefix.tags(), ledger.entries(), self._listing()
            unsent = [n for n in here if here[n] != known.get(n, Entry()).stamp]
            if any(self._changed_there(n, there.get(n), known.get(n, Entry())) for n in unsent):
                self._set_aside(unsent)
                here, unsent = self._listing(), []
            for name in known.keys() - there.keys() - set(unsent):
                self._remove(name)
                ledger.forget(name)
            current = {n for n in here.keys() & known.keys() if known[n].tag == there.get(n)}
            stale = there.keys() - current - set(unsent)
            for wave in in_waves(n for n in stale if wanted(n) or n in here):
                self._download(wave, ledger)
            self._seen = set(self._listing())
            if known and not self._seen:  # deleted there; only locks and empty folders are left
                shutil.rmtree(self.path, ignore_errors=True)
        return bool(there or self._seen)

    def push(self) -> None:
        with open_ledger(self.address) as ledger:
            known, here = ledger.entries(), self._listing()
            self._seen |= here.keys()
            unsent = [n for n in here if here[n] != known.get(n, Entry()).stamp]
            with self._holding_checkpoints(unsent) as sources:
                for wave in in_waves(unsent):
                    self._upload({name: here[name] for name in wave}, sources, known, ledger)
            for name in self._seen - here.keys():
                if not (self.path / name).exists():
                    self.prefix.delete(name)
                    ledger.forget(name)
                    self._seen.discard(name)

    @contextmanager
    def _holding_checkpoints(self, names: list[str]) -> Iterator[dict[str, Path]]:
        """Where to read each file. Training may prune checkpoints faster than they are uploaded,
        and S3 would then be left with no whole one."""
        held = self.path / f".uploading{files.ASIDE_SUFFIX}"
        sources = {name: self.path / name for name in names}
        shutil.rmtree(held, ignore_errors=True)  # a command that was killed leaves it
        try:
            for number, name in enumerate(names):
                if parcel.CHECKPOINTS in name.split("/"):
                    held.mkdir(exist_ok=True)
                    sources[name] = held / str(number)
                    _link_or_copy(self.path / name, sources[name])
            yield sources
        finally:
            shutil.rmtree(held, ignore_errors=True)

    def _listing(self) -> dict[str, Stamp]:
        return {"": parcel.stamp(self.path)} if self.path.is_file() else parcel.listing(self.path)

    def _changed_there(self, name: str, tag: str | None, entry: Entry) -> bool:
        if tag is None:
            return bool(entry.tag)
        return tag not in entry.our_tags and tag != digest((self.path / name).read_bytes())

    def _set_aside(self, names: list[str]) -> None:
        aside = mirror_root().with_name("unsent") / f"{datetime.now():%Y%m%d-%H%M%S-%f}"
        for name in names:
            (kept := aside / self.address.key_of(name)).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).replace(kept)
            self._remove(name)
        _logger.warning(
            "%s has been changed from elsewhere, and that version is used. What this machine had "
            "yet to upload is kept in %s",
            self.address,
            aside,
        )

    def _remove(self, name: str) -> None:
        parcel.remove(mirror_root() / self.address.bucket, self.address.key_of(name))

    def _download(self, wave: list[str], ledger: Ledger) -> None:
        tags = at_once(lambda name: self.prefix.download(name, self.path / name), wave)
        ledger.record(
            (name, Entry(*parcel.stamp(self.path / name), tag))
            for name, tag in zip(wave, tags, strict=True)
            if tag is not None
        )

    def _upload(
        self,
        wave: dict[str, Stamp],
        sources: dict[str, Path],
        known: dict[str, Entry],
        ledger: Ledger,
    ) -> None:
        contents = {}
        for name in wave:
            with suppress(FileNotFoundError):  # pruned since it was listed
                contents[name] = sources[name].read_bytes()
        ledger.record(
            (name, known.get(name, Entry()).about_to_send(digest(content)))
            for name, content in contents.items()
        )
        tags = at_once(lambda name: self.prefix.upload(name, contents[name]), contents)
        ledger.record((n, Entry(*wave[n], tag)) for n, tag in zip(contents, tags, strict=True))
