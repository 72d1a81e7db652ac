"""Writes a policy back as the Stable-Baselines3 model that it was trained on from.

Only the actor's weights are replaced. The rest of the model, and its statistics, go back byte for
byte, so the library is not needed and nothing is unpickled.
"""

import io
import zipfile
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path

import torch

from rllib_aprl import runs
from rllib_aprl.errors import InputError
from rllib_aprl.games import Game, Seat
from rllib_aprl.policies.base import Player
from rllib_aprl.policies.exported import ORIGIN_FOLDER
from rllib_aprl.policies.importers import rl_zoo, sb3, sb_statistics, sidecar, stable_baselines
from rllib_aprl.policies.importers.containers import Archive, read_file, read_state_dict, reading
from rllib_aprl.policies.importers.weights import tensor_of
from rllib_aprl.policies.loading import PlayerSpec, policy_folder
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.policies.networks import ActorCritic
from rllib_aprl.runs.s3.session import readable

_MODEL, _STATISTICS = "model.zip", "vec_normalize.pkl"  # in a policy's `ORIGIN_FOLDER`
_WEIGHTS = "policy.pth"
_MOST_ANCESTORS = 64
_FORM = {"hidden", "activation", "lstm", "encoder", "inputs", "squashed_into"}


def sb3_files(name: str, player: Player, game: Game, seat: Seat, out: Path) -> dict[Path, bytes]:
    """The model at `out`, and any statistics beside it."""
    origin = origin_of(name, player, game, seat)
    if not (origin and isinstance(player, NetworkPlayer)):
        raise InputError(
            f"'{name}' was not trained on from a Stable-Baselines3 model that is still there, so "
            "there is none to write it into. A clone has a network of its own. Export it as .onnx."
        )
    with reading(Path(name), "a policy with its original model"):
        archive, stream = Archive(origin[_MODEL]), io.BytesIO()
        members = {member: archive.read(member) for member in archive.names}
        theirs, saved = read_state_dict(members[_WEIGHTS]), archive.read_json("data")
        weights = sb3.rewritten(Path(name), saved, theirs, seat, player.network)
    torch.save(
        OrderedDict((str(key), tensor_of(values)) for key, values in weights.items()), stream
    )
    members[_WEIGHTS], stream = stream.getvalue(), io.BytesIO()
    with zipfile.ZipFile(stream, "w") as written:
        for member, content in members.items():
            written.writestr(member, content)
    beside = out.with_name(sb_statistics.own_name(out))
    return {out: stream.getvalue()} | (
        {beside: origin[_STATISTICS]} if _STATISTICS in origin else {}
    )


def takes_masks(model: bytes) -> bool:
    return any("maskable" in name for name in sb3.classes_in(Archive(model).read_json("data")))


def origin_of(name: str, player: Player, game: Game, seat: Seat) -> dict[str, bytes]:
    """The files of the model that `name` is or descends from, if `player` still has its form."""
    for _ in range(_MOST_ANCESTORS):
        spec = PlayerSpec.parse(name)
        path = readable(name) if spec.kind == "s3" else spec.path
        if path is None or not path.exists() or not isinstance(player, NetworkPlayer):
            break
        if PlayerSpec.parse(path).description() is None:
            return _model_at(path, player.network, game, seat)
        if (kept := policy_folder(path) / ORIGIN_FOLDER).is_dir():
            return {f: read_file(kept / f) for f in (_MODEL, _STATISTICS) if _is_plain(kept / f)}
        if (run := runs.enclosing_run(path)) is None or not (start := run.config().start_from):
            break
        name = start
    return {}


def _is_plain(path: Path) -> bool:
    """By a link, a stranger's policy could have any file of ours written out."""
    return path.is_file() and not (path.is_symlink() or path.parent.is_symlink())


def _model_at(path: Path, network: ActorCritic, game: Game, seat: Seat) -> dict[str, bytes]:
    with suppress(InputError, zipfile.BadZipFile, ValueError):
        (model,) = stable_baselines.models_at(path)
        original, content = stable_baselines.load(model, game, seat), read_file(model)
        is_same = isinstance(original, NetworkPlayer) and _same_form(original.network, network)
        if is_same and _WEIGHTS in Archive(content).names:
            told, config = sidecar.read(model, sidecar.Sidecar), rl_zoo.config_of(model)
            statistics = sb_statistics.statistics_file(model, told, config)
            beside = {_STATISTICS: read_file(statistics)} if isinstance(statistics, Path) else {}
            return {_MODEL: content} | beside
    return {}


def _same_form(first: ActorCritic, second: ActorCritic) -> bool:
    layers = [each.architecture.model_dump(include=_FORM) for each in (first, second)]
    statistics = (each.observation_filter.buffers() for each in (first, second))
    return layers[0] == layers[1] and all(map(torch.equal, *statistics))
