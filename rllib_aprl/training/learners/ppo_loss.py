"""The loss and optimiser of Stable Baselines' PPO2, where RLlib's own differ."""

from typing import Any

import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core.columns import Columns
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME
from torch import Tensor

from rllib_aprl.policies.distributions import density
from rllib_aprl.training import schedules
from rllib_aprl.training.learners.experience import blend
from rllib_aprl.training.modules import ACTED, ADVERSARY, MEMORY, ROUTINE, VALUE_MEMORY, Batch

POLICY_METRICS = ("policy_loss", "entropy", "approx_kl", "clip_fraction")
VALUE_METRICS = ("value_loss", "explained_variance")


class Ppo2Learner(PPOTorchLearner):
    """Each module that trains has an Adam and a gradient clip of its own."""

    _steps = 0

    def configure_optimizers(self) -> None:
        """A frozen module gets none."""
        for module_id in self.config.policies_to_train:
            self.configure_optimizers_for_module(module_id, self.config)

    def configure_optimizers_for_module(self, module_id: str, config: PPOConfig) -> None:
        parameters = self.trained_parameters(module_id)
        adam = torch.optim.Adam(parameters, eps=config.attack.config.ppo.adam_epsilon, fused=True)
        self.register_optimizer(module_id=module_id, optimizer=adam, params=parameters)

    def trained_parameters(self, module_id: str) -> list[Tensor]:
        return [weights for weights in self.module[module_id].parameters() if weights.numel()]

    def before_gradient_based_update(self, *, timesteps: dict[str, Any]) -> None:
        super().before_gradient_based_update(timesteps=timesteps)
        self._steps, config = timesteps[NUM_ENV_STEPS_SAMPLED_LIFETIME], self.config.attack.config
        rate = config.ppo.learning_rate * schedules.factor(config.ppo.schedule, self._steps, config)
        for module_id in self.config.policies_to_train:
            own_rate = self.module[module_id].model_config.get("learning_rate", rate)
            self._set_optimizer_lr(self.get_optimizer(module_id), own_rate)

    def compute_loss_for_module(
        self, *, module_id: str, config: PPOConfig, batch: Batch, fwd_out: Batch
    ) -> Tensor:
        if ACTED in batch:
            batch, fwd_out = _steps_in(batch, batch[ACTED]), _steps_in(fwd_out, batch[ACTED])
        loss: Tensor = config.vf_loss_coeff * self._value_loss(module_id, batch, fwd_out)
        if module_id != ADVERSARY:
            return loss
        stage = self.module[ADVERSARY].routine.stage_at(self._steps)
        if stage is None:
            return loss + self.policy_loss(batch, fwd_out)
        return loss if stage.posed else loss + _copying_loss(batch, fwd_out)

    def policy_loss(self, batch: Batch, fwd_out: Batch) -> Tensor:
        config, clip = self.config.attack.config, self.config.clip_param
        architecture = self.module[ADVERSARY].network.architecture
        policy = density(architecture, fwd_out[Columns.ACTION_DIST_INPUTS])
        log_ratio = policy.log_prob(batch[Columns.ACTIONS]) - batch[Columns.ACTION_LOGP]
        ratio = log_ratio.exp()
        clipped_ratio = ratio.clamp(1 - clip, 1 + clip)
        advantages = batch[Columns.ADVANTAGES]
        if config.ppo.standardise == "minibatch":
            advantages = blend(advantages, config, self._steps)
        loss = -torch.minimum(ratio * advantages, clipped_ratio * advantages).mean()
        entropy = policy.entropy().mean()
        approx_kl, clipped = (log_ratio**2).mean() / 2, (ratio != clipped_ratio).float().mean()
        self._report(ADVERSARY, POLICY_METRICS, loss, entropy, approx_kl, clipped)
        total: Tensor = loss - self.config.entropy_coeff * entropy
        return total

    def _value_loss(self, module_id: str, batch: Batch, fwd_out: Batch) -> Tensor:
        values, sampled = fwd_out[Columns.VF_PREDS], batch[Columns.VF_PREDS]
        targets, clip = batch[Columns.VALUE_TARGETS], self.config.vf_clip_param
        clipped = sampled + (values - sampled).clamp(-clip, clip)
        loss = torch.maximum((values - targets) ** 2, (clipped - targets) ** 2).mean() / 2
        explained = 1 - (targets - sampled).var() / targets.var().clamp(min=1e-12)
        self._report(module_id, VALUE_METRICS, loss, explained)
        return loss

    def _report(self, module_id: str, names: tuple[str, ...], *values: Tensor) -> None:
        for name, value in zip(names, values, strict=True):
            self.metrics.log_value((module_id, name), value.item(), reduce="mean")


def _copying_loss(batch: Batch, fwd_out: Batch) -> Tensor:
    """The policy has no clock, so it learns to tell the routine's actions from what it sees."""
    wanted, log_std = batch[ROUTINE].chunk(2, dim=-1)
    mean, _ = fwd_out[Columns.ACTION_DIST_INPUTS].chunk(2, dim=-1)
    loss: Tensor = ((mean - wanted) / log_std.exp()).square().sum(dim=-1).mean() / 2
    return loss


def _steps_in(sequences: Batch, chosen: Tensor) -> Batch:
    return {key: sequences[key][chosen] for key in sequences if key not in (MEMORY, VALUE_MEMORY)}
