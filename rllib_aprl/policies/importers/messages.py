"""What several importers have to say."""

import functools
import logging
from pathlib import Path

from rllib_aprl.errors import InputError

OTHER_WAYS = "Export it to ONNX, or wrap it in a Python object with an `act` method."

_logger = logging.getLogger(__name__)


class UnsupportedError(InputError):
    """A sound file, of which only its own library could make the same policy."""

    def __init__(self, path: Path, feature: str) -> None:
        super().__init__(path, feature)
        self.path = path
        self.feature = feature[:120]

    def __str__(self) -> str:
        return f"{self.path} has {self.feature}, which cannot be rebuilt here. {OTHER_WAYS}"


@functools.cache  # a player is loaded several times in one command
def tell_once(message: str) -> None:
    _logger.info("%s", message)
