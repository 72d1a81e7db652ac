"""Remembers what each saved figure was drawn from, so that none outlives its tables."""

import hashlib
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from rllib_aprl import files
from rllib_aprl.errors import InputError

FORMAT_VERSION = 1
FILE = ".sources.json"


def digest_of(stems: Iterable[Path]) -> str:
    """Of those of the tables that exist."""
    paths = (stem.with_name(f"{stem.name}.parquet") for stem in stems)
    return files.short_digest(
        [hashlib.sha256(path.read_bytes()).hexdigest() for path in paths if path.is_file()]
    )


class FigureSources:
    """A file that it has not noted, such as a user's own, is never removed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._digests: dict[str, object] = {}
        with suppress(InputError):  # without it, nothing worse happens than that old figures stay
            noted = files.read_versioned_json(folder / FILE, FORMAT_VERSION).get("figures")
            self._digests = noted if isinstance(noted, dict) else {}

    def note(self, figure: Path, digest: str) -> None:
        self._digests[figure.name] = digest
        record = {"format_version": FORMAT_VERSION, "figures": self._digests}
        files.write_json(self._folder / FILE, record)

    def remove_outdated(self, current: Collection[str]) -> None:
        """In every format and size."""
        for path in list(self._folder.glob("*")):
            if path.name in self._digests and str(self._digests[path.name]) not in current:
                path.unlink()
                del self._digests[path.name]
