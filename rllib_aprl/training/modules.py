"""The two RLModules: the adversary, which learns, and the victim, which is frozen."""

import copy
from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor

from rllib_aprl.dice import Dice
from rllib_aprl.policies import Player
from rllib_aprl.policies.network_player import NetworkPlayer, torch_threads
from rllib_aprl.policies.networks import NOISELESS, ActorCritic

ADVERSARY = "adversary"
VICTIM = "victim"

Batch = dict[str, Any]


class AdversaryModule(TorchRLModule, ValueFunctionAPI):
    """Acts on raw observations, but trains on ones that were scaled when they were sampled.

    The statistics move between batches, and scaling again would change the probability ratios.
    Its `model_config` takes `architecture`, `log_std`, `seed` and `start`.
    """

    deterministic = False

    def setup(self) -> None:
        with torch.random.fork_rng(devices=[]), torch_threads(1):
            torch.manual_seed(self.model_config["seed"])
            self.network = ActorCritic(self.model_config["architecture"])
            self.network.initialise(self.model_config["log_std"])
        if (start := self.model_config["start"]) is not None:
            weights = start.state_dict()
            if (start.log_std <= NOISELESS).all():  # a statue would never try anything new
                weights["log_std"] = self.network.log_std
            self.network.load_state_dict(weights)
        self.player = NetworkPlayer(self.network)

    def _forward(self, batch: Batch, **kwargs: Any) -> Batch:
        scaled = self.network.observation_filter(batch[Columns.OBS])
        return self._forward_train({Columns.OBS: scaled})

    def _forward_train(self, batch: Batch, **kwargs: Any) -> Batch:
        return {Columns.ACTION_DIST_INPUTS: self.network.distribution(batch[Columns.OBS])[0]}

    def compute_values(self, batch: Batch, embeddings: Any = None) -> Tensor:
        values: Tensor = self.network.value(batch[Columns.OBS], None)[0]
        return values.squeeze(-1)


class FrozenModule(TorchRLModule):
    """Any player, with nothing to train. Its `model_config` takes `player` and `deterministic`.

    The player is part of the module's spec, so a runner holds the right one from its first moment,
    also when it replaces a lost runner.
    """

    def setup(self) -> None:
        self.player: Player = copy.deepcopy(self.model_config["player"])
        self.deterministic: bool = self.model_config["deterministic"]
        if isinstance(self.player, NetworkPlayer):
            # As a submodule, its weights and statistics are saved and synced like any others.
            self.network = self.player.network.requires_grad_(False)

    def get_initial_state(self) -> Batch:
        return {"memory": self.player.blank_memory(1)[0]} if self.player.memory_size else {}

    def _forward(self, batch: Batch, **kwargs: Any) -> Batch:
        """For RLlib's stock runner, which gives a stateful module a time axis of length one."""
        observations = batch[Columns.OBS].numpy()
        games = len(observations)
        keys = torch.randint(1 << 62, (games,)).numpy().astype(np.uint64)
        dice = None if self.deterministic else Dice(keys)
        if not self.is_stateful():
            decision = self.player.act(observations, self.player.blank_memory(games), dice)
            return {Columns.ACTIONS: torch.tensor(decision.actions)}
        memory = batch[Columns.STATE_IN]["memory"].numpy()
        decision = self.player.act(observations[:, 0], memory, dice)
        return {
            Columns.ACTIONS: torch.tensor(decision.actions[:, None]),
            Columns.STATE_OUT: {"memory": torch.tensor(decision.memory)},
        }
