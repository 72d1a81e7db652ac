"""The games that this user has run before, which a folder may therefore name."""

import hashlib
from contextlib import suppress
from pathlib import Path

import platformdirs

from rllib_aprl import files
from rllib_aprl.games.own.address import Address

_in_this_process: set[Path] = set()


def admit(address: Address) -> None:
    """For this process alone: `remember` then keeps no record of it."""
    _in_this_process.add(_record(address))


def remember(address: Address) -> None:
    if not is_known(address):
        admit(address)
        with suppress(OSError):
            files.write_json(_record(address), {"format_version": 1, "game": str(address)})


def is_known(address: Address) -> bool:
    """By its whole name, since arguments decide what a callable does."""
    return _record(address) in _in_this_process or _record(address).is_file()


def _record(address: Address) -> Path:
    digest = hashlib.sha256(str(address).encode(errors="backslashreplace")).hexdigest()
    return platformdirs.user_state_path("rllib_aprl") / "games" / f"{digest}.json"
