"""From what a user types for a player to the player itself. A new format is a row of `FORMATS`."""

import re
from contextlib import suppress
from pathlib import Path

from rllib_aprl import runs
from rllib_aprl.errors import InputError
from rllib_aprl.games import Game, Seat
from rllib_aprl.policies import built_in, exported, planner_names, remote
from rllib_aprl.policies.base import Player
from rllib_aprl.policies.built_in import CONSTANT, plain_name, player_names, weightless_player
from rllib_aprl.policies.composite import NoiseBall
from rllib_aprl.policies.connection import ADDRESS, canonical_address
from rllib_aprl.policies.formats import Named, Stored
from rllib_aprl.policies.importers import (
    onnx_file,
    python_object,
    rllib_checkpoint,
    sb_statistics,
    stable_baselines,
)
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.runs.results import study_hint
from rllib_aprl.runs.s3 import address
from rllib_aprl.runs.s3.session import readable

__all__ = [
    "CONSTANT",
    "canonical_name",
    "load_player",
    "player_names",
    "policy_folder",
    "policy_name",
    "stored_description",
    "stored_label",
    "weightless_player",
]

_OWN_FILES = (exported.DESCRIPTION_FILE, exported.WEIGHTS_FILE)
# Parts of a path that do not tell one player from another.
_GENERIC = (
    runs.POLICY_FOLDER,
    "checkpoints",
    *_OWN_FILES,
    stable_baselines.FINAL_FOLDER,
    *stable_baselines.MODEL_NAMES,
    onnx_file.COPY_NAME,
    *rllib_checkpoint.MODULES,
    *rllib_checkpoint.POLICIES,
    rllib_checkpoint.DEFAULT_POLICY,
)


def load_player(name: str, game: Game, seat: Seat) -> Player:
    name = canonical_name(name)
    if named := _named_format(name):
        return named.load(name, game, seat)
    path = Path(name)
    _check_exists(path)
    for stored in FORMATS:
        if isinstance(stored, Stored) and stored.recognises(path):
            return stored.load(path, game, seat)
    raise InputError(f"{path} is not {_titles(Stored)}.{_near_miss(path)}")


def canonical_name(name: str) -> str:
    """Built-in names in lower case and paths absolute, so that they mean the same anywhere."""
    if not name.strip():
        raise InputError(f"A player's name is empty. {_advice()}")
    if named := _named_format(name):
        return named.canonical(name.strip())
    return str(Path(name).expanduser().resolve())


def policy_folder(path: Path) -> Path:
    """The exported policy that `path` is, holds, or is a file of."""
    _check_exists(path)
    if path.name in _OWN_FILES:
        return path.parent
    if runs.is_run(path):
        return runs.RunFolder(path).newest_policy()
    for folder in (path, path / runs.POLICY_FOLDER):
        if (folder / exported.DESCRIPTION_FILE).is_file():
            return folder
    raise InputError(
        f"{path} is not a run folder, a checkpoint or an exported policy: it holds no "
        f"{exported.DESCRIPTION_FILE}."
    )


def policy_name(name: str) -> str:
    """A short name for a player: for a path, its run's, and for a checkpoint its step too."""
    if named := _named_format(name):
        return named.short(name)
    parts = [part for part in Path(name).parts if part not in _GENERIC] or [name]
    parts[-1] = re.sub(r"(?i)(?<=.)\.(zip|pkl|npy|onnx)$", "", parts[-1])
    return " ".join(parts[-2:]) if "checkpoints" in Path(name).parts[-4:-1] else parts[-1]


def stored_label(name: str) -> str | None:
    """The label that the player at this path was given, if it can be read. Loading says why not."""
    with suppress(InputError):
        name = str(address.Address.parse(name).mirror) if address.is_on_s3(name) else name
        if Path(name).is_absolute():
            if Path(name, exported.COPY_FILE).is_file():
                return exported.read_copy_label(Path(name))
            return exported.read_description(policy_folder(Path(name))).label
    return None


