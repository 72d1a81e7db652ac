"""PPO, with the loss of Stable Baselines' PPO2 where RLlib's own differs."""

from typing import ClassVar

import torch
from ray.rllib.algorithms.ppo import PPO
from ray.rllib.core.columns import Columns
from torch import Tensor

from rllib_aprl.training import schedules
from rllib_aprl.training.callbacks import Tensors
from rllib_aprl.training.methods.experience import blend
from rllib_aprl.training.methods.on_policy import (
    VALUE_METRICS,
    OnPolicyMethod,
    ValueLearner,
    policy_in,
)
from rllib_aprl.training.modules import IMPORTANCE, Batch
from rllib_aprl.training.setup.attack import AttackSpec

POLICY_METRICS = ("policy_loss", "entropy", "approx_kl", "clip_fraction")
_MOST_IMPORTANCE = 2.0


class Ppo2Learner(ValueLearner):
    def policy_loss(self, attack: AttackSpec, batch: Batch, fwd_out: Batch) -> Tensor:
        clip = self.config.clip_param
        policy = policy_in(attack.architecture, fwd_out[Columns.ACTION_DIST_INPUTS], batch)
        log_ratio = policy.log_prob(batch[Columns.ACTIONS]) - batch[Columns.ACTION_LOGP]
        ratio = log_ratio.exp()
        clipped_ratio = ratio.clamp(1 - clip, 1 + clip)
        advantages = batch[Columns.ADVANTAGES]
        if attack.config.ppo.standardise == "minibatch":
            advantages = blend(advantages, attack.config, self.steps)
        gains = torch.minimum(ratio * advantages, clipped_ratio * advantages)
        loss = -(gains * batch.get(IMPORTANCE, 1)).mean()
        entropy = policy.entropy().mean()
        approx_kl, clipped = (log_ratio**2).mean() / 2, (ratio != clipped_ratio).float().mean()
        self.report(attack.learner_id, POLICY_METRICS, loss, entropy, approx_kl, clipped)
        total: Tensor = loss - self.entropy_weight(attack) * entropy
        return total

    def entropy_weight(self, attack: AttackSpec) -> float:
        ppo = attack.config.ppo
        return ppo.entropy_weight * schedules.factor(
            ppo.entropy_schedule, self.steps, attack.config
        )


class AttackPPO(OnPolicyMethod, PPO):
    learner_class = Ppo2Learner
    reported: ClassVar[tuple[str, ...]] = (*POLICY_METRICS, *VALUE_METRICS)

    def improve(self, by_module: dict[str, Tensors]) -> None:
        self.descend(by_module, self.attack)

    def descend(self, by_module: dict[str, Tensors], attack: AttackSpec) -> None:
        if attack.config.ppo.overlap:
            self._catch_up(by_module[attack.learner_id], attack)
        self.update(self.minibatches(by_module, attack))

    @torch.no_grad()
    def _catch_up(self, columns: Tensors, attack: AttackSpec) -> None:
        """The policy has moved since it played these. So the ratios are clipped about the present
        one, and each move counts by how much likelier it has become (Hilton et al., 2022)."""
        outputs = self.module(attack.learner_id).distributions(columns)
        policy = policy_in(attack.architecture, outputs, columns)
        now = policy.log_prob(columns[Columns.ACTIONS])
        columns[IMPORTANCE] = (now - columns[Columns.ACTION_LOGP]).exp().clamp(max=_MOST_IMPORTANCE)
        columns[Columns.ACTION_LOGP] = now
