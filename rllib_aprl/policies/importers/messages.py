"""What several importers have to say."""

import functools
import logging
from pathlib import Path

from rllib_aprl.errors import InputError

OTHER_WAYS = "Export it to ONNX, or wrap it in a Python object with an `act` method."
SAMPLED = "sampled unless --deterministic"

_MAX_MESSAGE = 2000

_logger = logging.getLogger(__name__)


class UnsupportedError(InputError):
    """A sound file, of which only its own library can make the same policy."""

    def __init__(self, path: Path, feature: str) -> None:
        super().__init__(path, feature)
        self.path = path
        self.feature = feature[:120]

    def __str__(self) -> str:
        return f"{self.path} has {self.feature}, which cannot be rebuilt here yet. {OTHER_WAYS}"


def printable(text: str, length: int = _MAX_MESSAGE) -> str:
    """For what quotes a file, which must not be able to steer the terminal."""
    return "".join(filter(str.isprintable, text[:length]))


def tell_how(path: Path, *phrases: str) -> None:
    """A policy that is misread plays badly but does not fail, so the user gets to check."""
    tell_once(f"Playing {path}: {'; '.join(filter(None, phrases))}.")


@functools.cache  # a player is loaded several times in one command
def tell_once(message: str, level: int = logging.INFO) -> None:
    _logger.log(level, "%s", printable(message))
