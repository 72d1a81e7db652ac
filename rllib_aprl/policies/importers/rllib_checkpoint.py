"""Finds the policy in a checkpoint of a user's own RLlib training."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from rllib_aprl.errors import InputError
from rllib_aprl.games import Game, Seat
from rllib_aprl.games.base import seat_name
from rllib_aprl.policies.base import Player
from rllib_aprl.policies.importers import rllib_connectors, rllib_networks, saved_spaces
from rllib_aprl.policies.importers.containers import read_data, read_file, reading
from rllib_aprl.policies.importers.inert import Record, fields_of
from rllib_aprl.policies.importers.library_player import LibraryPlayer, check_may_run, digest_of
from rllib_aprl.policies.importers.messages import SAMPLED, UnsupportedError, tell_how
from rllib_aprl.policies.importers.rebuilding import player_from
from rllib_aprl.policies.importers.rllib_actors import ModuleActor, PolicyActor
from rllib_aprl.policies.importers.rllib_connectors import MAKER_FILE, Connectors
from rllib_aprl.policies.importers.saved_spaces import ObservationView
from rllib_aprl.policies.networks import ActorCritic

# From an algorithm's checkpoint to its policies, in the new API stack and in the old.
MODULES, POLICIES = ("learner_group", "learner", "rl_module"), ("policies",)
DEFAULT_POLICY = "default_policy"

_MARK, _MODULE_FILE, _POLICY_FILE = "rllib_checkpoint.json", "module_state.pkl", "policy_state.pkl"
_WHAT = "an RLlib checkpoint"


def recognises(path: Path) -> bool:
    return any((path / name).is_file() for name in (_MARK, _MODULE_FILE, _POLICY_FILE))


def load(path: Path, game: Game, seat: Seat) -> Player:
    folder = _policy_folder(path, seat)
    return (_old_policy if (folder / _POLICY_FILE).is_file() else _module)(folder, seat)


def _policy_folder(path: Path, seat: Seat) -> Path:
    """The only policy, or the one that is called after the seat."""
    patterns = (
        "/".join((*MODULES, "*", _MODULE_FILE)),
        "/".join((*POLICIES, "*", _POLICY_FILE)),
        f"*/{_MODULE_FILE}",
        _MODULE_FILE,
        _POLICY_FILE,
    )
    found = next(filter(None, (sorted(path.glob(pattern)) for pattern in patterns)), [])
    folders = [file.parent for file in found]
    if not folders:
        raise InputError(
            f"{path} is an RLlib checkpoint with no {_MODULE_FILE} or {_POLICY_FILE} in it, and "
            "only those are read here. If it is whole, save it again with today's Ray and without "
            "msgpack."
        )
    named = [folder for folder in folders if seat_name(folder.name) == seat.name]
    if len(folders) > 1 and len(named) != 1:
        raise InputError(
            f"{path} holds the policies {', '.join(folder.name for folder in folders[:20])}. Name "
            f"the folder of the one that plays '{seat.name}', such as {folders[0]}."
        )
    return (named or folders)[0]


def _old_policy(folder: Path, seat: Seat) -> Player:
    with reading(file := folder / _POLICY_FILE, _WHAT):
        state = read_data(file)
        connectors = rllib_connectors.of_policy(folder, state, seat)
        try:
            network = rllib_networks.of_policy(folder, state, seat, connectors.stretches)
            return _rebuilt(folder, network, connectors, seat)
        except UnsupportedError as error:
            check_may_run(error)
        model = fields_of(state["policy_spec"]["config"]["model"]).get("custom_model")
        make_actor = partial(PolicyActor, file, read_file(file), connectors, seat)
        return _run_by_library(file, [file], folder, make_actor, model, connectors, seat)


def _module(folder: Path, seat: Seat) -> Player:
    inside = folder.parent.parts[-len(MODULES) :] == MODULES
    with reading(folder, _WHAT):
        algorithm = folder.parents[len(MODULES)] if inside else None
        connectors = rllib_connectors.of_algorithm(algorithm, folder, seat)
        maker, file = read_data(folder / MAKER_FILE), folder / _MODULE_FILE
        # Flattening has left no trace of a start in the module's own observation space.
        saved_spaces.check_start(folder, seat, saved_spaces.OBSERVATIONS)
        actions = maker["ctor_args_and_kwargs"][1].get("action_space")
        saved_spaces.check_start(folder, seat, saved_spaces.ACTIONS, actions)
        try:
            network = rllib_networks.of_module(folder, maker, file, seat, connectors.stretches)
            return _rebuilt(folder, network, connectors, seat)
        except UnsupportedError as error:
            check_may_run(error)
        paths = [*folder.glob("*.pkl"), *folder.glob("*.json"), *connectors.files]
        make_actor, root = partial(ModuleActor, folder, connectors, seat), algorithm or folder
        return _run_by_library(file, paths, root, make_actor, maker["class"], connectors, seat)


def _rebuilt(folder: Path, network: ActorCritic, connectors: Connectors, seat: Seat) -> Player:
    view = ObservationView.of(folder, seat, network.architecture.observation_size)
    return player_from(folder, network, view, connectors.scaling_of(view), connectors.in_words)


def _run_by_library(
    file: Path,
    paths: list[Path],
    root: Path,
    make_actor: Callable[[], Any],
    own_class: Any,
    connectors: Connectors,
    seat: Seat,
) -> Player:
    """A run's copy has those `paths` as they lie below `root`. `file` has the weights."""
    contents = {_MARK: b"{}"} | {p.relative_to(root).as_posix(): read_file(p) for p in paths}
    pickles = map(read_file, sorted(file.parent.glob("*.pkl")))
    player = LibraryPlayer(
        file,
        seat,
        make_actor,
        [own_class.name] if isinstance(own_class, Record) else [],
        digest_of(pickles, connectors.scaling),
        contents,
        file.relative_to(root).as_posix(),
    )
    tell_how(file.parent, "its own code is run", connectors.in_words, f"actions {SAMPLED}")
    return player
