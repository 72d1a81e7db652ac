"""Copies a folder from or to S3, once. Nothing is ever deleted."""

from pathlib import Path

from rllib_aprl import files
from rllib_aprl.errors import InputError
from rllib_aprl.progress import Progress
from rllib_aprl.runs import parcel
from rllib_aprl.runs.s3.address import Address
from rllib_aprl.runs.s3.bucket import Prefix, digest
from rllib_aprl.runs.s3.mirror import at_once, in_waves
from rllib_aprl.runs.s3.session import is_not_checkpoint

_UPDATE = "Add --update to replace the files that differ, or choose another"


def is_result(name: str) -> bool:
    """Neither a checkpoint nor captured activations, which are large and can be made again."""
    return is_not_checkpoint(name) and "activations/captures/" not in name


def pull(
    source: Prefix, folder: Path, everything: bool, update: bool, progress: Progress
) -> tuple[int, int]:
    """Returns how many files were copied, and how many were skipped as not results."""
    tags = source.tags()
    if not tags.keys() - {""}:
        raise InputError(f"There is no folder at {source.address}. Check the address.")
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name a folder.")
    if parcel.listing(folder) and not update:
        raise InputError(f"{folder} is not empty. {_UPDATE} folder.")
    chosen = [name for name in tags if name and (everything or is_result(name))]
    needed, done = [name for name in chosen if _differs(folder / name, tags[name])], 0
    for wave in in_waves(needed):
        done += len(at_once(lambda name: source.download(name, folder / name), wave))
        progress("Pulling", done, len(needed))
    return done, len(tags) - len(chosen)


def publish(
    folder: Path, address: Address, everything: bool, update: bool, progress: Progress
) -> tuple[int, int]:
    """Returns as `pull` does."""
    if not (names := parcel.listing(folder)):
        raise InputError(f"{folder} is not a folder with files in it. Check the path.")
    if link := next((name for name in names if files.leads_outside(folder / name, folder)), None):
        raise InputError(
            f"{folder / link} is a link to a file outside the folder. Delete it or, if that file "
            "is meant to be published, put a copy in its place."
        )
    target = Prefix(address)
    if (tags := target.tags()) and not update:
        raise InputError(f"{address} is not empty. {_UPDATE} address.")
    chosen = [name for name in names if everything or is_result(name)]
    needed, done = [name for name in chosen if _differs(folder / name, tags.get(name))], 0
    for wave in in_waves(needed):
        done += len(at_once(lambda name: target.upload(name, (folder / name).read_bytes()), wave))
        progress("Publishing", done, len(needed))
    return done, len(names) - len(chosen)


def _differs(path: Path, tag: str | None) -> bool:
    return tag is None or not path.is_file() or digest(path.read_bytes()) != tag
