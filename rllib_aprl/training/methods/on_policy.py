"""What the methods but SAC share: advantages, and minibatches that fit the value."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core.columns import Columns
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME
from torch import Tensor
from torch.distributions import Distribution, kl_divergence
from torch.nn.utils import clip_grad_norm_

from rllib_aprl.config import TrainConfig
from rllib_aprl.policies.distributions import density, legal_in
from rllib_aprl.policies.networks import NetworkSpec
from rllib_aprl.training import schedules
from rllib_aprl.training.algorithm import Method
from rllib_aprl.training.callbacks import Tensors
from rllib_aprl.training.fragment import Fragment
from rllib_aprl.training.methods.adam import Adam
from rllib_aprl.training.methods.experience import Experience
from rllib_aprl.training.modules import (
    ACTED,
    MEMORY,
    VALUE_MEMORY,
    AdversaryModule,
    Batch,
    LearningModule,
)
from rllib_aprl.training.setup.attack import AttackSpec

VALUE_METRICS = ("value_loss", "explained_variance")


def policy_in(spec: NetworkSpec, outputs: Tensor, batch: Batch) -> Distribution:
    """From a network's `outputs` for `batch`, over the moves that were legal when it was played."""
    legal = legal_in(batch[Columns.ACTION_DIST_INPUTS]) if spec.choices else None
    return density(spec, outputs, legal)


def copying_loss(spec: NetworkSpec, batch: Batch, fwd_out: Batch) -> Tensor:
    """How far the network is from the distributions that the explorer gave."""
    wanted, outputs = batch[Columns.ACTION_DIST_INPUTS], fwd_out[Columns.ACTION_DIST_INPUTS]
    if spec.choices:
        return kl_divergence(*(policy_in(spec, o, batch) for o in (wanted, outputs))).mean()
    (target, log_std), (mean, _) = wanted.chunk(2, dim=-1), outputs.chunk(2, dim=-1)
    loss: Tensor = ((mean - target) / log_std.exp()).square().sum(dim=-1).mean() / 2
    return loss


class ValueLearner(PPOTorchLearner):
    """Fits values as Stable Baselines' PPO2 does, and adds any `policy_loss`.

    Each module that trains has an Adam and a gradient clip of its own.
    """

    steps = 0  # of the run

    def policy_loss(self, attack: AttackSpec, batch: Batch, fwd_out: Batch) -> Tensor:
        """`attack` is the run's, or else its rival's."""
        return torch.zeros(())

    def rate(self, config: TrainConfig) -> float:
        return config.ppo.learning_rate * schedules.factor(config.ppo.schedule, self.steps, config)

    def trained_parameters(self, module_id: str) -> list[Tensor]:
        parameters = self.module[module_id].parameters()
        return [weights for weights in parameters if weights.numel() and weights.requires_grad]

    def configure_optimizers(self) -> None:
        """A frozen module gets none."""
        for module_id in self.config.policies_to_train:
            self.configure_optimizers_for_module(module_id, self.config)

    def configure_optimizers_for_module(self, module_id: str, config: PPOConfig) -> None:
        parameters = self.trained_parameters(module_id)
        adam = Adam(parameters, eps=config.attack.config.ppo.adam_epsilon, fused=True)
        self.register_optimizer(module_id=module_id, optimizer=adam, params=parameters)

    def before_gradient_based_update(self, *, timesteps: dict[str, Any]) -> None:
        super().before_gradient_based_update(timesteps=timesteps)
        self.steps = timesteps[NUM_ENV_STEPS_SAMPLED_LIFETIME]
        rate = self.rate(self.config.attack.config)
        for module_id in self.config.policies_to_train:
            own_rate = self.module[module_id].model_config.get("learning_rate", rate)
            self._set_optimizer_lr(self.get_optimizer(module_id), own_rate)

    def compute_loss_for_module(
        self, *, module_id: str, config: PPOConfig, batch: Batch, fwd_out: Batch
    ) -> Tensor:
        if ACTED in batch:
            batch, fwd_out = _steps_in(batch, batch[ACTED]), _steps_in(fwd_out, batch[ACTED])
        loss: Tensor = config.vf_loss_coeff * self._value_loss(module_id, batch, fwd_out)
        for attack in filter(None, (config.attack, config.attack.rival)):
            if attack.learner_id == module_id:
                return loss + self.policy_loss(attack, batch, fwd_out)
        return loss

    def postprocess_gradients(self, gradients_dict: dict[Any, Tensor]) -> dict[Any, Tensor]:
        """They are clipped as they are applied."""
        return gradients_dict

    def apply_gradients(self, gradients_dict: dict[Any, Tensor]) -> None:
        """A step whose gradient is not finite is left out. RLlib would check each tensor twice."""
        for module_id in self.config.policies_to_train:
            adam = self.get_optimizer(module_id)
            weights = [w for w in adam.param_groups[0]["params"] if w.grad is not None]
            limit = self.config.grad_clip or math.inf
            if weights and clip_grad_norm_(weights, limit, foreach=True).isfinite():
                adam.step()

    def report(self, module_id: str, names: tuple[str, ...], *values: Tensor) -> None:
        for name, value in zip(names, values, strict=True):
            self.metrics.log_value((module_id, name), value.item(), reduce="mean")

    def _value_loss(self, module_id: str, batch: Batch, fwd_out: Batch) -> Tensor:
        values, sampled = fwd_out[Columns.VF_PREDS], batch[Columns.VF_PREDS]
        targets, clip = batch[Columns.VALUE_TARGETS], self.config.vf_clip_param
        clipped = sampled + (values - sampled).clamp(-clip, clip)
        loss = torch.maximum((values - targets) ** 2, (clipped - targets) ** 2).mean() / 2
        explained = 1 - (targets - sampled).var() / targets.var().clamp(min=1e-12)
        self.report(module_id, VALUE_METRICS, loss, explained)
        return loss


