"""The games and policy servers that this user has named before, which a folder may name too."""

import hashlib
from pathlib import Path
from typing import Literal

import platformdirs

from rllib_aprl import files, scope

Kind = Literal["game", "server"]

_admitted: dict[Path, None] = scope.cache()
_unsaved: set[Path] = set()  # where the user's folder cannot be written


def admit(kind: Kind, name: str) -> None:
    """For this command alone: `remember` then keeps no record of it."""
    _admitted[_record(kind, name)] = None


def remember(kind: Kind, name: str) -> None:
    if not is_known(kind, name):
        try:
            files.write_json(_record(kind, name), {"format_version": 1, kind: name})
        except OSError:
            _unsaved.add(_record(kind, name))


def is_known(kind: Kind, name: str) -> bool:
    """By its whole name, since a game's arguments decide what its callable does."""
    record = _record(kind, name)
    return record in _admitted or record in _unsaved or record.is_file()


def _record(kind: Kind, name: str) -> Path:
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()
    return platformdirs.user_state_path("rllib_aprl") / f"{kind}s" / f"{digest}.json"
