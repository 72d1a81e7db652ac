"""`Method`: what every way of finding a best response has, as one of RLlib's algorithms."""

import logging
import math
import time
import traceback
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils.metrics import (
    ENV_RUNNER_RESULTS,
    LEARNER_RESULTS,
    NUM_ENV_STEPS_SAMPLED_LIFETIME,
)

from rllib_aprl.config import TrainConfig
from rllib_aprl.errors import RunError
from rllib_aprl.policies import Player
from rllib_aprl.policies.network_player import NetworkPlayer, torch_threads
from rllib_aprl.policies.networks import ActorCritic
from rllib_aprl.progress import stop_asked
from rllib_aprl.rollout.trajectories import Arrays
from rllib_aprl.training.callbacks import State, Tensors, columnar
from rllib_aprl.training.distributed.ray_logging import last_words
from rllib_aprl.training.distributed.ray_patches import quick_connectors
from rllib_aprl.training.fragment import DIFFERENCE, OWN, VICTIMS, Fragment
from rllib_aprl.training.methods.normaliser import Normaliser
from rllib_aprl.training.modules import ADVERSARY, LearningModule
from rllib_aprl.training.run.restoring import OWN_STATE, STATE_VERSION
from rllib_aprl.training.runner import ColumnarRunner
from rllib_aprl.training.setup.attack import Attack, AttackSpec

_SECONDS_FOR_A_NEW_NODE = 1800
_MOST_LOSSES = 5  # of every runner, within one batch

_logger = logging.getLogger(__name__)


class SamplingError(RunError):
    """A game or a player gave out before an update began, so the learner is fit to be saved."""


class Method(Algorithm):
    """`train` advances it by a batch, and `player` is the best that it has found.

    RLlib's `save_to_path` and `from_checkpoint` save and restore it. It can begin where another
    method stopped (`take_over`), or from any network (`load`). A subclass gives `settings`,
    `module_class` and `learn_from`.
    """

    module_class: ClassVar[type[LearningModule]]  # of the adversary
    # What the learner reports under `ADVERSARY`, for the run's logs.
    reported: ClassVar[tuple[str, ...]]

    @classmethod
    def settings(cls, config: TrainConfig) -> AlgorithmConfig:
        """Those of RLlib's that are this method's own, in a config that takes an `attack`."""
        raise NotImplementedError

    def learn_from(self, batch: Fragment) -> None:
        raise NotImplementedError

    def setup(self, config: Any) -> None:
        if config.attack is None:
            raise ValueError("The config has no attack. Make it with `rllib_config`.")
        self.attack: AttackSpec = config.attack
        self.name: str = config.method_name  # its row in `METHODS`
        self.steps = 0
        run = self.attack.config
        self.normaliser = Normaliser(run.normalise, run.gamma, self.attack.architecture.measured)
        with quick_connectors():
            super().setup(config)

    def load(self, attack: Attack) -> None:
        """Takes what only the driver needs, and checkpoints therefore leave out."""
        if attack.start is not None:
            self.module(ADVERSARY).start_from(attack.start)
        for callback in columnar(self.callbacks).values():
            callback.on_attack_loaded(attack)

    def module(self, module_id: str) -> Any:
        """The learner's own, which is the newest."""
        return self.learner_group._learner.module[module_id]

    @property
    def network(self) -> ActorCritic:
        network: ActorCritic = self.module(ADVERSARY).network
        return network

    @property
    def player(self) -> Player:
        player: Player = self.module(ADVERSARY).player_around(NetworkPlayer(self.best_network()))
        return player

    def best_network(self) -> ActorCritic:
        quiet = self.attack.config.deterministic_export
        return self.network.without_noise() if quiet else self.network

    @property
    def finished(self) -> bool:
        """Whether it has had its share of the run's steps."""
        return self.steps >= self.attack.config.steps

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
        batch = replace(batch, rewards=self._rewards(batch))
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
        own = {
            "format_version": STATE_VERSION,
            "method": self.name,
            "steps": self.steps,
            "normaliser": self.normaliser.get_state(),
            "callbacks": self._callback_states(),
            **self.method_state(),
        }
        return {**super().get_state(*args, **kwargs), OWN_STATE: own}

    def set_state(self, state: dict[str, Any]) -> None:
        if "metrics_logger" in state:  # first, as RLlib tells the runners the steps that it counts
            self.metrics.set_state(state["metrics_logger"])
        super().set_state(state)
        if own := state.get(OWN_STATE):
            self.steps = own["steps"]
            self.normaliser.set_state(own["normaliser"])
            for key, callback in columnar(self.callbacks).items():
                # One that had nothing to keep may have been switched on since.
                if callback.get_state():
                    callback.set_state(own["callbacks"][key])
            if own["method"] == self.name:
                self.set_method_state(own)
        self.push_weights()

    def method_state(self) -> State:
        """What it must keep beside its modules and optimisers, in plain containers."""
        return {}

    def set_method_state(self, state: State) -> None:
        pass

    def take_over(self, state: dict[str, Any]) -> None:
        """Goes on from another method's state: its network, statistics, callbacks and count of
        steps, and those of its optimisers that train the same weights as ours.
        """
        theirs = state["learner_group"]["learner"]
        ours = self.learner_group.get_state()["learner"]["optimizer"]
        fitting = {
            name: saved
            for name, saved in theirs["optimizer"].items()
            if name in ours and _trained(saved) == _trained(ours[name])
        }
        self.set_state(state | {"learner_group": {"learner": theirs | {"optimizer": fitting}}})

    def _rewards(self, batch: Fragment) -> Arrays:
        rewards = {OWN: np.zeros(batch.acted.shape)}
        for callback in columnar(self.callbacks).values():
            for stream, part in callback.rewards(algorithm=self, batch=batch).items():
                rewards[stream] = rewards.get(stream, 0) + part
        if VICTIMS in rewards:
            rewards[DIFFERENCE] = rewards[OWN] - rewards[VICTIMS]
        return rewards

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
        return {key: callback.get_state() for key, callback in columnar(self.callbacks).items()}

    def _next_batch_size(self) -> int:
        """A short remainder joins the batch before it, which spares a noisy last update."""
        config = self.attack.config
        left = config.steps - self.steps
        return left if 0 < left < 2 * config.batch else config.batch

    def _setup_logdir(self) -> None:
        # Outside Tune, RLlib would leave an empty folder in ~/ray_results.
        if self._storage:
            super()._setup_logdir()


def _trained(optimiser_state: dict[str, Any]) -> list[list[int]]:
    return [list(group["params"]) for group in optimiser_state["state"]["param_groups"]]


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
