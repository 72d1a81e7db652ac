"""Leave to run a player's own code, which loading otherwise never does."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from rllib_aprl.errors import InputError

# It lies in the environment so that the threads and processes of a command share it.
TRUST_VARIABLE = "RLLIB_APRL_TRUST_CODE"


@contextmanager
def trusting_code(trusted: bool = True) -> Iterator[None]:
    """Within this, players that are code may be loaded. With False, nothing changes."""
    if not trusted or code_is_trusted():
        yield
        return
    os.environ[TRUST_VARIABLE] = "1"
    try:
        yield
    finally:
        os.environ.pop(TRUST_VARIABLE, None)


def code_is_trusted() -> bool:
    return os.environ.get(TRUST_VARIABLE) == "1"


def check_trusted(reason: str) -> None:
    """`reason` is a sentence that names the player, and says why its code would run."""
    if not code_is_trusted():
        raise InputError(
            f"{reason} If you trust its author, add --trust-code (in Python, trust_code=True)."
        )
