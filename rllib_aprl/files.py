"""Writing files so that a crash leaves the old version whole, and reading versioned ones."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rllib_aprl.errors import InputError, NewerFormatError

ASIDE_SUFFIX = ".partial"
MAX_JSON_BYTES = 1 << 20

_MAX_NAME_PART = 48


@contextmanager
def file_aside(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which then takes the place of `path`."""
    aside = path.with_name(f".{path.name}.{os.getpid()}{ASIDE_SUFFIX}")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield aside
        aside.replace(path)
    finally:
        aside.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with file_aside(path) as aside:
        aside.write_bytes(content)


def write_json(path: Path, record: Mapping[str, Any]) -> None:
    write_bytes(path, (json.dumps(record, indent=2) + "\n").encode())


@contextmanager
def folder_aside(path: Path) -> Iterator[Path]:
    """Yields an empty folder, which takes the place of `path` once it has been filled."""
    aside = path.with_name(f".{path.name}{ASIDE_SUFFIX}")
    shutil.rmtree(aside, ignore_errors=True)
    aside.mkdir(parents=True)
    try:
        yield aside
        shutil.rmtree(path, ignore_errors=True)
        aside.rename(path)
    finally:
        shutil.rmtree(aside, ignore_errors=True)


def read_limited(path: Path, max_bytes: int) -> bytes:
    try:
        if not path.is_file():
            raise InputError(f"{path} is {'not a file' if path.exists() else 'missing'}.")
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path} is larger than the limit of {max_bytes:,} bytes.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def read_versioned_json(path: Path, newest_version: int) -> dict[str, Any]:
    """A JSON object whose `format_version` this release understands."""
    try:
        record = json.loads(read_limited(path, MAX_JSON_BYTES))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: it is not valid JSON ({error}).") from error
    if not isinstance(record, dict) or not isinstance(record.get("format_version"), int):
        raise InputError(f"{path} is damaged: it has no format_version.")
    check_version(path, record["format_version"], newest_version)
    return record


def check_version(path: Path, version: int, newest_version: int) -> None:
    if version > newest_version:
        raise NewerFormatError(
            f"{path} has format version {version}, and this release reads up to "
            f"{newest_version}. Upgrade rllib_aprl."
        )


def leads_outside(path: Path, folder: Path) -> bool:
    """By a link, a stranger's folder could have any file of ours overwritten or given away."""
    return not Path(os.path.realpath(path)).is_relative_to(folder.resolve())


def safe_name(text: str) -> str:
    """`text` as part of a file name. If it had to be changed, a digest keeps it distinct."""
    plain = re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")[:_MAX_NAME_PART]
    if plain and plain == text.replace(" ", "_") and "_" not in text:
        return plain
    return f"{plain}_{short_digest(text)[:6]}".lstrip("_")


def short_digest(record: object) -> str:
    return hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()[:16]
