"""The discriminator and the particles beside a checkpoint, in a file that runs no code."""

from pathlib import Path

import safetensors
import safetensors.torch
from torch import Tensor, nn

from rllib_aprl import files
from rllib_aprl.errors import InputError
from rllib_aprl.runs import RunFolder
from rllib_aprl.training.randomising.discriminator import Discriminator
from rllib_aprl.training.randomising.particles import Swarm

FORMAT_VERSION = 1
FILE = "adr.safetensors"
DISCRIMINATOR, SWARM = "discriminator", "particles"

Weights = dict[str, Tensor]


def save(checkpoint: Path, discriminator: Discriminator, swarm: Swarm) -> None:
    weights = nn.ModuleDict({DISCRIMINATOR: discriminator, SWARM: swarm}).state_dict()
    content = safetensors.torch.save(weights, {"format_version": str(FORMAT_VERSION)})
    files.write_bytes(checkpoint / FILE, content)


def load(folder: Path, part: str, into: nn.Module) -> None:
    """`folder` is a checkpoint, or a run, of which the newest counts."""
    newest = RunFolder(folder).checkpoints.newest_sound()
    path = (newest.path if newest else folder) / FILE
    if not path.is_file():
        raise InputError(
            f"{folder} has no {part}. Name a run that was trained with randomisation.method=adr "
            "and randomisation.sampler=particles, or one of its checkpoints."
        )
    try:
        with safetensors.safe_open(path, "pt") as file:
            version = int((file.metadata() or {}).get("format_version", 0))
            keys = [key for key in list(file.keys()) if key.startswith(f"{part}.")]
            weights = {key.removeprefix(f"{part}."): file.get_tensor(key) for key in keys}
    except (safetensors.SafetensorError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error}). Name another checkpoint.") from error
    files.check_version(path, version, FORMAT_VERSION)
    try:
        into.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(
            f"The {part} in {path} has other sizes. It must come from the same game and seat, "
            f"with the same randomisation.{part}.hidden."
        ) from error
