"""Finds an ONNX file."""

from pathlib import Path

from rllib_aprl.errors import InputError
from rllib_aprl.games import Game, Seat
from rllib_aprl.policies.base import Player

SUFFIX = ".onnx"


def recognises(path: Path) -> bool:
    return bool(_files_at(path))


def load(path: Path, game: Game, seat: Seat) -> Player:
    # Imported late, since most commands never need ONNX's libraries.
    from rllib_aprl.policies.importers.onnx_reading import read_player

    file, *others = _files_at(path)
    if others:
        raise InputError(f"{path} holds several ONNX files. Name one, such as {file}.")
    return read_player(file, game, seat)


def _files_at(path: Path) -> list[Path]:
    candidates = sorted(path.glob("*")) if path.is_dir() else [path]
    return [file for file in candidates if file.suffix.lower() == SUFFIX]
