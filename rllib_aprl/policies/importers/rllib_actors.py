"""Asks an RLlib module, or a policy of its old API stack, for its actions."""

import importlib
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch
import tree
from gymnasium.spaces import Box, Space, flatdim

from rllib_aprl.arrays import Bools, Floats
from rllib_aprl.dice import Dice
from rllib_aprl.games import Seat
from rllib_aprl.games.spaces import observation_in
from rllib_aprl.policies.base import one_hot
from rllib_aprl.policies.distributions import among_legal, choose, masked, probabilities
from rllib_aprl.policies.importers.containers import read_file
from rllib_aprl.policies.importers.rllib_connectors import MAKER_FILE, Connectors
from rllib_aprl.policies.importers.saved_spaces import ObservationView

_SCORES = "action_dist_inputs"


class _Actor:
    """The memory is the network's state less its initial state, so that a blank one is that."""

    def __init__(
        self, path: Path, space: Space[Any], initial: Any, connectors: Connectors, seat: Seat
    ) -> None:
        self._space, self._seat = space, seat
        self._view = ObservationView.of(path, seat, flatdim(space))
        self._scaling, self._stretches = connectors.scaling_of(self._view), connectors.stretches
        self._initial = tree.map_structure(np.float32, initial)
        self._sizes = [part.size for part in tree.flatten(self._initial)]
        self.memory_size = sum(self._sizes)

    def _probabilities(self, scores: Any, greedy: bool, legal: Bools) -> Floats | None:
        if scores is None or np.prod(scores.shape) != legal.size:
            return None
        choices = self._seat.choices or ()
        scores = among_legal(np.asarray(scores).reshape(legal.shape), legal)
        if greedy:
            return one_hot(choose(choices, scores, None), choices)
        return probabilities(choices, scores)

    def _shown(self, observations: Floats) -> Any:
        rows = observations[:, self._view.columns]
        rows = rows if self._scaling is None else self._scaling(rows)
        if isinstance(self._space, Box):
            return rows.reshape(len(rows), *self._space.shape).astype(np.float32)
        singly = [observation_in(self._space, row) for row in rows]
        return tree.map_structure(lambda *parts: np.stack(parts), *singly)

    def _state(self, memory: Floats) -> Any:
        parts = np.split(memory, np.cumsum(self._sizes)[:-1], axis=1)
        pairs = zip(parts, tree.flatten(self._initial), strict=True)
        whole = [part.reshape(len(memory), *initial.shape) + initial for part, initial in pairs]
        return tree.unflatten_as(self._initial, whole)

    def _answer(self, actions: Any, state: Any, games: int) -> Any:
        actions = np.asarray(actions, np.float32).reshape(games, -1)
        if self._stretches:
            low, high = self._seat.action_bounds
            actions = low + (high - low) * (actions + 1) / 2
        if not self.memory_size:
            return actions
        pairs = zip(tree.flatten(state), tree.flatten(self._initial), strict=True)
        return actions, np.hstack(
            [(np.asarray(new) - old).reshape(games, -1) for new, old in pairs]
        )


class ModuleActor(_Actor):
    def __init__(self, folder: Path, connectors: Connectors, seat: Seat) -> None:
        module = pickle.loads(read_file(folder / MAKER_FILE))["class"].from_checkpoint(folder)
        self._module = module.eval()
        initial = module.get_initial_state()
        super().__init__(folder, module.observation_space, initial, connectors, seat)

    def act(
        self, observations: Floats, memory: Floats, dice: Dice | None, legal: Bools | None = None
    ) -> Any:
        module, games, batch = self._module, len(observations), self._batch(observations, memory)
        if hasattr(module, "epsilon_schedule"):  # DQN explores only in training
            outputs = module.compute_q_values(batch)
            values = among_legal(outputs["qf_preds"].reshape(games, -1).numpy(), legal)
            actions = choose(self._seat.choices or (), values, None)
            return self._answer(actions, outputs.get("state_out"), games)
        outputs = (module.forward_inference if dice is None else module.forward_exploration)(batch)
        if "actions" in outputs and (legal is None or _SCORES not in outputs):
            actions = outputs["actions"]
        else:
            actions = self._draw(outputs[_SCORES].reshape(games, -1), dice, legal)
        return self._answer(actions, outputs.get("state_out"), games)

    def probabilities(self, observations: Floats, memory: Floats, legal: Bools) -> Floats | None:
        module, batch = self._module, self._batch(observations, memory)
        if hasattr(module, "epsilon_schedule"):
            return self._probabilities(module.compute_q_values(batch)["qf_preds"], True, legal)
        return self._probabilities(module.forward_exploration(batch).get(_SCORES), False, legal)

    def _batch(self, observations: Floats, memory: Floats) -> Any:
        batch = {"obs": self._shown(observations)}
        if self.memory_size:  # such a module also wants an axis of time
            batch = tree.map_structure(lambda part: part[:, None], batch)
            batch["state_in"] = self._state(memory)
        return tree.map_structure(torch.tensor, batch)

    def _draw(self, parameters: torch.Tensor, dice: Dice | None, legal: Bools | None) -> Any:
        if legal is not None and legal.shape == parameters.shape:
            parameters = masked(parameters, torch.tensor(legal))
        if dice is not None:
            return self._module.get_exploration_action_dist_cls().from_logits(parameters).sample()
        kind = self._module.get_inference_action_dist_cls()
        return kind.from_logits(parameters).to_deterministic().sample()


class PolicyActor(_Actor):
    def __init__(self, file: Path, content: bytes, connectors: Connectors, seat: Seat) -> None:
        # By name, since only training depends on Ray.
        kind = importlib.import_module("ray.rllib.policy.policy").Policy
        self._policy = policy = kind.from_state(pickle.loads(content))
        self._greedy = hasattr(policy.model, "get_q_value_distributions")
        initial = policy.get_initial_state()
        super().__init__(file, policy.observation_space, initial, connectors, seat)

    def act(
        self, observations: Floats, memory: Floats, dice: Dice | None, legal: Bools | None = None
    ) -> Any:
        dice = None if self._greedy else dice
        choices = self._seat.choices
        actions, state, scores = self._ask(observations, memory, explore=dice is not None)
        if choices and np.shape(scores) == (len(observations), sum(choices)):
            actions = choose(choices, among_legal(scores, legal), dice)
        return self._answer(actions, state, len(observations))

    def probabilities(self, observations: Floats, memory: Floats, legal: Bools) -> Floats | None:
        return self._probabilities(self._ask(observations, memory, False)[2], self._greedy, legal)

    def _ask(self, observations: Floats, memory: Floats, explore: bool) -> tuple[Any, Any, Any]:
        """Its actions, its next state, and its scores if it gives any."""
        state = self._state(memory) if self.memory_size else None
        actions, state, extras = self._policy.compute_actions(
            self._shown(observations), state, explore=explore
        )
        return actions, state, extras.get("q_values", extras.get(_SCORES))
