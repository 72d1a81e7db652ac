"""Plays a saved model through its own library, where it cannot be rebuilt. Its pickles are code."""

import hashlib
import json
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rllib_aprl.errors import InputError
from rllib_aprl.games import Seat
from rllib_aprl.games.own.guard import EnvContractError, Guard
from rllib_aprl.games.own.source import MAIN, Source
from rllib_aprl.policies.importers import sidecar
from rllib_aprl.policies.importers.messages import UnsupportedError
from rllib_aprl.policies.importers.weights import Scaling
from rllib_aprl.policies.python.batched import PythonPlayer
from rllib_aprl.policies.python.parcel import Parcel
from rllib_aprl.policies.trust import check_trusted

_LIBRARIES = ("stable_baselines3", "sb3_contrib", "ray", "torch")


def check_may_run(refusal: UnsupportedError) -> None:
    check_trusted(
        f"{refusal.path} has {refusal.feature}, so only its own library can play it, and that "
        "runs code from the file."
    )


def digest_of(contents: Iterable[bytes], scaling: Scaling | None) -> str:
    digest = hashlib.sha256(b"".join(contents))
    digest.update(b"" if scaling is None else np.hstack(scaling).tobytes())
    return digest.hexdigest()


class LibraryPlayer(PythonPlayer):
    def __init__(
        self,
        file: Path,
        seat: Seat,
        make_actor: Callable[[], Any],
        classes: Iterable[str],
        fingerprint: str,
        contents: dict[str, bytes],
        copy_name: str,
    ) -> None:
        """Make one only after `check_may_run`.

        `classes` has the full names of those that `file` refers to. `contents` are the files of a
        run's copy, among which `file` is called `copy_name`.
        """
        self._contents = dict(contents)
        if (code := sidecar.read(file, sidecar.Sidecar).code) is not None:
            source = Source.find(str(file.parent / Path(code).expanduser()))
            said = json.dumps({"code": str((file.parent / Path(code).expanduser()).resolve())})
            self._contents[copy_name + sidecar.SUFFIX] = said.encode()
        else:
            own = (name for name in classes if name.partition(".")[0] not in ("", *_LIBRARIES))
            source = Source.find(next(own, "").rpartition(".")[0] or MAIN)
        make = partial(_made, file=file, make_actor=make_actor)
        super().__init__(Parcel(make(source)[0], source, make, fingerprint), seat, str(file))

    def own_files(self) -> dict[str, bytes]:
        return self._contents


def _made(source: Source, file: Path, make_actor: Callable[[], Any]) -> tuple[Any, None]:
    try:
        with Guard()(), torch.random.fork_rng([]):
            source.load()  # so that a file in the working directory is found
            return make_actor(), None
    except EnvContractError as error:
        raise InputError(
            f"Opening {file} {error}. If it needs a file of yours that defines or registers its "
            f"classes, name that: {sidecar.way_out(file, 'code', 'PATH/networks.py')}"
        ) from error
