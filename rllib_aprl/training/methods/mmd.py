"""Regularised self-play, by magnetic mirror descent (Sokota et al., arXiv 2206.05825).

Two learners that only chase each other go round in circles. Here the learner's PPO is also drawn
towards a magnet, the moving average of its own weights, which damps that. The magnet begins as the
policy that the run starts from, and so holds on to its skill. Being an average, it ends nearer to
an equilibrium than the learner does, and it is the run's result.

The other seat is played by a rival, a second network that is paid the learner's loss. It shares
that seat with the frozen players. With `victim=self` the learner plays both seats itself.
"""

from dataclasses import replace
from typing import Any

import torch
from ray.rllib.core.columns import Columns
from torch import Tensor
from torch.distributions import kl_divergence

from rllib_aprl.policies.networks import ActorCritic
from rllib_aprl.training.callbacks import State, Tensors
from rllib_aprl.training.fragment import OWN, Fragment
from rllib_aprl.training.methods.experience import Experience
from rllib_aprl.training.methods.normaliser import Normaliser
from rllib_aprl.training.methods.on_policy import policy_in
from rllib_aprl.training.methods.ppo import AttackPPO, Ppo2Learner
from rllib_aprl.training.modules import MAGNET, MAGNET_OUTPUTS, Batch
from rllib_aprl.training.setup.attack import RIVAL, Attack, AttackSpec

_BARRIER = 0.1  # of the entropy's weight


class MagneticLearner(Ppo2Learner):
    def policy_loss(self, attack: AttackSpec, batch: Batch, fwd_out: Batch) -> Tensor:
        spec, outputs = attack.architecture, fwd_out[Columns.ACTION_DIST_INPUTS]
        loss, policy = super().policy_loss(attack, batch, fwd_out), policy_in(spec, outputs, batch)
        if spec.choices and (weight := _BARRIER * self.entropy_weight(attack)):
            # An entropy bonus has no gradient for a move that the policy has ruled out. This has.
            even = policy_in(spec, torch.zeros_like(outputs), batch)
            entries: Any = even.base_dist.probs * policy.base_dist.logits  # type: ignore[attr-defined]
            loss = loss - weight * entries.sum(dim=(-2, -1)).mean()
        if attack.is_rival:
            return loss
        divergence = _divergence(policy, policy_in(spec, batch[MAGNET_OUTPUTS], batch)).mean()
        self.report(attack.learner_id, ("magnet_kl",), divergence)
        return loss + attack.config.mmd.magnet_weight * divergence


class MagneticMirrorDescent(AttackPPO):
    learner_class = MagneticLearner
    reported = (*AttackPPO.reported, "magnet_kl")

    def setup(self, config: Any) -> None:
        super().setup(config)
        if rival := self.attack.rival:
            settings, measured = rival.config.normalise, rival.architecture.measured
            self._rival_normaliser = Normaliser(settings, rival.config.gamma, measured)
            self._rival_experience = Experience(rival, self.module, self._rival_normaliser)

    def load(self, attack: Attack) -> None:
        super().load(attack)
        self._magnet.load_state_dict(self.network.state_dict())
        if attack.rival and attack.rival.start is not None:
            self.module(RIVAL).start_from(attack.rival.start)

    def best_network(self) -> ActorCritic:
        quiet = self.attack.config.deterministic_export
        return self._magnet.without_noise() if quiet else self._magnet

    def training_step(self) -> None:
        super().training_step()
        config, own = self.attack.config, self.network
        share = min(config.batch / (config.mmd.magnet_lag * config.steps), 1.0)
        with torch.no_grad():
            for mean, newest in zip(self._magnet.parameters(), own.parameters(), strict=True):
                mean.lerp_(newest, share)
        self._magnet.observation_filter.load_state_dict(own.observation_filter.state_dict())
        if self.attack.rival and self.attack.rival.adapts_statistics:
            self._rival_normaliser.write_to(self.module(RIVAL).network.observation_filter)

    def learn_from(self, batch: Fragment) -> None:
        super().learn_from(batch)
        if rival := self.attack.rival:
            theirs = replace(batch.notes[RIVAL], rewards={OWN: -batch.rewards[OWN]})
            self._rival_normaliser.update(theirs)
            if self.can_learn_from(theirs, rival):
                self.descend(self._rival_experience.columns(theirs, self.steps), rival)

    def improve(self, by_module: dict[str, Tensors]) -> None:
        columns = by_module[self.attack.learner_id]
        with torch.no_grad():
            columns[MAGNET_OUTPUTS] = self.module(MAGNET).distributions(columns)
        super().improve(by_module)

    def method_state(self) -> State:
        return {RIVAL: self._rival_normaliser.get_state()} if self.attack.rival else {}

    def set_method_state(self, state: State) -> None:
        if self.attack.rival:
            self._rival_normaliser.set_state(state[RIVAL])

    @property
    def _magnet(self) -> ActorCritic:
        network: ActorCritic = self.module(MAGNET).network
        return network


def _divergence(policy: Any, magnet: Any) -> Tensor:
    """Torch's own is infinite where the magnet's probability has rounded to zero."""
    ours, theirs = policy.base_dist, magnet.base_dist
    if not hasattr(ours, "logits"):
        return kl_divergence(policy, magnet)
    terms: Tensor = ours.probs * (ours.logits - theirs.logits)
    return terms.sum(dim=(-2, -1))
