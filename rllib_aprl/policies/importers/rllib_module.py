"""Runs an RLModule that cannot be rebuilt from its weights. Its pickles are code."""

import hashlib
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch
import tree
from gymnasium.spaces import Box

from rllib_aprl.arrays import Floats
from rllib_aprl.dice import Dice
from rllib_aprl.errors import InputError
from rllib_aprl.games import Seat
from rllib_aprl.games.own.guard import EnvContractError, Guard
from rllib_aprl.games.own.source import MAIN, Source
from rllib_aprl.games.spaces import observation_in
from rllib_aprl.policies.base import Player
from rllib_aprl.policies.importers.containers import read_file
from rllib_aprl.policies.importers.parcel import Parcel
from rllib_aprl.policies.importers.python_player import PythonPlayer
from rllib_aprl.policies.importers.rllib_connectors import MAKER_FILE, Connectors


def run_module(folder: Path, class_name: str, connectors: Connectors, seat: Seat) -> Player:
    """Call only with the user's leave. `class_name` is empty if the class was saved whole."""
    source = Source.find(class_name.rpartition(".")[0] or MAIN)
    try:
        with Guard()(), torch.random.fork_rng([]):
            source.load()  # so that a file in the working directory is found
            module = pickle.loads(read_file(folder / MAKER_FILE))["class"].from_checkpoint(folder)
            actor = ModuleActor(module.eval(), connectors, seat)
    except EnvContractError as error:
        raise InputError(f"Opening {folder} {error}.") from error
    digest = hashlib.sha256(b"".join(map(read_file, sorted(folder.glob("*.pkl")))))
    if (scaling := connectors.scaling) is not None:
        digest.update(np.hstack([scaling.mean, scaling.std, scaling.clip]).tobytes())
    return PythonPlayer(Parcel(actor, source, fingerprint=digest.hexdigest()), seat, str(folder))


class ModuleActor:
    """The memory is the module's state less its initial state, so that a blank one is that."""

    def __init__(self, module: Any, connectors: Connectors, seat: Seat) -> None:
        self._module = module
        self._connectors = connectors
        self._seat = seat
        self._initial = tree.map_structure(np.float32, module.get_initial_state())
        self._sizes = [part.size for part in tree.flatten(self._initial)]
        self.memory_size = sum(self._sizes)

    def act(self, observations: Floats, memory: Floats, dice: Dice | None) -> Any:
        module, games = self._module, len(observations)
        batch = {"obs": self._shown(observations)}
        if self.memory_size:  # such a module also wants an axis of time
            batch = tree.map_structure(lambda part: part[:, None], batch)
            batch["state_in"] = self._state(memory)
        batch = tree.map_structure(torch.tensor, batch)
        outputs = (module.forward_inference if dice is None else module.forward_exploration)(batch)
        actions = outputs["actions"] if "actions" in outputs else self._draw(outputs, games, dice)
        actions = np.asarray(actions, np.float32).reshape(games, -1)
        if self._connectors.stretches:
            low, high = self._seat.action_bounds
            actions = low + (high - low) * (actions + 1) / 2
        if not self.memory_size:
            return actions
        pairs = zip(tree.flatten(outputs["state_out"]), tree.flatten(self._initial), strict=True)
        return actions, np.hstack([(new.numpy() - old).reshape(games, -1) for new, old in pairs])

    def _shown(self, rows: Floats) -> Any:
        if (scaling := self._connectors.scaling) is not None:
            rows = ((rows - scaling.mean) / scaling.std).clip(-scaling.clip, scaling.clip)
        space = self._module.observation_space
        if isinstance(space, Box):
            return rows.reshape(len(rows), *space.shape).astype(np.float32)
        singly = [observation_in(space, row) for row in rows]
        return tree.map_structure(lambda *parts: np.stack(parts), *singly)

    def _state(self, memory: Floats) -> Any:
        parts = np.split(memory, np.cumsum(self._sizes)[:-1], axis=1)
        pairs = zip(parts, tree.flatten(self._initial), strict=True)
        whole = [part.reshape(len(memory), *initial.shape) + initial for part, initial in pairs]
        return tree.unflatten_as(self._initial, whole)

    def _draw(self, outputs: dict[str, Any], games: int, dice: Dice | None) -> Any:
        parameters = outputs["action_dist_inputs"].reshape(games, -1)
        if dice is not None:
            return self._module.get_exploration_action_dist_cls().from_logits(parameters).sample()
        kind = self._module.get_inference_action_dist_cls()
        return kind.from_logits(parameters).to_deterministic().sample()
