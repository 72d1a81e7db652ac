"""What several importers have to say."""

import functools
import logging
from pathlib import Path

from rllib_aprl.errors import InputError

OTHER_WAYS = "Export it to ONNX."

_logger = logging.getLogger(__name__)


def unsupported(path: Path, feature: str) -> InputError:
    shown = "".join(filter(str.isprintable, feature[:120]))
    return InputError(f"{path} has {shown}, which cannot be rebuilt from its weights. {OTHER_WAYS}")


@functools.cache  # a player is loaded several times in one command
def tell_once(message: str) -> None:
    _logger.info("%s", message)
