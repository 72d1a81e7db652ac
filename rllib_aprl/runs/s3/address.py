"""An `s3://` address, and where its mirror lies on this machine."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import platformdirs

from rllib_aprl import files
from rllib_aprl.errors import InputError

SCHEME = "s3://"
PATTERN = r"s3:/.*"  # `pathlib` makes one slash of two

_BUCKET = re.compile(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]")


def is_on_s3(name: object) -> bool:
    return isinstance(name, str | Path) and bool(re.fullmatch(PATTERN, str(name), re.I | re.S))


def mirror_root() -> Path:
    """Not the cache, because it may hold the only copy. Each endpoint has its own."""
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    name = f"s3-{files.short_digest(endpoint)[:6]}" if endpoint else "s3"
    return (platformdirs.user_data_path("rllib_aprl") / name).resolve()


def is_safe_key(key: str) -> bool:
    """Whether it can be a path within the mirror."""
    return not ({"", ".", ".."} & set(key.split("/")) or re.search(r"[\\\0]", key))


@dataclass(frozen=True)
class S3Address:
    bucket: str
    key: str  # of a file or a folder, with no slash at either end; empty for the whole bucket

    @classmethod
    def parse(cls, name: str | Path) -> Self:
        bucket, _, key = str(name).strip()[len("s3:") :].strip("/").partition("/")
        if not is_on_s3(name) or not _BUCKET.fullmatch(bucket) or (key and not is_safe_key(key)):
            raise InputError(
                f"'{name}' is not an S3 address. Write s3://BUCKET/FOLDER, with the bucket in "
                "lower case."
            )
        return cls(bucket, key)

    def __str__(self) -> str:
        return f"{SCHEME}{self.bucket}/{self.key}".rstrip("/")

    @property
    def mirror(self) -> Path:
        return mirror_root() / self.bucket / self.key

    def key_of(self, name: str) -> str:
        """`name` is relative to this address, and empty for the address itself."""
        return "/".join(filter(None, (self.key, name)))

    def name_of(self, key: str) -> str | None:
        if key == self.key:
            return ""
        start = f"{self.key}/" if self.key else ""
        return key.removeprefix(start) if key.startswith(start) else None


def addresses_for_paths(text: str) -> str:
    """Each path within the mirror becomes the address that it stands for."""
    return text.replace(f"{mirror_root()}{os.sep}", SCHEME)