class OnPolicyConfig(PPOConfig):
    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class)
        self.attack: AttackSpec | None = None
        self.method_name: str | None = None


class OnPolicyMethod(Method):
    """Learns from each batch once, as the config's `ppo` section says."""

    module_class: ClassVar[type[LearningModule]] = AdversaryModule
    learner_class: ClassVar[type[ValueLearner]]

    @classmethod
    def get_default_config(cls) -> OnPolicyConfig:
        config: OnPolicyConfig = OnPolicyConfig(cls).learners(learner_class=cls.learner_class)
        return config

    @classmethod
    def settings(cls, config: TrainConfig) -> OnPolicyConfig:
        ppo = config.ppo
        settings: OnPolicyConfig = cls.get_default_config().training(
            train_batch_size_per_learner=ppo.batch,
            minibatch_size=ppo.batch // ppo.minibatches,
            num_epochs=ppo.epochs,
            lr=ppo.learning_rate,
            gamma=ppo.gamma,
            lambda_=ppo.gae_lambda,
            clip_param=ppo.clip,
            vf_clip_param=ppo.value_clip or math.inf,
            vf_loss_coeff=ppo.value_weight,
            entropy_coeff=ppo.entropy_weight,
            use_kl_loss=False,
            grad_clip=ppo.max_gradient_norm,
            grad_clip_by="global_norm",
        )
        return settings

    def setup(self, config: Any) -> None:
        super().setup(config)
        self.experience = Experience(self.attack, self.module, self.normaliser)

    @property
    def epochs(self) -> int:
        return self.attack.config.ppo.epochs

    def learn_from(self, batch: Fragment) -> None:
        self.normaliser.update(batch)
        if self.can_learn_from(batch, self.attack):
            self.improve(self.experience.columns(batch, self.steps))

    def can_learn_from(self, batch: Fragment, attack: AttackSpec) -> bool:
        """The very first observations were scaled by no statistics, so they only provide some."""
        return not (self.steps == 0 and attack.adapts_statistics) and int(batch.acted.sum()) > 1

    def improve(self, by_module: dict[str, Tensors]) -> None:
        """Descends on the learner's loss."""
        self.update(self.minibatches(by_module, self.attack))

    def minibatches(
        self, by_module: dict[str, Tensors], attack: AttackSpec
    ) -> Iterator[dict[str, Tensors]]:
        config, size = attack.config, len(by_module[attack.learner_id][Columns.OBS])
        shuffler = np.random.default_rng([config.seed, self.steps])
        most = size if config.recurrent else max(size // 2, 1)
        for _ in range(self.epochs):
            order = torch.from_numpy(shuffler.permutation(size))
            for rows in order.tensor_split(min(config.ppo.minibatches, most)):
                minibatches = {name: _take(columns, rows) for name, columns in by_module.items()}
                if (acted := minibatches[attack.learner_id].get(ACTED)) is None or acted.sum() > 1:
                    yield minibatches


def _take(columns: Tensors, rows: Tensor) -> Tensors:
    return {key: values.index_select(0, rows) for key, values in columns.items()}


def _steps_in(sequences: Batch, chosen: Tensor) -> Batch:
    """Of the columns that a loss reads."""
    unread = Columns.OBS, MEMORY, VALUE_MEMORY
    return {key: sequences[key][chosen] for key in sequences if key not in unread}