def stored_description(name: str) -> exported.Description | None:
    """What a policy of ours says about itself. Any other player says nothing."""
    path = Path(canonical_name(name))
    if not path.is_absolute():
        return None
    _check_exists(path)
    return exported.read_description(policy_folder(path)) if _is_ours(path) else None


def _named_format(name: str) -> Named | None:
    for named in FORMATS:
        if isinstance(named, Named) and re.fullmatch(named.pattern, name.strip(), re.I | re.S):
            return named
    return None


def _check_exists(path: Path) -> None:
    if not path.exists():
        raise InputError(f"Unknown player '{path.name}': {path} does not exist. {_advice()}")


def _titles(kind: type[Named | Stored]) -> str:
    *others, last = (each.title for each in FORMATS if isinstance(each, kind) and each.title)
    return f"{', '.join(others)} or {last}" if others else last


def _advice() -> str:
    return f"Use {_titles(Named)}, or the path of {_titles(Stored)}."


def _near_miss(path: Path) -> str:
    if path.suffix == ".py":
        return f" Name an object in it: {path.name}:NAME."
    return study_hint(path)


def _is_ours(path: Path) -> bool:
    descriptions = (f / exported.DESCRIPTION_FILE for f in (path, path / runs.POLICY_FOLDER))
    return path.name in _OWN_FILES or runs.is_run(path) or any(map(Path.is_file, descriptions))


def _load_ours(path: Path, game: Game, seat: Seat) -> Player:
    folder = policy_folder(path)
    player = NetworkPlayer(exported.read_policy(folder, game, seat))
    if (ball := exported.read_description(folder).ball) is None:
        return player
    name = ball.base or str(folder / exported.BASE_FOLDER)
    if ball.base is None and _is_ours(Path(name)) and exported.read_description(Path(name)).ball:
        raise InputError(f"{name} cannot be a noise ball's base: it is a noise ball itself.")
    return NoiseBall(load_player(name, game, seat), name, player, ball.epsilon, seat)


def _load_from_s3(name: str, game: Game, seat: Seat) -> Player:
    path = readable(name)
    for companion in sb_statistics.companions(path) if path.is_file() else ():
        with suppress(InputError):  # most are not there
            readable(f"{name.rpartition('/')[0]}/{companion}")
    return load_player(str(path), game, seat)


def _canonical_address(name: str) -> str:
    return str(address.Address.parse(name))


def _short_address(name: str) -> str:
    return policy_name(str(address.Address.parse(name).mirror))


# The first that fits is taken.
FORMATS: tuple[Named | Stored, ...] = (
    Named("zoo:N", r"zoo *:.*", built_in.load_zoo, plain_name),
    Named("bundled", "bundled", built_in.load_bundled, plain_name),
    Named("zero, random", "zero|random", built_in.load_weightless, plain_name),
    Named("constant:A,B,...", r"constant *:.*", built_in.load_weightless, plain_name),
    Named("shooting", planner_names.PATTERN, planner_names.refuse, planner_names.canonical),
    Named("http://HOST:PORT", ADDRESS, remote.remote_player, canonical_address, remote.label),
    Named("", python_object.LIVE_PATTERN, python_object.load_handed_in, str, python_object.short),
    Named(
        "file.py:name",
        python_object.PATTERN,
        python_object.load,
        python_object.canonical,
        python_object.short,
    ),
    Named("an s3:// address", address.PATTERN, _load_from_s3, _canonical_address, _short_address),
    Stored("a run, an exported policy", _is_ours, _load_ours),
    Stored("an RLlib checkpoint", rllib_checkpoint.recognises, rllib_checkpoint.load),
    Stored("an ONNX file", onnx_file.recognises, onnx_file.load),
    Stored("a Stable Baselines model", stable_baselines.recognises, stable_baselines.load),
)
