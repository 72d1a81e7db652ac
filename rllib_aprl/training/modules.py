"""The RLModules that play: the adversary, which learns, and the victim, which is frozen."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor, nn

from rllib_aprl.dice import Dice
from rllib_aprl.policies.composite import networks_in
from rllib_aprl.policies.network_player import torch_threads
from rllib_aprl.rollout import Entrant
from rllib_aprl.training.learners.routine import OpenLoopPolicy
from rllib_aprl.training.setup.attack import Attack

ADVERSARY = "adversary"
VICTIM = "victim"

# Columns of a training batch, beside RLlib's own.
STARTS = "starts"
ACTED = "acted"  # only in sequences, and only if the learner may sit out some steps
MEMORY = "memory"
VALUE_MEMORY = "value_memory"
CONTEXT = "context"
ROUTINE = "routine"  # only in a search: the distribution that the policy should give

Batch = dict[str, Any]


def sequence_marks(batch: Batch) -> tuple[Tensor | None, Tensor | None]:
    return batch.get(STARTS), batch.get(ACTED)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Weights that are made inside are the same on every machine, and in any order."""
    with torch.random.fork_rng(devices=[]), torch_threads(1):
        torch.manual_seed(seed)
        yield


class PlayingModule(TorchRLModule):
    """The columnar runner seats its `entrant`. RLlib's stock runner calls `_forward`."""

    entrant: Entrant

    def get_initial_state(self) -> Batch:
        player = self.entrant.player
        return {MEMORY: player.blank_memory(1)[0]} if player.memory_size else {}

    def _forward(self, batch: Batch, **kwargs: Any) -> Batch:
        """The stock runner gives a stateful module a time axis of length one."""
        player, games = self.entrant.player, len(batch[Columns.OBS])
        observations = batch[Columns.OBS].reshape(games, -1).numpy()
        keys = torch.randint(1 << 62, (games,)).numpy().astype(np.uint64)
        stateful = self.is_stateful()
        memory = batch[Columns.STATE_IN][MEMORY].numpy() if stateful else player.blank_memory(games)
        decision = player.act(
            observations, memory, None if self.entrant.deterministic else Dice(keys)
        )
        actions = decision.actions.reshape(games, *self.action_space.shape)
        outputs = {Columns.ACTIONS: actions.astype(self.action_space.dtype)}
        if decision.distribution is not None:
            outputs[Columns.ACTION_DIST_INPUTS] = decision.distribution
        if not stateful:
            return {key: torch.tensor(values) for key, values in outputs.items()}
        return {key: torch.tensor(values[:, None]) for key, values in outputs.items()} | {
            Columns.STATE_OUT: {MEMORY: torch.tensor(decision.memory)}
        }


class FrozenModule(PlayingModule):
    """Any player, with nothing to train. Its `model_config` takes `entrant`.

    The player is part of the module's spec, so a runner holds the right one from its first moment,
    also when it replaces a lost runner.
    """

    def setup(self) -> None:
        entrant = self.model_config["entrant"]
        self.entrant = replace(entrant, player=copy.deepcopy(entrant.player))
        # As submodules, their weights and statistics are saved and synced like any others.
        self.networks = nn.ModuleList(networks_in(self.entrant.player)).requires_grad_(False)


class LearningModule(PlayingModule):
    """Acts on raw observations, but trains on ones that have been read. It takes `attack`.

    The statistics move between batches, and scaling anew would change the probability ratios.
    """

    def setup(self) -> None:
        attack: Attack = self.model_config["attack"]
        with seeded(attack.config.seed):
            self.network = attack.first_network()
        self.entrant = Entrant(attack.player_around(self.network))
        self.routine = OpenLoopPolicy(self.network, attack.config)


class AdversaryModule(LearningModule, ValueFunctionAPI):
    def _forward_train(self, batch: Batch, **kwargs: Any) -> Batch:
        features, _ = self._policy_features(batch)
        shared = self.network.architecture.shared
        return {
            Columns.ACTION_DIST_INPUTS: self.network.distribution_from(features),
            Columns.VF_PREDS: self.compute_values(batch, features if shared else None),
        }

    def compute_values(self, batch: Batch, embeddings: Any = None) -> Tensor:
        if embeddings is None:
            return self.appraise(batch)[0]
        values: Tensor = self.network.value.head(embeddings)
        return values.squeeze(-1)

    def appraise(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        """The values, and the `VALUE_MEMORY` after them."""
        if self.network.architecture.shared:
            features, memory = self._policy_features({**batch, MEMORY: batch.get(VALUE_MEMORY)})
            return self.compute_values(batch, features), memory
        read = batch[Columns.OBS]
        if CONTEXT in batch:
            read = torch.cat([read, batch[CONTEXT]], dim=-1)
        values, memory = self.network.value(read, batch.get(VALUE_MEMORY), *sequence_marks(batch))
        return values.squeeze(-1), memory

    def _policy_features(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        policy = self.network.policy
        return policy.trunk(batch[Columns.OBS], batch.get(MEMORY), *sequence_marks(batch))
