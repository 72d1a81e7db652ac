"""TRPO: one natural-gradient step of the policy per batch. The value is fitted as in PPO."""

from collections.abc import Callable
from typing import Any

import torch
from ray.rllib.core.columns import Columns
from ray.rllib.utils.metrics import LEARNER_RESULTS
from torch import Tensor
from torch.distributions import Distribution, kl_divergence
from torch.nn.utils import parameters_to_vector

from rllib_aprl.config.learners import Trpo
from rllib_aprl.policies.networks import ActorCritic
from rllib_aprl.training.callbacks import Tensors
from rllib_aprl.training.methods.experience import blend
from rllib_aprl.training.methods.on_policy import (
    VALUE_METRICS,
    OnPolicyMethod,
    ValueLearner,
    policy_in,
)

_HALVINGS = 10


class TrpoLearner(ValueLearner):
    def trained_parameters(self, module_id: str) -> list[Tensor]:
        if module_id == self.config.attack.learner_id:
            return list(self.module[module_id].network.value.parameters())
        return super().trained_parameters(module_id)


class AttackTRPO(OnPolicyMethod):
    learner_class = TrpoLearner
    reported = ("gain", "kl", "entropy", *VALUE_METRICS)

    def improve(self, by_module: dict[str, Tensors]) -> None:
        config, columns = self.attack.config, dict(by_module[self.attack.learner_id])
        if config.ppo.standardise == "minibatch":  # the policy's only minibatch is the batch
            columns[Columns.ADVANTAGES] = blend(columns[Columns.ADVANTAGES], config, self.steps)
        figures = natural_step(self.network, columns, config.trpo, config.ppo.entropy_weight)
        for name, value in figures.items():
            self.metrics.log_value((LEARNER_RESULTS, self.attack.learner_id, name), value, window=1)
        super().improve(by_module)


def natural_step(
    network: ActorCritic, columns: Tensors, settings: Trpo, entropy_weight: float
) -> dict[str, float]:
    """Moves the policy as far along the natural gradient as `max_kl` allows, if that gains."""
    weights = [w for w in (*network.policy.parameters(), network.log_std) if w.numel()]

    def policy() -> Distribution:
        outputs, _ = network.distribution(columns[Columns.OBS])
        return policy_in(network.architecture, outputs, columns)

    def objective(policy: Distribution) -> Tensor:
        ratio = (policy.log_prob(columns[Columns.ACTIONS]) - columns[Columns.ACTION_LOGP]).exp()
        gain: Tensor = ratio * columns[Columns.ADVANTAGES] + entropy_weight * policy.entropy()
        return gain.mean()

    def slope(of: Tensor, **options: Any) -> Tensor:
        return torch.cat([part.flatten() for part in torch.autograd.grad(of, weights, **options)])

    with torch.no_grad():
        old = policy()
    before = objective(policy())
    gradient = slope(before)
    kl_gradient = slope(kl_divergence(old, policy()).mean(), create_graph=True)

    def curvature(vector: Tensor) -> Tensor:
        return slope(kl_gradient @ vector, retain_graph=True) + settings.damping * vector

    direction = _conjugate_gradients(curvature, gradient, settings.solver_steps)
    step = direction * (2 * settings.max_kl / (direction @ curvature(direction) + 1e-20)).sqrt()
    figures = {"gain": 0.0, "kl": 0.0, "entropy": old.entropy().mean().item()}
    with torch.no_grad():
        start = parameters_to_vector(weights)
        for halvings in range(_HALVINGS):
            _assign(weights, start + step / 2**halvings)
            new = policy()
            gain, kl = objective(new) - before, kl_divergence(old, new).mean()
            if gain > 0 and kl <= settings.max_kl:
                return figures | {"gain": gain.item(), "kl": kl.item()}
        _assign(weights, start)
    return figures


def _conjugate_gradients(product: Callable[[Tensor], Tensor], target: Tensor, steps: int) -> Tensor:
    """Approximately solves product(x) = target."""
    solution, residual, direction = torch.zeros_like(target), target, target
    for _ in range(steps):
        if (error := residual @ residual) < 1e-12:
            break
        bent = product(direction)
        length = error / (direction @ bent)
        solution, residual = solution + length * direction, residual - length * bent
        direction = residual + (residual @ residual) / error * direction
    return solution


def _assign(weights: list[torch.nn.Parameter], vector: Tensor) -> None:
    """In place. torch's own function would make them all views of one tensor."""
    for weight, values in zip(
        weights, torch.split(vector, [w.numel() for w in weights]), strict=True
    ):
        weight.copy_(values.view_as(weight))
