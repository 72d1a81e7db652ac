"""Finds a Stable Baselines model, tells its kind by content, and adds its statistics."""

from dataclasses import replace
from pathlib import Path

from gymnasium.spaces import Box

from rllib_aprl.errors import InputError
from rllib_aprl.games import Game, Seat
from rllib_aprl.policies.base import Player
from rllib_aprl.policies.blueprint import Blueprint
from rllib_aprl.policies.importers import rl_zoo, sb2, sb3, sidecar
from rllib_aprl.policies.importers.containers import (
    Archive,
    first_bytes,
    is_old_torch_file,
    read_file,
    reading,
)
from rllib_aprl.policies.importers.messages import OTHER_WAYS, UnsupportedError
from rllib_aprl.policies.importers.rebuilding import player_from
from rllib_aprl.policies.importers.sb_statistics import scaling_for

# What a model in a folder is usually called, best first. The folder is the original aprl's.
FINAL_FOLDER = "final_model"
MODEL_NAMES = ("model.zip", "model.pkl", "final_model.zip", "final_model.pkl", "model.npy")

_ZIP, _PICKLE, _NPY = b"PK", b"\x80", b"\x93NUMPY"


def recognises(path: Path) -> bool:
    return bool(_models_at(path))


def load(path: Path, game: Game, seat: Seat) -> Player:
    model, *others = _models_at(path)
    if others:
        raise InputError(f"{path} holds several models. Name one, such as {model}.")
    told, config = sidecar.read(model, sidecar.Sidecar), rl_zoo.config_of(model)
    with reading(model, "a Stable Baselines model"):
        blueprint, normalised = _read(model, seat)
        if config is not None:
            blueprint = _as_in_zoo(model, blueprint, config, seat, told.wrapped)
        blueprint.check(model, seat)  # first, since a wrong seat is likelier than wrong statistics
        scaling, seen = scaling_for(model, seat, told, config, normalised)
        return player_from(model, replace(blueprint, scaling=scaling), seat, seen)


def _as_in_zoo(
    model: Path, blueprint: Blueprint, config: rl_zoo.ZooConfig, seat: Seat, wrapped: bool
) -> Blueprint:
    if config.frames > 1 and blueprint.input_size == config.frames * seat.observation_size:
        space = seat.original_spaces[0]
        if not isinstance(space, Box) or len(space.shape) != 1:
            raise UnsupportedError(model, "stacked frames of something other than a vector")
        blueprint = replace(blueprint, frames=config.frames, value=())
    fits = blueprint.input_size == blueprint.frames * seat.observation_size
    config.check_wrappers(model, fits, wrapped)
    return blueprint


def _models_at(path: Path) -> list[Path]:
    if not path.is_dir():
        known = first_bytes(path, 6).startswith((_ZIP, _PICKLE, _NPY))
        return [path] if known or path.suffix.lower() in (".zip", ".pkl") else []
    usual = (folder / name for folder in (path / FINAL_FOLDER, path) for name in MODEL_NAMES)
    return [model for model in usual if model.is_file()][:1] or sorted(path.glob("*.zip"))


def _read(model: Path, seat: Seat) -> tuple[Blueprint, bool]:
    """And whether the file shows that it was trained under `VecNormalize`."""
    content = read_file(model)
    archive = Archive(content) if content.startswith(_ZIP) else None
    if is_old_torch_file(content) or (archive and archive.is_torch_file):
        raise InputError(
            f"{model} is a torch file, which does not say what network its weights belong to. "
            f"{OTHER_WAYS}"
        )
    if archive is None:
        read = sb2.read_flat if content.startswith(_NPY) else sb2.read_pickled
        return read(model, content, seat), False
    if "parameters" in archive.names:
        return sb2.read_zip(model, archive, seat), False
    saved = archive.read_json("data")
    return sb3.read_sb3(model, saved, archive, seat), sb3.had_vec_normalize(saved)
