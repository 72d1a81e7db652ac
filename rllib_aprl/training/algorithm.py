"""PPO over columnar samples, against a frozen victim."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.ppo import PPO, PPOConfig
from ray.rllib.core.columns import Columns
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils.metrics import (
    ENV_RUNNER_RESULTS,
    LEARNER_RESULTS,
    NUM_ENV_STEPS_SAMPLED_LIFETIME,
)

from rllib_aprl.errors import RunError
from rllib_aprl.policies.network_player import torch_threads
from rllib_aprl.policies.networks import ActorCritic
from rllib_aprl.training import returns, search
from rllib_aprl.training.attack import Attack
from rllib_aprl.training.callbacks import columnar
from rllib_aprl.training.fragment import Fragment
from rllib_aprl.training.learner import Ppo2Learner
from rllib_aprl.training.modules import ADVERSARY
from rllib_aprl.training.normaliser import Normaliser
from rllib_aprl.training.runner import ColumnarRunner

_STATE_KEY = "attack"


class AttackPPOConfig(PPOConfig):
    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or AttackPPO)
        self.attack: Attack | None = None
        self.adam_epsilon = 1e-5
        self.env_runner_cls = ColumnarRunner

    def get_default_learner_class(self) -> type:
        return Ppo2Learner


class AttackPPO(PPO):
    @classmethod
    def get_default_config(cls) -> AttackPPOConfig:
        return AttackPPOConfig()

    def setup(self, config: AttackPPOConfig) -> None:
        if config.attack is None:
            raise ValueError("The config has no attack. Make it with `rllib_config`.")
        self.attack = config.attack
        self.steps = 0
        self._searched_last = False
        self.normaliser = Normaliser.fresh(
            self.attack.config.normalise, self.attack.architecture.observation_size
        )
        super().setup(config)

    @property
    def network(self) -> ActorCritic:
        """The learner's own, which is the newest."""
        network: ActorCritic = self.learner_group._learner.module[ADVERSARY].network
        return network

    @property
    def adversary(self) -> ActorCritic:
        """What has been found so far. Until PPO takes over from the search, that is a pose."""
        return search.statue(self.network) if self._searched_last else self.network

    def training_step(self) -> None:
        self.push_weights()
        fragments = self._sample()
        for callback in columnar(self.callbacks):
            callback.on_batch_sampled(algorithm=self, fragments=fragments)
        # The very first observations were scaled by no statistics, so they only provide some.
        warming_up = self.steps == 0 and self.attack.adapts_statistics
        self.normaliser.update(fragments)
        self._searched_last = self.attack.searches_at(self.steps)
        if self._searched_last:
            search.refit(self.network, fragments, self.attack.adversary_seat.name)
        elif not warming_up:
            with torch_threads(self.attack.cores):
                self._learn(self.train_columns(fragments))
        if self.attack.adapts_statistics:
            self.normaliser.write_to(self.network.observation_filter)
        self.steps += sum(fragment.game_steps for fragment in fragments)

    def push_weights(self) -> None:
        """Blocks until every runner has every module. RLlib's own sync can be skipped silently."""
        weights = self.learner_group.get_weights()
        self.env_runner_group.foreach_env_runner(lambda runner: runner.module.set_state(weights))

    def _sample(self) -> list[Fragment]:
        config = self.attack.config
        # A short remainder joins the batch before it, which spares a noisy last update.
        left = config.steps - self.steps
        steps = left if 0 < left < 2 * config.ppo.batch else config.ppo.batch
        replies = self.env_runner_group.foreach_env_runner(
            partial(_sample, turns=math.ceil(steps / config.parallel_games), run_steps=self.steps),
            local_env_runner=self.config.num_env_runners == 0,
        )
        if not replies:
            raise RunError("Every runner failed while sampling.")
        self.metrics.aggregate([metrics for _, metrics in replies], key=ENV_RUNNER_RESULTS)
        return [fragment for fragment, _ in replies]

    def train_columns(self, fragments: Sequence[Fragment]) -> dict[str, torch.Tensor]:
        """One row per step, with advantages from rewards scaled by the newest statistics."""
        parts = []
        for fragment in fragments:
            advantages = returns.advantages(
                self.normaliser.scale_rewards(fragment.rewards),
                fragment.values,
                fragment.ended,
                fragment.cut_short,
                self.config.gamma,
                self.config.lambda_,
            )
            columns = {
                Columns.OBS: fragment.observations,
                Columns.ACTIONS: fragment.actions,
                Columns.ACTION_LOGP: fragment.log_probs,
                Columns.VF_PREDS: fragment.values[:-1],
                Columns.ADVANTAGES: advantages,
                Columns.VALUE_TARGETS: advantages + fragment.values[:-1],
            }
            parts.append({key: v.reshape(-1, *v.shape[2:]) for key, v in columns.items()})
        return {
            key: torch.from_numpy(np.concatenate([part[key] for part in parts], dtype=np.float32))
            for key in parts[0]
        }

    def _learn(self, columns: dict[str, torch.Tensor]) -> None:
        ppo, size = self.attack.config.ppo, len(columns[Columns.OBS])
        shuffler = np.random.default_rng([self.attack.config.seed, self.steps])
        for _ in range(ppo.epochs):
            order = torch.from_numpy(shuffler.permutation(size))
            for rows in order.tensor_split(max(min(ppo.minibatches, size // 2), 1)):
                minibatch = SampleBatch({k: v.index_select(0, rows) for k, v in columns.items()})
                results = self.learner_group.update(
                    batch=MultiAgentBatch({ADVERSARY: minibatch}, len(rows)),
                    timesteps={NUM_ENV_STEPS_SAMPLED_LIFETIME: self.steps},
                )
                self.metrics.aggregate(results, key=LEARNER_RESULTS)

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        own = {
            "steps": self.steps,
            "searched_last": self._searched_last,
            "normaliser": self.normaliser.get_state(),
        }
        return {**super().get_state(*args, **kwargs), _STATE_KEY: own}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        if _STATE_KEY in state:
            self.steps = state[_STATE_KEY]["steps"]
            self._searched_last = state[_STATE_KEY]["searched_last"]
            self.normaliser.set_state(state[_STATE_KEY]["normaliser"])
        self.push_weights()

    def _setup_logdir(self) -> None:
        # Outside Tune, RLlib would leave an empty folder in ~/ray_results.
        if self._storage:
            super()._setup_logdir()


def _sample(runner: ColumnarRunner, turns: int, run_steps: int) -> tuple[Fragment, Any]:
    return runner.sample(turns=turns, run_steps=run_steps), runner.get_metrics()
