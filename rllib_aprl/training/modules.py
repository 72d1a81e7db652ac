"""The RLModules: the adversary, which learns; frozen players; and further value networks."""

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

from rllib_aprl.arrays import Bools, Floats
from rllib_aprl.dice import Dice
from rllib_aprl.games.legal_moves import ACTION_MASK
from rllib_aprl.policies import Player
from rllib_aprl.policies.composite import NoiseBall, networks_in
from rllib_aprl.policies.network_player import NetworkPlayer, torch_threads
from rllib_aprl.policies.networks import ActorCritic, Branch
from rllib_aprl.rollout import Entrant
from rllib_aprl.training.setup.starting import copy_weights

# These have no seat.
BASELINE = "baseline"  # plays in lookback's shadows
MAGNET = "magnet"  # the moving average of a learner that `mmd` trains

# Columns of a training batch, beside RLlib's own.
STARTS = "starts"
ACTED = "acted"  # only in sequences, and only if the learner sat out some steps
MEMORY = "memory"
VALUE_MEMORY = "value_memory"
CONTEXT = "context"
MAGNET_OUTPUTS = "magnet_outputs"
IMPORTANCE = "importance"  # only of moves that an earlier policy made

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
    """The columnar runner seats its `entrant`. RLlib's stock runner calls `_forward`.

    That keeps to the legal moves in a column `action_mask`, or else to those that the observation
    shows in the `legal_entries` of its `model_config`.
    """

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
        dice = None if self.entrant.deterministic else Dice(keys)
        decision = player.act(observations, memory, dice, self._legal(batch, observations))
        actions = decision.actions.reshape(games, *self.action_space.shape)
        outputs = {Columns.ACTIONS: actions.astype(self.action_space.dtype)}
        if decision.distribution is not None:
            outputs[Columns.ACTION_DIST_INPUTS] = decision.distribution
        if not stateful:
            return {key: torch.tensor(values) for key, values in outputs.items()}
        return {key: torch.tensor(values[:, None]) for key, values in outputs.items()} | {
            Columns.STATE_OUT: {MEMORY: torch.tensor(decision.memory)}
        }

    def _legal(self, batch: Batch, observations: Floats) -> Bools | None:
        if ACTION_MASK in batch:
            shown = np.asarray(batch[ACTION_MASK]).reshape(len(observations), -1) > 0
        elif (entries := self.model_config.get("legal_entries")) is not None:
            shown = observations[:, entries] > 0
        else:
            return None
        legal: Bools = shown | ~shown.any(axis=1, keepdims=True)  # none means any
        return legal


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
    """Acts on raw observations, but trains on ones that have been read.

    The statistics move between batches, and scaling anew would change the probability ratios.
    Its `model_config` takes the run's `config`, the `architecture`, the `seat`, and a noise ball's
    `base` or None.
    """

    def setup(self) -> None:
        config = self.model_config["config"]
        with seeded(config.seed):
            self.network = ActorCritic(self.model_config["architecture"])
            self.network.initialise(config.network.log_std)
        self.entrant = Entrant(self.player_around(NetworkPlayer(self.network)))

    def start_from(self, network: ActorCritic) -> None:
        copy_weights(network, self.network, self.model_config["config"].network.least_log_std)

    def explorer(self, steps: int, side: int) -> Entrant:
        """Who plays for one of the learner's sides, after so many steps of the run.

        Whenever it is another object than before, the games start anew.
        """
        return self.entrant

    def player_around(self, learner: NetworkPlayer, ball: type[NoiseBall] = NoiseBall) -> Player:
        """The whole adversary, given its part that learns."""
        base, settings = self.model_config["base"], self.model_config["config"].noise_ball
        if base is None:
            return learner
        return ball(base, settings.base, learner, settings.epsilon, self.model_config["seat"])


class AdversaryModule(LearningModule, ValueFunctionAPI):
    def _forward_train(self, batch: Batch, **kwargs: Any) -> Batch:
        features, _ = self._policy_features(batch)
        shared = self.network.architecture.shared
        return {
            Columns.ACTION_DIST_INPUTS: self.network.distribution_from(
                features, batch[Columns.OBS]
            ),
            Columns.VF_PREDS: self.compute_values(batch, features if shared else None),
        }

    def distributions(self, batch: Batch) -> Tensor:
        return self.network.distribution_from(self._policy_features(batch)[0], batch[Columns.OBS])

    @property
    def value_memory_size(self) -> int:
        network = self.network
        return (network.policy if network.architecture.shared else network.value).memory_size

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


class CriticModule(TorchRLModule, ValueFunctionAPI):
    """Predicts one more stream of rewards. Its `model_config` takes `layers`, `inputs`, `seed`."""

    def setup(self) -> None:
        with seeded(self.model_config["seed"]):
            self.branch = Branch(self.model_config["layers"], self.model_config["inputs"], 1)
            self.branch.initialise(head_gain=1.0)
        self.value_memory_size = self.branch.memory_size

    def _forward(self, batch: Batch, **kwargs: Any) -> Batch:
        return {Columns.VF_PREDS: self.compute_values(batch)}

    _forward_train = _forward

    def compute_values(self, batch: Batch, embeddings: Any = None) -> Tensor:
        return self.appraise(batch)[0]

    def appraise(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        memory = batch.get(VALUE_MEMORY)
        values, memory = self.branch(batch[Columns.OBS], memory, *sequence_marks(batch))
        return values.squeeze(-1), memory
