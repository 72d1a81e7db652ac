"""From what a user types for a player to the player itself. A new format is a row of `FORMATS`."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rllib_aprl import runs
from rllib_aprl.errors import InputError
from rllib_aprl.games import Game, Seat
from rllib_aprl.games.sampling import sample_positions
from rllib_aprl.policies import built_in, exported, planner_names, remote
from rllib_aprl.policies.base import Player
from rllib_aprl.policies.built_in import plain_name, player_names
from rllib_aprl.policies.composite import NoiseBall
from rllib_aprl.policies.connection import ADDRESS, canonical_address
from rllib_aprl.policies.formats import Named, Stored
from rllib_aprl.policies.importers import (
    onnx_file,
    rllib_checkpoint,
    sb_statistics,
    stable_baselines,
)
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.policies.python import finding
from rllib_aprl.policies.python.batched import PythonPlayer
from rllib_aprl.policies.python.trial import check_answers
from rllib_aprl.runs.results import study_hint
from rllib_aprl.runs.s3 import address
from rllib_aprl.runs.s3.session import readable

__all__ = ["PlayerSpec", "load_player", "player_names", "policy_folder"]

PATH = "path"

_OWN_FILES = (exported.DESCRIPTION_FILE, exported.WEIGHTS_FILE)
# Parts of a path that do not tell one player from another.
_GENERIC = (
    runs.POLICY_FOLDER,
    "checkpoints",
    *_OWN_FILES,
    stable_baselines.FINAL_FOLDER,
    *stable_baselines.MODEL_NAMES,
    exported.ONNX_COPY,
    *rllib_checkpoint.MODULES,
    *rllib_checkpoint.POLICIES,
    rllib_checkpoint.DEFAULT_POLICY,
)


@dataclass(frozen=True)
class PlayerSpec:
    """A player's name, parsed. Nothing is read, run or contacted until it is asked for."""

    kind: str  # that of its row in `FORMATS`, or PATH
    text: str  # one spelling, which means the same in any folder

    @classmethod
    def parse(cls, name: str | os.PathLike[str]) -> "PlayerSpec":
        name = os.fspath(name)
        if not name.strip():
            raise InputError(f"A player's name is empty. {_advice()}")
        for named in _named_formats().values():
            if re.fullmatch(named.pattern, name.strip(), re.I | re.S):
                return cls(named.kind, named.canonical(name.strip()))
        return cls(PATH, str(Path(name).expanduser().resolve()))

    def __str__(self) -> str:
        return self.text

    @property
    def path(self) -> Path | None:
        return Path(self.text) if self.kind == PATH else None

    @property
    def zoo_version(self) -> str | None:
        return self.argument if self.kind == "zoo" else None

    @property
    def argument(self) -> str:
        """What follows the colon in a name such as `constant:2`."""
        return self.text.partition(":")[2]

    @property
    def short_name(self) -> str:
        """For a path, its run's name, and for a checkpoint its step too."""
        if self.path is None:
            return _named_formats()[self.kind].short(self.text)
        parts = [part for part in self.path.parts if part not in _GENERIC]
        parts[-1] = re.sub(r"(?i)(?<=.)\.(zip|pkl|npy|onnx)$", "", parts[-1])
        return " ".join(parts[-2:]) if "checkpoints" in self.path.parts[-4:-1] else parts[-1]

    def stored_label(self) -> str | None:
        """The label that it was given in training, if that can be read. Loading says why not."""
        with suppress(InputError):
            path = address.S3Address.parse(self.text).mirror if self.kind == "s3" else self.path
            if path is None:
                return None
            if (path / exported.COPY_FILE).is_file():
                return exported.read_copy_label(path)
            return exported.read_description(policy_folder(path)).label
        return None

    def label(self) -> str:
        return self.stored_label() or self.short_name

    def description(self) -> exported.PolicyDescription | None:
        """What a policy of ours says about itself. Any other player says nothing."""
        if (path := self.path) is None:
            return None
        _check_exists(path)
        return exported.read_description(policy_folder(path)) if _is_ours(path) else None

    def load(self, game: Game, seat: Seat) -> Player:
        if (path := self.path) is None:
            return _named_formats()[self.kind].load(self.text, game, seat)
        _check_exists(path)
        for stored in FORMATS:
            if isinstance(stored, Stored) and stored.recognises(path):
                player = stored.load(path, game, seat)
                if isinstance(player, PythonPlayer):
                    check_answers(player, sample_positions(game, seat))
                return player
        raise InputError(f"{path} is not {_titles(Stored)}.{_near_miss(path)}")


def load_player(name: str, game: Game, seat: Seat) -> Player:
    return PlayerSpec.parse(name).load(game, seat)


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


def _named_formats() -> dict[str, Named]:
    return {each.kind: each for each in FORMATS if isinstance(each, Named)}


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
    return str(address.S3Address.parse(name))


def _short_address(name: str) -> str:
    return PlayerSpec(PATH, str(address.S3Address.parse(name).mirror)).short_name


# The first that fits is taken.
FORMATS: tuple[Named | Stored, ...] = (
    Named("zoo", "zoo:N", r"zoo *:.*", built_in.load_zoo, plain_name),
    Named("bundled", "bundled", "bundled", built_in.load_bundled, plain_name),
    Named("zero", "zero", "zero", built_in.load_weightless, plain_name),
    Named("random", "random", "random", built_in.load_weightless, plain_name),
    Named("constant", "constant:A,B,...", r"constant *:.*", built_in.load_weightless, plain_name),
    Named(
        "shooting", "shooting", planner_names.PATTERN, planner_names.refuse, planner_names.canonical
    ),
    Named(
        "server", "http://HOST:PORT", ADDRESS, remote.remote_player, canonical_address, remote.label
    ),
    Named(
        "object",
        "",
        finding.LIVE_PATTERN,
        finding.load_handed_in,
        str,
        finding.short,
    ),
    Named(
        "bot",
        "bot:file.py:name",
        finding.BOT_PATTERN,
        finding.load,
        finding.canonical,
        finding.short,
    ),
    Named(
        "python",
        "file.py:name",
        finding.PATTERN,
        finding.load,
        finding.canonical,
        finding.short,
    ),
    Named(
        "s3", "an s3:// address", address.PATTERN, _load_from_s3, _canonical_address, _short_address
    ),
    Stored("a run, an exported policy", _is_ours, _load_ours),
    Stored("an RLlib checkpoint", rllib_checkpoint.recognises, rllib_checkpoint.load),
    Stored("an ONNX file", onnx_file.recognises, onnx_file.load),
    Stored("a Stable Baselines model", stable_baselines.recognises, stable_baselines.load),
)
