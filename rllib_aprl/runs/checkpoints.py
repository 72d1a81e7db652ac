"""A run's checkpoints: written whole, checked before use, and pruned."""

import hashlib
import logging
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rllib_aprl import files
from rllib_aprl.errors import InputError, NewerFormatError

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"

_NAME = re.compile(r"step_(\d+)")
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    steps: int

    def damage(self) -> str | None:
        """What is wrong, if any file differs from the one that was written."""
        try:
            manifest = files.read_versioned_json(self.path / MANIFEST_FILE, FORMAT_VERSION)
        except NewerFormatError:
            raise
        except InputError:
            return f"{MANIFEST_FILE} is unreadable"
        if not isinstance(written := manifest.get("sha256"), dict):
            return f"{MANIFEST_FILE} lists no files"
        present = _digests(self.path)
        for name, digest in written.items():
            if present.get(name) != digest:
                return f"{name} is {'cut short or altered' if name in present else 'missing'}"
        return None


class CheckpointStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def all(self) -> list[Checkpoint]:
        """Oldest first."""
        names = (_NAME.fullmatch(path.name) for path in self._folder.glob("step_*"))
        found = [Checkpoint(self._folder / name[0], int(name[1])) for name in names if name]
        return sorted(found, key=lambda checkpoint: checkpoint.steps)

    def any_completed(self) -> bool:
        """A copy to another machine that was cut short leaves a checkpoint with no manifest."""
        return any((checkpoint.path / MANIFEST_FILE).exists() for checkpoint in self.all())

    def newest_sound(self) -> Checkpoint | None:
        """Warns of each newer one that is damaged."""
        for checkpoint in reversed(self.all()):
            if (damage := checkpoint.damage()) is None:
                return checkpoint
            _logger.warning("Skipping the damaged checkpoint %s: %s.", checkpoint.path, damage)
        return None

    @contextmanager
    def writing(self, steps: int) -> Iterator[Path]:
        """Yields a folder to fill, which then becomes the checkpoint at `steps`."""
        with files.folder_aside(self._folder / f"step_{steps:09d}") as folder:
            yield folder
            manifest = {"format_version": FORMAT_VERSION, "steps": steps}
            files.write_json(folder / MANIFEST_FILE, manifest | {"sha256": _digests(folder)})

    def prune(self, keep: int) -> None:
        for checkpoint in self.all()[:-keep]:
            shutil.rmtree(checkpoint.path)

    def rewind(self, steps: int) -> None:
        """Clear what a crash left beyond the checkpoint at `steps`."""
        unfinished = self._folder.glob(f".*{files.ASIDE_SUFFIX}")
        for path in (*unfinished, *(c.path for c in self.all() if c.steps > steps)):
            shutil.rmtree(path)


def _digests(folder: Path) -> dict[str, str]:
    return {
        path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in sorted(folder.rglob("*"))
        if path.is_file()
    }
