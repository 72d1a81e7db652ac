"""Copies a folder from or to S3, once. Nothing is ever deleted."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from rllib_aprl import files
from rllib_aprl.errors import InputError
from rllib_aprl.progress import Progress
from rllib_aprl.runs.copying import FolderStore, Store, at_once, copy, is_checkpoint
from rllib_aprl.runs.s3.address import S3Address
from rllib_aprl.runs.s3.bucket import Prefix, digest

_UPDATE = "Add --update to replace the files that differ, or choose another"


def is_result(name: str) -> bool:
    """Neither a checkpoint nor captured activations, which are large and can be made again."""
    return not is_checkpoint(name) and "activations/captures/" not in name


def pull(
    source: Prefix, folder: Path, everything: bool, update: bool, progress: Progress
) -> tuple[int, int]:
    """Returns how many files were copied, and how many were skipped as not results."""
    tags = source.tags()
    if not (names := tags.keys() - {""}):
        raise InputError(f"There is no folder at {source.address}. Check the address.")
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name a folder.")
    if FolderStore(folder).tags() and not update:
        raise InputError(f"{folder} is not empty. {_UPDATE} folder.")
    chosen = [name for name in names if everything or is_result(name)]
    needed = _differing(folder, source, tags, chosen)
    copied = _copy(source, FolderStore(folder), needed, "Pulling", progress)
    return copied, len(names) - len(chosen)


def publish(
    folder: Path, address: S3Address, everything: bool, update: bool, progress: Progress
) -> tuple[int, int]:
    """Returns as `pull` does."""
    if not (names := FolderStore(folder).tags().keys() - {""}):
        raise InputError(f"{folder} is not a folder with files in it. Check the path.")
    if links := [name for name in names if files.leads_outside(folder / name, folder)]:
        raise InputError(
            f"{folder / min(links)} is a link to a file outside the folder. Delete it or, if that "
            "file is meant to be published, put a copy in its place."
        )
    target = Prefix(address)
    if (tags := target.tags()) and not update:
        raise InputError(f"{address} is not empty. {_UPDATE} address.")
    chosen = [name for name in names if everything or is_result(name)]
    needed = _differing(folder, target, tags, chosen)
    copied = _copy(FolderStore(folder), target, needed, "Publishing", progress)
    return copied, len(names) - len(chosen)


def _differing(
    folder: Path, prefix: Prefix, tags: Mapping[str, str], names: Iterable[str]
) -> list[str]:
    def differs(name: str) -> bool:
        if name not in tags or not (folder / name).is_file():
            return True
        if digest(ours := (folder / name).read_bytes()) == tags[name]:
            return False
        return (theirs := prefix.read(name)) is None or theirs[0] != ours

    return [name for name, needed in at_once(differs, names).items() if needed]


def _copy(source: Store, target: Store, names: list[str], stage: str, progress: Progress) -> int:
    done = 0
    for wave in copy(source, target, names):
        progress(stage, done := done + len(wave), len(names))
    return done
