"""GAIL: a discriminator tells recorded steps from the learner's, and pays for passing as those."""

import math
from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import SelfSupervisedLossAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor
from torch.nn import functional

from rllib_aprl.arrays import Floats
from rllib_aprl.games import Seat
from rllib_aprl.policies.networks import Branch, Layers
from rllib_aprl.training.algorithm import ColumnarAlgorithm
from rllib_aprl.training.callbacks import ColumnarCallback
from rllib_aprl.training.fragment import OWN, Fragment
from rllib_aprl.training.modules import Batch, seeded

DISCRIMINATOR = "discriminator"

_RECORDED = "recorded"


class DiscriminatorModule(TorchRLModule, SelfSupervisedLossAPI):
    """Gives the logit that a step is a recorded one. It takes `attack` and `learning_rate`."""

    def setup(self) -> None:
        attack = self.model_config["attack"]
        seat, self._settings = attack.adversary_seat, attack.config.imitation
        inputs = attack.architecture.input_size + sum(seat.choices or [seat.action_size])
        with seeded(attack.config.seed + 1):
            self.branch = Branch(Layers(hidden=self._settings.hidden), inputs, 1)

    def logits(self, steps: Tensor) -> Tensor:
        logits: Tensor = self.branch(steps)[0]
        return logits.squeeze(-1)

    def _forward(self, batch: Batch, **kwargs: Any) -> Batch:
        return {key: self.logits(batch[key]) for key in (Columns.OBS, _RECORDED)}

    _forward_train = _forward

    def compute_self_supervised_loss(self, *, fwd_out: Batch, **kwargs: Any) -> Tensor:
        own, recorded = fwd_out[Columns.OBS], fwd_out[_RECORDED]
        both = torch.cat([own, recorded])
        entropy = (functional.softplus(both) - both.sigmoid() * both).mean()
        mistakes = functional.softplus(own).mean() + functional.softplus(-recorded).mean()
        loss: Tensor = mistakes - self._settings.entropy_weight * entropy
        return loss


class Imitate(ColumnarCallback):
    """Adds its reward to the shaped one, so a config that only imitates weights that by 0."""

    def on_batch_sampled(self, *, algorithm: ColumnarAlgorithm, batch: Fragment) -> None:
        config, settings = self.attack.config, self.attack.config.imitation
        own = self._steps(algorithm, batch.observations[:-1], batch.actions)
        with torch.no_grad():
            belief = algorithm.module(DISCRIMINATOR).logits(own).double().sigmoid()
        rewards = -np.log(1 - belief.numpy() + 1e-8)
        acted = np.ones(rewards.shape, bool) if batch.turns is None else batch.turns.acted
        batch.rewards[OWN] += rewards * acted
        algorithm.figures["imitation"] = {
            "imitation_reward": rewards.mean(),
            "passes_as_recorded": (belief > 0.5).double().mean().item(),
        }
        if (algorithm.steps // config.batch + 1) % settings.every or not acted.any():
            return
        own = own[torch.from_numpy(acted)]
        shuffler = np.random.default_rng([config.seed, algorithm.steps, 1])
        shown = self.attack.demonstrations
        assert shown is not None
        parts = math.ceil(len(own) / settings.minibatch)
        for rows in np.array_split(shuffler.permutation(len(own)), parts):
            drawn = shuffler.integers(len(shown[0]), size=len(rows))
            recorded = self._steps(algorithm, *(column[drawn] for column in shown))
            algorithm.update({DISCRIMINATOR: {Columns.OBS: own[rows], _RECORDED: recorded}})

    def _steps(self, algorithm: ColumnarAlgorithm, observations: Floats, actions: Floats) -> Tensor:
        read = algorithm.network.read(torch.from_numpy(observations))
        return torch.cat([read, _encoded(actions, self.attack.adversary_seat)], dim=-1)


def _encoded(actions: Floats, seat: Seat) -> Tensor:
    """As the game takes them: clipped, and scaled to ±1; or one-hot."""
    if seat.choices:
        entries = zip(torch.from_numpy(actions).long().unbind(-1), seat.choices, strict=True)
        return torch.cat([functional.one_hot(*entry) for entry in entries], dim=-1).float()
    low, high = seat.action_bounds
    return torch.from_numpy(2 * (actions.clip(low, high) - low) / (high - low) - 1).float()
