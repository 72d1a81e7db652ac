"""RLlib's SAC learner, fed from columnar samples. The actor is a network that can be exported."""

import copy
import math
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.sac import SAC, SACConfig
from ray.rllib.algorithms.sac.sac_learner import QF_PREDS, QF_TWIN_PREDS
from ray.rllib.algorithms.sac.torch.sac_torch_learner import SACTorchLearner
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchSquashedGaussian
from ray.rllib.core.rl_module.apis import QNetAPI, TargetNetworkAPI
from torch import Tensor, nn

from rllib_aprl.config import TrainConfig
from rllib_aprl.policies.networks import Branch
from rllib_aprl.rollout.trajectories import Arrays
from rllib_aprl.training.algorithm import Method
from rllib_aprl.training.callbacks import State
from rllib_aprl.training.fragment import OWN, Fragment
from rllib_aprl.training.methods.returns import Moves
from rllib_aprl.training.modules import Batch, LearningModule, seeded
from rllib_aprl.training.setup.attack import AttackSpec


class ReplayBuffer:
    """A ring of the newest transitions, in columns. Bytes stay bytes, and all else is float32."""

    def __init__(self, capacity: int) -> None:
        self.added = 0
        self._capacity = capacity
        self._columns: Arrays = {}

    def add(self, rows: Arrays) -> None:
        count = len(next(iter(rows.values())))
        places = (self.added + np.arange(count)[-self._capacity :]) % self._capacity
        for key, values in rows.items():
            if key not in self._columns:
                dtype = np.uint8 if values.dtype == np.uint8 else np.float32
                self._columns[key] = np.empty((self._capacity, *values.shape[1:]), dtype)
            self._columns[key][places] = values[-self._capacity :]
        self.added += count

    def draw(self, count: int, generator: np.random.Generator) -> Arrays:
        places = generator.integers(min(self.added, self._capacity), size=count)
        return {key: values[places] for key, values in self._columns.items()}


def transitions(batch: Fragment) -> Arrays:
    """From each move to the seat's next. One that was truncated leads to what the seat saw last."""
    moves = Moves.of(batch.rewards[OWN], batch.acted, batch.left, batch.ended)
    kept = steps, columns = np.nonzero(batch.acted & ~batch.unresolved)
    until, last = moves.until[kept], moves.last[kept]
    following, cut = batch.observations[until, columns], last.copy()
    cut[last] = batch.truncated[until[last], columns[last]]
    following[cut] = batch.last_seen[batch.last_seen_rows[until[cut], columns[cut]]]
    return {
        Columns.OBS: batch.observations[steps, columns],
        Columns.NEXT_OBS: following,
        Columns.ACTIONS: batch.actions[kept],
        Columns.REWARDS: moves.rewards[kept],
        Columns.TERMINATEDS: last & ~cut,
    }


class SacModule(LearningModule, QNetAPI, TargetNetworkAPI):
    """It trains on actions in ±1. RLlib's learner finds the parts by their names."""

    def setup(self) -> None:
        super().setup()
        architecture = self.network.architecture
        inputs = architecture.input_size + architecture.action_size
        with seeded(self.model_config["config"].seed + 1):
            self.qf, self.qf_twin = (Branch(architecture, inputs, 1) for _ in range(2))
        self.targets = copy.deepcopy(nn.ModuleList([self.qf, self.qf_twin])).requires_grad_(False)
        self.pi_encoder = self.qf_encoder = self.qf_twin_encoder = nn.Identity()

    @property
    def pi(self) -> Branch:
        return self.network.policy

    def _forward_train(self, batch: Batch, **kwargs: Any) -> Batch:
        now, then = batch[Columns.OBS], batch[Columns.NEXT_OBS]
        actions, log_probs = TorchSquashedGaussian.from_logits(self.pi(now)[0]).rsample_and_logp()
        with torch.no_grad():
            later = TorchSquashedGaussian.from_logits(self.pi(then)[0])
            next_actions, next_log_probs = later.sample_and_logp()
            next_values = self.forward_target({Columns.OBS: then, Columns.ACTIONS: next_actions})
        critics = nn.ModuleList([self.qf, self.qf_twin])
        critics.requires_grad_(False)  # the actor's loss must not move them
        values = self.compute_q_values({Columns.OBS: now, Columns.ACTIONS: actions})
        critics.requires_grad_(True)
        return {
            QF_PREDS: _q(self.qf, batch),
            QF_TWIN_PREDS: _q(self.qf_twin, batch),
            "q_curr": values,
            "q_target_next": next_values,
            "logp_resampled": log_probs,
            "logp_next_resampled": next_log_probs,
        }

    def compute_q_values(self, batch: Batch) -> Tensor:
        return torch.minimum(_q(self.qf, batch), _q(self.qf_twin, batch))

    def forward_target(self, batch: Batch) -> Tensor:
        return torch.minimum(_q(self.targets[0], batch), _q(self.targets[1], batch))

    def make_target_networks(self) -> None:
        """They exist from the start, so that the runners' modules have the same weights."""

    def get_target_network_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        return list(zip((self.qf, self.qf_twin), self.targets, strict=True))


