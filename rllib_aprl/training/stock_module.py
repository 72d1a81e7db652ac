"""A policy as an RLModule that RLlib's stock runners play, and its stock PPO trains on."""

from typing import Any

import numpy as np
import torch
import tree
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor

from rllib_aprl.errors import InputError
from rllib_aprl.games import Seat
from rllib_aprl.games.legal_moves import ACTION_MASK
from rllib_aprl.games.spaces import by_entry, observation_row
from rllib_aprl.policies import Player
from rllib_aprl.policies.distributions import masked
from rllib_aprl.policies.importers.saved_spaces import has_start
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.policies.networks import ActorCritic, Branch, NetworkSpec

Batch = dict[str, Any]

_LEAST_LOG_STD = -20.0  # of a policy with no noise, which torch's Gaussian cannot be


def module_spec(player: Player, name: str, seat: Seat, normalize_actions: bool) -> RLModuleSpec:
    """All that it needs is in its `model_config`, as plain data."""
    spec = player.network.architecture if isinstance(player, NetworkPlayer) else None
    if not (isinstance(player, NetworkPlayer) and spec and spec.trainable) or spec.squashed_into:
        raise InputError(f"'{name}' is not a network of a form that PPO trains. Export it as ONNX.")
    observations, actions = seat.original_spaces
    if not isinstance(actions, Box | Discrete | MultiDiscrete) or has_start(actions):
        raise InputError(f"RLlib's modules cannot act in {actions}. Export '{name}' as ONNX.")
    stretches = normalize_actions and isinstance(actions, Box) and actions.is_bounded()
    settings = {
        "architecture": spec.model_dump(),
        "weights": {key: t.numpy().copy() for key, t in player.network.state_dict().items()},
        "seen_space": observations,
        "legal_entries": seat.legal_entries,
        "bounds": np.array(seat.action_bounds, np.float32) if stretches else None,
        "max_seq_len": 20,
    }
    return RLModuleSpec(PolicyModule, model_config=settings)


class PolicyModule(TorchRLModule, ValueFunctionAPI):
    """Takes the game's own observations, or flat rows of them, and scales them itself.

    It keeps to the legal moves that they show, or that a column `action_mask` does.
    """

    def setup(self) -> None:
        settings = self.model_config
        self.network = ActorCritic(NetworkSpec(**settings["architecture"]))
        self.network.load_state_dict({k: torch.tensor(v) for k, v in settings["weights"].items()})
        self.network.log_std.data.clamp_(min=_LEAST_LOG_STD)

    def get_initial_state(self) -> Batch:
        sizes = {name: branch.memory_size for name, branch in self._branches.items()}
        return {name: np.zeros(size, np.float32) for name, size in sizes.items() if size}

    def compute_values(self, batch: Batch, embeddings: Any = None) -> Tensor:
        network, read = self.network, self.network.read(self._rows(batch))
        features, _ = self._trunk("policy" if network.architecture.shared else "value", read, batch)
        values: Tensor = network.value.head(features)
        return values.squeeze(-1)

    def _forward(self, batch: Batch, **kwargs: Any) -> Batch:
        read = self.network.read(rows := self._rows(batch))
        features, memory = self._trunk("policy", read, batch)
        outputs = self.network.distribution_from(features, read)
        if self.network.architecture.choices:
            outputs = masked(outputs, self._legal(batch, rows))
        elif (bounds := self.model_config["bounds"]) is not None:  # RLlib stretches ±1 to these
            (low, high), (mean, log_std) = torch.tensor(bounds), outputs.chunk(2, dim=-1)
            reach = (high - low) / 2
            outputs = torch.cat([(mean - low) / reach - 1, log_std - reach.log()], dim=-1)
        if not self.is_stateful():
            return {Columns.ACTION_DIST_INPUTS: outputs}
        state = {"policy": memory}
        if self.network.value.memory_size:
            state["value"] = self._trunk("value", read, batch)[1]
        return {Columns.ACTION_DIST_INPUTS: outputs, Columns.STATE_OUT: state}

    @property
    def _branches(self) -> dict[str, Branch]:
        return {"policy": self.network.policy, "value": self.network.value}

    def _trunk(self, name: str, read: Tensor, batch: Batch) -> tuple[Tensor, Tensor | None]:
        """A value that read more in training gets zeros for that, which were its means."""
        if name == "value" and (size := self.network.architecture.context_size):
            read = torch.nn.functional.pad(read.float(), (0, size))
        if not self.is_stateful():
            return self._branches[name].trunk(read, None)
        starts = torch.zeros(read.shape[:2])
        return self._branches[name].trunk(read, batch[Columns.STATE_IN][name], starts)

    def _rows(self, batch: Batch) -> Tensor:
        """A stateful module's have a time axis too."""
        seen, space = batch[Columns.OBS], self.model_config["seen_space"]
        leading = tree.flatten(seen)[0].shape[: 1 + self.is_stateful()]
        size, count = self.network.architecture.observation_size, leading.numel()
        if isinstance(seen, Tensor) and seen.numel() == count * size:
            return seen.reshape(*leading, size).float()
        parts = [
            p.reshape(count, *p.shape[len(leading) :]).cpu().numpy() for p in tree.flatten(seen)
        ]
        each = (tree.unflatten_as(seen, list(own)) for own in zip(*parts, strict=True))
        rows = np.stack([observation_row(space, observation) for observation in each])
        return torch.from_numpy(rows).reshape(*leading, size).to(self.network.log_std.device)

    def _legal(self, batch: Batch, rows: Tensor) -> Tensor | None:
        if ACTION_MASK in batch:
            shown = batch[ACTION_MASK].reshape(*rows.shape[:-1], -1)
        elif (entries := self.model_config["legal_entries"]) is not None:
            shown = rows[..., list(entries)]
        else:
            return None
        entries = by_entry(shown.cpu().numpy() > 0, self.network.architecture.choices or ())
        legal = [each | ~each.any(axis=-1, keepdims=True) for each in entries]  # none means any
        return torch.from_numpy(np.concatenate(legal, axis=-1)).to(rows.device)
