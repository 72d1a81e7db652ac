"""Finds a Stable Baselines model, tells its kind by content, and adds its statistics."""

import io
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from rllib_aprl.errors import InputError
from rllib_aprl.games import Game, Seat
from rllib_aprl.policies.base import Player
from rllib_aprl.policies.exported import COPY_FILE
from rllib_aprl.policies.importers import rl_zoo, saved_spaces, sb2, sb3, sidecar
from rllib_aprl.policies.importers.containers import (
    Archive,
    first_bytes,
    is_old_torch_file,
    read_file,
    read_npy,
    reading,
)
from rllib_aprl.policies.importers.library_player import LibraryPlayer, check_may_run, digest_of
from rllib_aprl.policies.importers.messages import OTHER_WAYS, UnsupportedError, tell_how
from rllib_aprl.policies.importers.rebuilding import player_from
from rllib_aprl.policies.importers.saved_spaces import ObservationView
from rllib_aprl.policies.importers.sb3_actor import Sb3Actor
from rllib_aprl.policies.importers.sb_statistics import scaling_for
from rllib_aprl.policies.importers.weights import Scaling
from rllib_aprl.policies.networks import ActorCritic

# What a model in a folder is usually called, best first. The folder is the original aprl's.
FINAL_FOLDER = "final_model"
MODEL_NAMES = ("model.zip", "model.pkl", "final_model.zip", "final_model.pkl", "model.npy")

_ZIP, _PICKLE, _NPY = b"PK", b"\x80", b"\x93NUMPY"
_COPY_SCALING = "scaling.npy"  # in a run's copy of a model that its library plays

_Settings = dict[str, Any]


def recognises(path: Path) -> bool:
    return bool(models_at(path))


def load(path: Path, game: Game, seat: Seat) -> Player:
    model, *others = models_at(path)
    if others:
        raise InputError(f"{path} holds several models. Name one, such as {model}.")
    with reading(model, "a Stable Baselines model"):
        content = read_file(model)
        archive = _archive(model, content)
        saved = archive.read_json("data") if archive and "parameters" not in archive.names else None
        try:
            network = _network(model, content, archive, saved, seat)
            seen = _seen(model, seat, network.architecture.observation_size, saved)
            return player_from(model, network, *seen)
        except UnsupportedError as error:
            if saved is None:
                raise
            check_may_run(error)
        return _run_by_library(model, content, saved, seat)


def _archive(model: Path, content: bytes) -> Archive | None:
    archive = Archive(content) if content.startswith(_ZIP) else None
    if is_old_torch_file(content) or (archive and archive.is_torch_file):
        raise InputError(
            f"{model} is a torch file, which does not say what network its weights belong to. "
            f"{OTHER_WAYS}"
        )
    return archive


def _network(
    model: Path, content: bytes, archive: Archive | None, saved: _Settings | None, seat: Seat
) -> ActorCritic:
    """`saved` has the settings of a model of Stable Baselines 3."""
    if archive is None:
        read = sb2.read_flat if content.startswith(_NPY) else sb2.read_pickled
        return read(model, content, seat)
    if saved is None:
        return sb2.read_zip(model, archive, seat)
    return sb3.read_sb3(model, saved, archive, seat)


def _seen(
    model: Path, seat: Seat, size: int, saved: _Settings | None
) -> tuple[ObservationView, Scaling | None, str]:
    """What a model that reads `size` numbers is shown, how that is scaled, and that in words."""
    if model.with_name(COPY_FILE).exists():
        path = model.with_name(_COPY_SCALING)
        scaling = Scaling(*read_npy(read_file(path))) if path.exists() else None
        view = ObservationView.of(model, seat, size)
        return view, scaling, "observations as its original had them"
    told, config = sidecar.read(model, sidecar.Sidecar), rl_zoo.config_of(model)
    frames = 1 if config is None else config.frames
    if config is not None:
        fits = ObservationView.fitting(seat, size, frames) is not None
        config.check_wrappers(model, fits, told.wrapped)
    # This comes first, since a wrong seat is likelier than wrong statistics.
    view = ObservationView.of(model, seat, size, frames)
    space = view.seat.original_spaces[0]
    if view.frames > 1 and not (isinstance(space, Box) and len(space.shape) == 1):
        raise _unstacked(model, view)
    normalised = saved is not None and sb3.had_vec_normalize(saved)
    return view, *scaling_for(model, view.seat, told, config, normalised)


def _unstacked(model: Path, view: ObservationView) -> InputError:
    return InputError(
        f"{model} reads {view.frames} frames at a time, which are stacked here only for vectors "
        "and networks that can be rebuilt. Name a game that stacks them."
    )


def _run_by_library(model: Path, content: bytes, saved: _Settings, seat: Seat) -> Player:
    actions = sb3.setting(saved, "action_space")
    saved_spaces.check_actions(model, actions, seat, same_bounds=False)
    size = sum(part.size for part in sb3.observed_parts(model, saved, seat))
    view, scaling, in_words = _seen(model, seat, size, saved)
    if view.frames > 1:
        raise _unstacked(model, view)
    contents = {MODEL_NAMES[0]: content}
    if scaling is not None:
        np.save(stream := io.BytesIO(), np.stack(scaling))
        contents[_COPY_SCALING] = stream.getvalue()
    make_actor = partial(Sb3Actor, content, view, scaling)
    fingerprint = digest_of([content], scaling)
    player = LibraryPlayer(
        model, seat, make_actor, sb3.classes_in(saved), fingerprint, contents, MODEL_NAMES[0]
    )
    tell_how(model, "its own library is run", in_words, view.in_words, "actions as `predict` gives")
    return player


def models_at(path: Path) -> list[Path]:
    if not path.is_dir():
        known = first_bytes(path, 6).startswith((_ZIP, _PICKLE, _NPY))
        return [path] if known or path.suffix.lower() in (".zip", ".pkl") else []
    usual = (folder / name for folder in (path / FINAL_FOLDER, path) for name in MODEL_NAMES)
    return [model for model in usual if model.is_file()][:1] or sorted(path.glob("*.zip"))
