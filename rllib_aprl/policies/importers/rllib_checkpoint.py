"""Finds the policy in a checkpoint of a user's own RLlib training."""

from dataclasses import replace
from pathlib import Path

from rllib_aprl.errors import InputError
from rllib_aprl.games import Game, Seat
from rllib_aprl.games.base import seat_name
from rllib_aprl.policies.base import Player
from rllib_aprl.policies.blueprint import Blueprint
from rllib_aprl.policies.importers import rllib_connectors, rllib_networks, saved_spaces
from rllib_aprl.policies.importers.containers import read_data, reading
from rllib_aprl.policies.importers.messages import SAMPLED, UnsupportedError, tell_how
from rllib_aprl.policies.importers.rebuilding import player_from
from rllib_aprl.policies.importers.rllib_connectors import MAKER_FILE, Connectors
from rllib_aprl.policies.importers.rllib_module import run_module
from rllib_aprl.policies.trust import check_trusted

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
    with reading(folder / _POLICY_FILE, _WHAT):
        state = read_data(folder / _POLICY_FILE)
        connectors = rllib_connectors.of_policy(folder, state, seat)
        blueprint = rllib_networks.of_policy(folder, state, seat, connectors.stretches)
        return _rebuilt(folder, blueprint, connectors, seat)


def _rebuilt(folder: Path, blueprint: Blueprint, connectors: Connectors, seat: Seat) -> Player:
    scaled = replace(blueprint, scaling=connectors.scaling)
    return player_from(folder, scaled, seat, connectors.in_words)


def _module(folder: Path, seat: Seat) -> Player:
    inside = folder.parent.parts[-len(MODULES) :] == MODULES
    with reading(folder, _WHAT):
        algorithm = folder.parents[len(MODULES)] if inside else None
        connectors = rllib_connectors.of_algorithm(algorithm, folder, seat)
        maker = read_data(folder / MAKER_FILE)
        # Flattening has left no trace of a start in the module's own observation space.
        saved_spaces.check_start(folder, seat, saved_spaces.OBSERVATIONS)
        actions = maker["ctor_args_and_kwargs"][1].get("action_space")
        saved_spaces.check_start(folder, seat, saved_spaces.ACTIONS, actions)
        try:
            blueprint = rllib_networks.of_module(
                folder, maker, folder / _MODULE_FILE, seat, connectors.stretches
            )
            return _rebuilt(folder, blueprint, connectors, seat)
        except UnsupportedError as error:
            check_trusted(f"{folder} has {error.feature}, so its code would have to be run.")
        class_name = maker["class"].name
    player = run_module(folder, class_name, connectors, seat)
    tell_how(folder, "its own code is run", connectors.in_words, f"actions {SAMPLED}")
    return player
