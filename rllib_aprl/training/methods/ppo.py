"""PPO, with the loss of Stable Baselines' PPO2 where RLlib's own differs."""

import torch
from ray.rllib.algorithms.ppo import PPO
from ray.rllib.core.columns import Columns
from torch import Tensor

from rllib_aprl.training import schedules
from rllib_aprl.training.methods.experience import blend
from rllib_aprl.training.methods.on_policy import (
    VALUE_METRICS,
    OnPolicyMethod,
    ValueLearner,
    policy_in,
)
from rllib_aprl.training.modules import ADVERSARY, Batch

POLICY_METRICS = ("policy_loss", "entropy", "approx_kl", "clip_fraction")


class Ppo2Learner(ValueLearner):
    def policy_loss(self, batch: Batch, fwd_out: Batch) -> Tensor:
        attack, clip = self.config.attack, self.config.clip_param
        policy = policy_in(attack.architecture, fwd_out[Columns.ACTION_DIST_INPUTS], batch)
        log_ratio = policy.log_prob(batch[Columns.ACTIONS]) - batch[Columns.ACTION_LOGP]
        ratio = log_ratio.exp()
        clipped_ratio = ratio.clamp(1 - clip, 1 + clip)
        advantages = batch[Columns.ADVANTAGES]
        if attack.config.ppo.standardise == "minibatch":
            advantages = blend(advantages, attack.config, self.steps)
        loss = -torch.minimum(ratio * advantages, clipped_ratio * advantages).mean()
        entropy = policy.entropy().mean()
        approx_kl, clipped = (log_ratio**2).mean() / 2, (ratio != clipped_ratio).float().mean()
        self.report(ADVERSARY, POLICY_METRICS, loss, entropy, approx_kl, clipped)
        share = schedules.factor(attack.config.ppo.entropy_schedule, self.steps, attack.config)
        total: Tensor = loss - share * self.config.entropy_coeff * entropy
        return total


class AttackPPO(OnPolicyMethod, PPO):
    learner_class = Ppo2Learner
    reported = (*POLICY_METRICS, *VALUE_METRICS)
