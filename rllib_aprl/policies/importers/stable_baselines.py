"""Finds a Stable Baselines model, tells its kind by content, and adds its statistics."""

from dataclasses import replace
from pathlib import Path

from rllib_aprl.errors import InputError
from rllib_aprl.games import Game, Seat
from rllib_aprl.policies.base import Player
from rllib_aprl.policies.blueprint import Blueprint
from rllib_aprl.policies.importers import sb2, sb3
from rllib_aprl.policies.importers.containers import Archive, first_bytes, read_file, reading
from rllib_aprl.policies.importers.messages import OTHER_WAYS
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
    with reading(model, "a Stable Baselines model"):
        blueprint = _read(model, seat)
        blueprint.check(model, seat)  # first, since a wrong seat is likelier than wrong statistics
        return player_from(model, replace(blueprint, scaling=scaling_for(model, seat)), seat)


def _models_at(path: Path) -> list[Path]:
    if not path.is_dir():
        known = first_bytes(path, 6).startswith((_ZIP, _PICKLE, _NPY))
        return [path] if known or path.suffix.lower() in (".zip", ".pkl") else []
    usual = (folder / name for folder in (path / FINAL_FOLDER, path) for name in MODEL_NAMES)
    return [model for model in usual if model.is_file()][:1] or sorted(path.glob("*.zip"))


def _read(model: Path, seat: Seat) -> Blueprint:
    content = read_file(model)
    if content.startswith(_NPY):
        return sb2.read_flat(model, content, seat)
    if not content.startswith(_ZIP):
        return sb2.read_pickled(model, content, seat)
    archive = Archive(content)
    if any(name.endswith("/data.pkl") for name in archive.names):
        raise InputError(
            f"{model} is a torch file, which does not say what network its weights belong to. "
            f"{OTHER_WAYS}"
        )
    read = sb2.read_zip if "parameters" in archive.names else sb3.read_sb3
    return read(model, archive, seat)
