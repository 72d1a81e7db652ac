"""What every learner shares: sampling in columns, callbacks, statistics and their state."""

import logging
import math
import time
import traceback
from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils.metrics import (
    ENV_RUNNER_RESULTS,
    LEARNER_RESULTS,
    NUM_ENV_STEPS_SAMPLED_LIFETIME,
)

from rllib_aprl.errors import RunError
from rllib_aprl.policies import Player
from rllib_aprl.policies.network_player import torch_threads
from rllib_aprl.policies.networks import ActorCritic
from rllib_aprl.progress import stop_asked
from rllib_aprl.training.callbacks import State, columnar
from rllib_aprl.training.distributed.ray_logging import last_words
from rllib_aprl.training.distributed.ray_patches import quick_connectors
from rllib_aprl.training.fragment import Fragment
from rllib_aprl.training.learners.normaliser import Normaliser
from rllib_aprl.training.modules import ADVERSARY
from rllib_aprl.training.runner import ColumnarRunner
from rllib_aprl.training.setup.attack import Attack

Tensors = dict[str, torch.Tensor]

_STATE_KEY = "attack"
_SECONDS_FOR_A_NEW_NODE = 1800
_MOST_LOSSES = 5  # of every runner, within one batch

_logger = logging.getLogger(__name__)


class SamplingError(RunError):
    """A game or a player gave out before an update began, so the learner is fit to be saved."""


class ColumnarAlgorithm(Algorithm):
    """Goes before one of RLlib's algorithms in a learner's bases."""

    # What the learner reports under `ADVERSARY`, for the run's logs.
    reported: ClassVar[tuple[str, ...]]

    def setup(self, config: Any) -> None:
        if config.attack is None:
            raise ValueError("The config has no attack. Make it with `rllib_config`.")
        self.attack: Attack = config.attack
        self.steps = 0
        self.normaliser = Normaliser(self.attack.config.normalise, self.attack.config.gamma)
        # By subject, what callbacks and the learner have to say about the latest iteration.
        self.figures: dict[str, dict[str, float]] = {}
        with quick_connectors():
            super().setup(config)

    def learn_from(self, batch: Fragment) -> None:
        raise NotImplementedError

    def module(self, module_id: str) -> Any:
        """The learner's own, which is the newest."""
        return self.learner_group._learner.module[module_id]

    @property
    def network(self) -> ActorCritic:
        network: ActorCritic = self.module(ADVERSARY).network
        return network

    @property
    def adversary(self) -> Player:
        """What has been found so far."""
        quiet = self.attack.config.deterministic_export
        return self.attack.player_around(self.network.without_noise() if quiet else self.network)

    def training_step(self) -> None:
        batch = self.sample()
        if not self.attack.config.randomisation.frozen_agent:
            with torch_threads(self.attack.cores):
                self.learn_from(batch)
        if self.attack.adapts_statistics:
            self.normaliser.write_to(self.network.observation_filter)
        for callback in columnar(self.callbacks).values():
            callback.on_batch_learned(algorithm=self)
        self.steps += batch.game_steps

    def sample(self, turns: int | None = None) -> Fragment:
        """A batch from the newest weights, with its rewards shaped."""
        losses = 0
        while not (replies := self._ask_runners(turns)):
            self._await_a_runner(losses := losses + 1)
        for reply in replies:
            if isinstance(reply, Exception):
                raise reply
        self.metrics.aggregate([metrics for _, metrics in replies], key=ENV_RUNNER_RESULTS)
        batch = Fragment.join([fragment for fragment, _ in replies])
        for callback in columnar(self.callbacks).values():
            callback.on_batch_sampled(algorithm=self, batch=batch)
        return batch

    def push_weights(self) -> None:
        """Blocks until every runner has every module. RLlib's own sync can be skipped silently."""
        weights = self.learner_group.get_weights()
        self.env_runner_group.foreach_env_runner(lambda runner: runner.module.set_state(weights))

    def update(self, minibatches: Mapping[str, Tensors]) -> None:
        """One gradient step of each module that is given a minibatch."""
        batches = {module_id: SampleBatch(columns) for module_id, columns in minibatches.items()}
        results = self.learner_group.update(
            batch=MultiAgentBatch(batches, max(map(len, batches.values()))),
            timesteps={NUM_ENV_STEPS_SAMPLED_LIFETIME: self.steps},
        )
        self.metrics.aggregate(results, key=LEARNER_RESULTS)

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return {**super().get_state(*args, **kwargs), _STATE_KEY: self._own_state()}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        if _STATE_KEY in state:
            self._set_own_state(state[_STATE_KEY])
        self.push_weights()

    def _own_state(self) -> State:
        return {
            "steps": self.steps,
            "normaliser": self.normaliser.get_state(),
            "callbacks": self._callback_states(),
        }

    def _set_own_state(self, state: State) -> None:
        self.steps = state["steps"]
        self.normaliser.set_state(state["normaliser"])
        for name, callback in columnar(self.callbacks).items():
            callback.set_state(state["callbacks"].get(name, callback.get_state()))

    def _ask_runners(self, turns: int | None) -> list[Any]:
        """While some are lost, the others play for longer, so that the batch stays full."""
        self.push_weights()
        group, remote = self.env_runner_group, self.config.num_env_runners > 0
        games = sum(map(self.attack.games_of, group.healthy_worker_ids() if remote else [0]))
        turns = turns or math.ceil(self._next_batch_size() / max(games, 1))
        replies: list[Any] = group.foreach_env_runner(
            partial(_sample, turns=turns, run_steps=self.steps, states=self._callback_states()),
            local_env_runner=not remote,
        )
        return replies

    def _await_a_runner(self, losses: int) -> None:
        """On a cluster, Ray starts them again once it has a node for them."""
        if fault := last_words():
            raise SamplingError(fault)
        if self.attack.reserved_runners and losses < _MOST_LOSSES:
            _logger.warning("Every runner is lost. Waiting for one to come back.")
            deadline = time.monotonic() + _SECONDS_FOR_A_NEW_NODE
            while time.monotonic() < deadline and not stop_asked.wait(1):
                if self.restore_env_runners(self.env_runner_group):
                    return
        raise SamplingError("Every runner failed while sampling. ray.log may say why.")

    def _callback_states(self) -> dict[str, State]:
        return {name: callback.get_state() for name, callback in columnar(self.callbacks).items()}

    def _next_batch_size(self) -> int:
        """A short remainder joins the batch before it, which spares a noisy last update."""
        config = self.attack.config
        left = config.steps - self.steps
        return left if 0 < left < 2 * config.batch else config.batch

    def _setup_logdir(self) -> None:
        # Outside Tune, RLlib would leave an empty folder in ~/ray_results.
        if self._storage:
            super()._setup_logdir()


def _sample(runner: ColumnarRunner, **orders: Any) -> tuple[Fragment, Any] | Exception:
    """Were an error raised in a remote runner, RLlib would restart that and drop the message."""
    try:
        return runner.sample(**orders), runner.get_metrics()
    except RunError as error:
        return SamplingError(str(error))
    except Exception:
        if not runner.worker_index:
            raise
        return RuntimeError(f"Runner {runner.worker_index} failed.\n{traceback.format_exc()}")
