"""Exported policies: a JSON description beside safetensors weights. Neither can hold code."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from pydantic import BaseModel, Field, ValidationError

from rllib_aprl import files, machine
from rllib_aprl.errors import InputError
from rllib_aprl.games import Game, Seat
from rllib_aprl.policies.base import Player
from rllib_aprl.policies.composite import NoiseBall
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.policies.networks import ActorCritic, NetworkSpec

FORMAT_VERSION = 1
DESCRIPTION_FILE = "policy.json"
WEIGHTS_FILE = "weights.safetensors"
BASE_FOLDER, ORIGIN_FOLDER = "base", "origin"
COPY_FILE = "copy.json"  # in place of a description, beside a player's own files
ONNX_COPY = "policy.onnx"  # such a file
MAX_WEIGHTS_BYTES = 1 << 30

_FIX = "Copy or export the policy again."


class Ball(BaseModel):
    """The network only corrects another player's actions."""

    epsilon: float = Field(ge=0, le=1e6)
    # A built-in name or a Python object's, never a path. Without one, it lies in `BASE_FOLDER`.
    base: str | None = Field(
        pattern=r"^(zoo:\d+|zero|random|constant:[^/\\]+|(python|bot):.+:[^/\\]+|object:\w+@\w+)$"
    )


class PolicyDescription(BaseModel):
    format_version: int = FORMAT_VERSION
    game: str
    family: str
    seat: str
    # In a user's game, whose spaces can change under one name: what they were.
    layout: str | None = None
    label: str | None = Field(default=None, max_length=40)  # what figures call it
    steps: int | None  # of training, if known
    architecture: NetworkSpec
    ball: Ball | None = None
    weights_sha256: str
    versions: dict[str, str]


def needs_copy(player: Player, name: str) -> bool:
    """Whether its name may come to mean something else. A zoo policy's checksum is fixed."""
    can_be_copied = isinstance(player, NetworkPlayer | NoiseBall) or bool(player.own_files())
    return can_be_copied and not name.startswith("zoo:")


def export_policy(
    folder: Path,
    player: Player,
    game: Game,
    seat: Seat,
    steps: int | None,
    label: str | None = None,
    origin: Mapping[str, bytes] | None = None,
) -> None:
    """`origin` has the files of the model that it was trained on from. Playing never reads them."""
    if own_files := player.own_files():
        _copy_files(folder, own_files, label)
        return
    ball = base = None
    if isinstance(player, NoiseBall):
        base = player.base if needs_copy(player.base, player.base_name) else None
        ball = Ball(epsilon=player.epsilon, base=None if base else player.base_name)
        player = player.corrector
    assert isinstance(player, NetworkPlayer)
    network = player.network
    weights = safetensors.torch.save(network.state_dict())
    description = PolicyDescription(
        game=game.name,
        family=game.family,
        seat=seat.name,
        layout=seat.layout if game.own else None,
        label=label,
        steps=steps,
        architecture=network.architecture,
        ball=ball,
        weights_sha256=hashlib.sha256(weights).hexdigest(),
        versions=machine.versions(),
    )
    with files.folder_aside(folder) as aside:
        files.write_bytes(aside / WEIGHTS_FILE, weights)
        files.write_json(aside / DESCRIPTION_FILE, description.model_dump(mode="json"))
        for name, content in (origin or {}).items():
            files.write_bytes(aside / ORIGIN_FOLDER / name, content)
        if base is not None:
            export_policy(aside / BASE_FOLDER, base, game, seat, None)


def _copy_files(folder: Path, contents: dict[str, bytes], label: str | None) -> None:
    with files.folder_aside(folder) as aside:
        for name, content in contents.items():
            files.write_bytes(aside / name, content)
        files.write_json(aside / COPY_FILE, {"format_version": FORMAT_VERSION, "label": label})


def read_copy_label(folder: Path) -> str | None:
    label = files.read_versioned_json(folder / COPY_FILE, FORMAT_VERSION).get("label")
    return label[:40] if isinstance(label, str) else None


def read_description(folder: Path) -> PolicyDescription:
    path = folder / DESCRIPTION_FILE
    try:
        return PolicyDescription.model_validate(files.read_versioned_json(path, FORMAT_VERSION))
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"]))
        cause = problem["msg"].removeprefix("Value error, ")
        raise InputError(f"{path} is damaged ({key}: {cause}). {_FIX}") from error


def read_policy(folder: Path, game: Game, seat: Seat) -> ActorCritic:
    """The network in `folder`, provided that it was made to play `seat` in `game`."""
    description = read_description(folder)
    _check_fit(folder, description, game, seat)
    path = folder / WEIGHTS_FILE
    weights = files.read_limited(path, MAX_WEIGHTS_BYTES)
    if hashlib.sha256(weights).hexdigest() != description.weights_sha256:
        raise InputError(f"{path} is damaged: its SHA-256 is not the one recorded. {_FIX}")
    # On the meta device a description that claims huge layers allocates nothing.
    with torch.device("meta"):
        network = ActorCritic(description.architecture)
    try:
        tensors = {name: t.float() for name, t in safetensors.torch.load(weights).items()}
        network.load_state_dict(tensors, strict=True, assign=True)
    except (safetensors.SafetensorError, RuntimeError) as error:
        raise InputError(f"{path} does not hold the network described. {_FIX}") from error
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError(f"{path} holds weights that are not finite. Use an earlier checkpoint.")
    return network


def _check_fit(folder: Path, description: PolicyDescription, game: Game, seat: Seat) -> None:
    if description.family != game.family:
        raise InputError(
            f"{folder} is a policy for {description.game}, so it cannot play {game.name}. "
            "Name that game, or another player."
        )
    if description.layout not in (None, seat.layout):
        raise InputError(
            f"{folder} was trained as {description.seat}, with {description.layout}, but "
            f"{seat.name} in {game.name} has {seat.layout}. Check the victim's seat and the "
            "game's arguments."
        )
    if description.seat != seat.name and not (game.symmetric or description.layout):
        raise InputError(
            f"{folder} plays the {description.seat} in {game.name}, not the {seat.name}. "
            "Swap the players, or name the other seat as the victim's."
        )
    sizes = (description.architecture.observation_size, description.architecture.action_size)
    appended = seat.action_size if description.ball else 0
    expected = (seat.observation_size + appended, seat.action_size)
    if sizes != expected or description.architecture.choices != seat.choices:
        raise InputError(
            f"{folder} has {sizes} observations and actions, but {game.name} has {expected}. {_FIX}"
        )
