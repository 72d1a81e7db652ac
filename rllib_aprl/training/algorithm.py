"""`Method`: what every way of finding a best response has, as one of RLlib's algorithms."""

import logging
import math
import time
import traceback
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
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
from rllib_aprl.training.distributed.growing import SECONDS_FOR_A_NODE, ArrivingRunners
from rllib_aprl.training.distributed.ray_logging import last_words
from rllib_aprl.training.distributed.ray_patches import quick_connectors, ray_only_for
from rllib_aprl.training.fragment import DIFFERENCE, OWN, VICTIMS, Fragment
from rllib_aprl.training.methods.normaliser import Normaliser
from rllib_aprl.training.modules import LearningModule
from rllib_aprl.training.run.restoring import OWN_STATE, STATE_VERSION
from rllib_aprl.training.runner import ColumnarRunner
from rllib_aprl.training.setup.attack import Attack, AttackSpec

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
    # What the learner reports of that module, for the run's logs.
    reported: ClassVar[tuple[str, ...]]

    @classmethod
    def settings(cls, config: TrainConfig) -> AlgorithmConfig:
        """Those of RLlib's that are this method's own, in a config that takes an `attack`."""
        raise NotImplementedError

    def learn_from(self, batch: Fragment) -> None:
        raise NotImplementedError

    def __init__(self, config: Any, **options: Any) -> None:
        with ray_only_for(config["num_env_runners"]):
            super().__init__(config, **options)

    def setup(self, config: Any) -> None:
        if config.attack is None:
            raise ValueError("The config has no attack. Make it with `rllib_config`.")
        self.attack: AttackSpec = config.attack
        self.name: str = config.method_name  # its row in `METHODS`
        self.steps = 0
        self.pause: int | None = None  # the steps after which it will not be advanced for now
        self._ahead: list[Any] = []  # the runners' replies, from while it last learned
        self._arriving: ArrivingRunners | None = None
        run = self.attack.config
        self.normaliser = Normaliser(run.normalise, run.gamma, self.attack.architecture.measured)
        with quick_connectors():
            super().setup(config)

    def load(self, attack: Attack) -> None:
        """Takes what only the driver needs, and checkpoints therefore leave out."""
        self.pause = attack.pause
        if attack.grows:
            self._arriving = ArrivingRunners(self.env_runner_group, attack.runners)
        if attack.start is not None:
            self.learning_module.start_from(attack.start)
        for callback in columnar(self.callbacks).values():
            callback.on_attack_loaded(attack)

    def module(self, module_id: str) -> Any:
        """The learner's own, which is the newest."""
        return self.learner_group._learner.module[module_id]

    @property
    def learning_module(self) -> Any:
        return self.module(self.attack.learner_id)

    @property
    def network(self) -> ActorCritic:
        network: ActorCritic = self.learning_module.network
        return network

    @property
    def player(self) -> Player:
        player: Player = self.learning_module.player_around(NetworkPlayer(self.best_network()))
        return player

    def best_network(self) -> ActorCritic:
        quiet = self.attack.config.deterministic_export
        return self.network.without_noise() if quiet else self.network

    @property
    def finished(self) -> bool:
        return self.finishes_at(self.steps)

    def finishes_at(self, steps: int) -> bool:
        """Whether it has then had its share of the run's."""
        return steps >= self.attack.config.steps

    def samples_ahead(self, steps: int) -> bool:
        """Whether the batch that starts after `steps` is played while the one before is learned."""
        goes_on = not self.finishes_at(steps) and steps < (self.pause or math.inf)
        # The first batch gives the statistics, without which the second would be played blindly.
        return self.attack.config.ppo.overlap and goes_on and self.steps > 0

    def training_step(self) -> None:
        batch = self.sample()
        if self.samples_ahead(following := self.steps + batch.game_steps):
            self._learn_while_sampling(batch, following)
        else:
            self._learn(batch, self.attack.cores)
        if self.attack.adapts_statistics:
            self.normaliser.write_to(self.network.observation_filter)
        for callback in columnar(self.callbacks).values():
            callback.on_batch_learned(algorithm=self)
        self.steps += batch.game_steps

    def sample(self, turns: int | None = None) -> Fragment:
        """The next batch, with its rewards shaped. Unless it was played ahead, it is played now."""
        losses, replies, self._ahead = 0, self._ahead, []
        while not replies and not (replies := self._request(self.steps, turns)()):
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

    def restore_env_runners(self, env_runner_group: Any) -> list[int]:
        """RLlib calls this before each iteration."""
        restore = partial(super().restore_env_runners, env_runner_group)
        return self._arriving.admit(restore) if self._arriving else restore()

    def cleanup(self) -> None:
        if self._arriving:
            self._arriving.stop()
        super().cleanup()

    def push_weights(self) -> None:
        """Blocks until every runner has every module. RLlib's own sync can be skipped silently."""
        weights = self.learner_group.get_weights()
        self.env_runner_group.foreach_env_runner(lambda runner: runner.module.set_state(weights))

    def update(self, minibatches: Iterable[Mapping[str, Tensors]]) -> None:
        """For each minibatch, one gradient step of every module that it has columns for.

        These are the stages of the learner's own `update`, which would count, copy and reduce
        around every step, and so take half as long again.
        """
        learner = self.learner_group._learner
        timesteps = {NUM_ENV_STEPS_SAMPLED_LIFETIME: self.steps}
        learner._weights_seq_no += 1
        learner.before_gradient_based_update(timesteps=timesteps)
        for minibatch in minibatches:
            outputs = learner.module.forward_train(minibatch)
            losses = learner.compute_losses(fwd_out=outputs, batch=minibatch)
            gradients = learner.compute_gradients(losses)
            learner.apply_gradients(learner.postprocess_gradients(gradients))
        learner.after_gradient_based_update(timesteps=timesteps)
        self.metrics.aggregate([learner.metrics.reduce()], key=LEARNER_RESULTS)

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
        with ray_only_for(self.config.num_env_runners):
            super().set_state(state)
        self._ahead = []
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

    def restore_from_path(self, *args: Any, **kwargs: Any) -> None:
        with ray_only_for(self.config.num_env_runners):
            super().restore_from_path(*args, **kwargs)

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

    def _learn(self, batch: Fragment, threads: int) -> None:
        if not self.attack.config.randomisation.frozen_agent:
            with torch_threads(threads):
                self.learn_from(batch)

    def _learn_while_sampling(self, batch: Fragment, following: int) -> None:
        """The games stay in this thread, which alone can be interrupted if one hangs."""
        play, cores = self._request(following), self.attack.cores
        if cores == 1 and not self.attack.runners:
            self._ahead = play()
            self._learn(batch, 1)
            return
        threads = cores if self.attack.reserved_runners else max(cores // 2, 1)
        with ThreadPoolExecutor(1, "learner") as pool:
            learning = pool.submit(self._learn, batch, threads)
            self._ahead = play()
            learning.result()

    def _request(self, steps: int, turns: int | None = None) -> Callable[[], list[Any]]:
        """Readies the runners for the batch that starts after `steps`, and gives what plays it.

        While some are lost, the others play for longer, so that the batch stays full.
        """
        self.push_weights()
        group = self.env_runner_group
        remote = group.healthy_worker_ids() if self._arriving else self.config.num_env_runners
        games = sum(map(self.attack.games_of, group.healthy_worker_ids() if remote else [0]))
        turns = turns or math.ceil(self._batch_size_after(steps) / max(games, 1))
        play = partial(_sample, turns=turns, run_steps=steps, states=self._callback_states())
        return partial(group.foreach_env_runner, play, local_env_runner=not remote)

    def _await_a_runner(self, losses: int) -> None:
        """In a trial, Ray starts them again once it has a node for them."""
        if fault := last_words():
            raise SamplingError(fault)
        if self._arriving:  # this process samples meanwhile
            return
        if self.attack.reserved_runners and losses < _MOST_LOSSES:
            _logger.warning("Every runner is lost. Waiting for one to come back.")
            deadline = time.monotonic() + SECONDS_FOR_A_NODE
            while time.monotonic() < deadline and not stop_asked.wait(1):
                if self.restore_env_runners(self.env_runner_group):
                    return
        raise SamplingError("Every runner failed while sampling. ray.log may say why.")

    def _callback_states(self) -> dict[str, State]:
        return {key: callback.get_state() for key, callback in columnar(self.callbacks).items()}

    def _batch_size_after(self, steps: int) -> int:
        """A short remainder joins the batch before it, which spares a noisy last update."""
        config = self.attack.config
        left = config.steps - steps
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