def _q(critic: nn.Module, batch: Batch) -> Tensor:
    values: Tensor = critic(torch.cat([batch[Columns.OBS], batch[Columns.ACTIONS]], dim=-1))[0]
    return values.squeeze(-1)


class SacLearner(SACTorchLearner):
    def configure_optimizers(self) -> None:
        """A frozen module gets none."""
        self.configure_optimizers_for_module(self.config.attack.learner_id, self.config)

    def _log_trainable_parameters(self) -> None:
        """RLlib would ask the frozen module, too, for the parts of a SAC."""


class AttackSACConfig(SACConfig):
    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or AttackSAC)
        self.attack: AttackSpec | None = None
        self.method_name: str | None = None

    def get_default_learner_class(self) -> type:
        return SacLearner


class AttackSAC(Method, SAC):
    module_class = SacModule
    reported = ("policy_loss", "qf_loss", "qf_mean", "alpha_value", "logps")

    @classmethod
    def get_default_config(cls) -> AttackSACConfig:
        return AttackSACConfig()

    @classmethod
    def settings(cls, config: TrainConfig) -> AttackSACConfig:
        sac = config.sac
        settings: AttackSACConfig = AttackSACConfig().training(
            train_batch_size_per_learner=sac.minibatch,
            actor_lr=sac.learning_rate,
            critic_lr=sac.learning_rate,
            alpha_lr=sac.learning_rate,
            initial_alpha=sac.first_temperature,
            gamma=sac.gamma,
            tau=sac.tau,
        )
        return settings

    def setup(self, config: Any) -> None:
        super().setup(config)
        self._replay = ReplayBuffer(self.attack.config.sac.buffer)

    def learn_from(self, batch: Fragment) -> None:
        config, sac = self.attack.config, self.attack.config.sac
        self.normaliser.update(batch)
        if self.attack.adapts_statistics:  # being off-policy, it need not wait
            self.normaliser.write_to(self.network.observation_filter)
        rows, (low, high) = transitions(batch), self.attack.adversary_seat.action_bounds
        rows[Columns.ACTIONS] = 2 * (rows[Columns.ACTIONS] - low) / (high - low) - 1
        self._replay.add(rows)
        if self._replay.added <= sac.starts_after:
            return
        shuffler = np.random.default_rng([config.seed, self.steps])
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(int(shuffler.integers(1 << 62)))
            for _ in range(math.ceil(sac.updates_per_step * batch.game_steps)):
                self._update_from(self._replay.draw(sac.minibatch, shuffler))

    def _update_from(self, drawn: Arrays) -> None:
        drawn[Columns.REWARDS] = self.normaliser.scale_rewards(OWN, drawn[Columns.REWARDS])
        columns = {key: torch.from_numpy(values).float() for key, values in drawn.items()}
        for key in (Columns.OBS, Columns.NEXT_OBS):
            columns[key] = self.network.read(columns[key])
        ones = torch.ones_like(columns[Columns.REWARDS])
        self.update([{self.attack.learner_id: columns | {"n_step": ones, "weights": ones}}])

    def method_state(self) -> State:
        """RLlib's checkpoint leaves the temperature out."""
        return {"log_temperature": self._log_temperature.item()}

    def set_method_state(self, state: State) -> None:
        self._log_temperature.data.fill_(state["log_temperature"])

    @property
    def _log_temperature(self) -> Tensor:
        log_alpha: Tensor = self.learner_group._learner.curr_log_alpha[self.attack.learner_id]
        return log_alpha

    def _create_local_replay_buffer_if_necessary(self, config: Any) -> None:
        """RLlib's holds episode objects, which this path never makes."""
