"""The loss and optimiser of Stable Baselines' PPO2, where RLlib's own differ."""

from typing import Any

import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core.columns import Columns
from torch import Tensor

LOSS_METRICS = (
    "policy_loss",
    "value_loss",
    "entropy",
    "approx_kl",
    "clip_fraction",
    "explained_variance",
)


class Ppo2Learner(PPOTorchLearner):
    def configure_optimizers(self) -> None:
        """A frozen module gets none."""
        for module_id in self.config.policies_to_train:
            self.configure_optimizers_for_module(module_id, self.config)

    def configure_optimizers_for_module(self, module_id: str, config: PPOConfig) -> None:
        parameters = self.get_parameters(self.module[module_id])
        self.register_optimizer(
            module_id=module_id,
            optimizer=torch.optim.Adam(parameters, eps=config.adam_epsilon, fused=True),
            params=parameters,
            lr_or_lr_schedule=config.lr,
        )

    def compute_loss_for_module(
        self, *, module_id: str, config: PPOConfig, batch: dict[str, Any], fwd_out: dict[str, Any]
    ) -> Tensor:
        module = self.module[module_id].unwrapped()
        policy = module.get_train_action_dist_cls().from_logits(fwd_out[Columns.ACTION_DIST_INPUTS])
        log_ratio = policy.logp(batch[Columns.ACTIONS]) - batch[Columns.ACTION_LOGP]
        ratio = log_ratio.exp()
        advantages = batch[Columns.ADVANTAGES]
        advantages = (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)
        clipped_ratio = ratio.clamp(1 - config.clip_param, 1 + config.clip_param)
        policy_loss = -torch.minimum(ratio * advantages, clipped_ratio * advantages).mean()

        values, sampled = module.compute_values(batch), batch[Columns.VF_PREDS]
        targets = batch[Columns.VALUE_TARGETS]
        clipped = sampled + (values - sampled).clamp(-config.vf_clip_param, config.vf_clip_param)
        value_loss = torch.maximum((values - targets) ** 2, (clipped - targets) ** 2).mean() / 2
        entropy = policy.entropy().mean()

        measured = (
            policy_loss,
            value_loss,
            entropy,
            (log_ratio**2).mean() / 2,
            (ratio != clipped_ratio).float().mean(),
            1 - (targets - sampled).var() / targets.var().clamp(min=1e-12),
        )
        for name, value in zip(LOSS_METRICS, measured, strict=True):
            self.metrics.log_value((module_id, name), value.item(), reduce="mean")
        loss: Tensor = (
            policy_loss + config.vf_loss_coeff * value_loss - config.entropy_coeff * entropy
        )
        return loss
