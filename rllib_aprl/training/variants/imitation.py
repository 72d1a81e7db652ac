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

from rllib_aprl.arrays import Floats, Ints
from rllib_aprl.games import Seat
from rllib_aprl.policies.networks import Branch
from rllib_aprl.rollout.trajectories import Arrays
from rllib_aprl.training.callbacks import ColumnarCallback, MethodView
from rllib_aprl.training.fragment import OWN, Fragment
from rllib_aprl.training.modules import Batch, seeded
from rllib_aprl.training.setup.attack import Attack
from rllib_aprl.training.setup.demonstrations import read_demonstrations
from rllib_aprl.training.variants.outcomes import mean

DISCRIMINATOR = "discriminator"

_RECORDED = "recorded"


class DiscriminatorModule(TorchRLModule, SelfSupervisedLossAPI):
    """Gives the logit that a step is a recorded one.

    Its `model_config` takes `layers`, `inputs`, `seed`, `learning_rate` and `entropy_weight`.
    """

    def setup(self) -> None:
        with seeded(self.model_config["seed"]):
            self.branch = Branch(self.model_config["layers"], self.model_config["inputs"], 1)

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
        loss: Tensor = mistakes - self.model_config["entropy_weight"] * entropy
        return loss


class Imitate(ColumnarCallback):
    """Adds its reward to the shaped one, so a config that only imitates weights that by 0."""

    key = "imitation"
    _shown: tuple[Floats, Floats] | None = None  # the recorded observations and actions

    def on_attack_loaded(self, attack: Attack) -> None:
        self._shown = attack.demonstrations

    @torch.no_grad()
    def rewards(self, *, algorithm: MethodView, batch: Fragment) -> Arrays:
        rewards, belief = np.zeros(batch.acted.shape), np.zeros(batch.acted.shape)
        for moves in self._minibatches(np.argwhere(batch.acted)):
            own = self._steps(algorithm, batch.observations[moves], batch.actions[moves])
            belief[moves] = algorithm.module(DISCRIMINATOR).logits(own).double().sigmoid().numpy()
            rewards[moves] = -np.log(1 - belief[moves] + 1e-8)
        self.figures["imitation"] = {
            "imitation_reward": mean(rewards[batch.acted].tolist()),
            "passes_as_recorded": mean((belief[batch.acted] > 0.5).tolist()),
        }
        return {OWN: rewards}

    def on_batch_sampled(self, *, algorithm: MethodView, batch: Fragment) -> None:
        attack, config = self.attack, self.attack.config
        if (algorithm.steps // config.batch + 1) % config.imitation.every:
            return
        # RLlib's own restore hands over no recording, so it is read again.
        self._shown = self._shown or read_demonstrations(config, attack.game, attack.adversary_seat)
        assert self._shown is not None
        shuffler = np.random.default_rng([config.seed, algorithm.steps, 1])
        for moves in self._minibatches(shuffler.permutation(np.argwhere(batch.acted))):
            own = self._steps(algorithm, batch.observations[moves], batch.actions[moves])
            drawn = shuffler.integers(len(self._shown[0]), size=len(own))
            recorded = self._steps(algorithm, *(column[drawn] for column in self._shown))
            algorithm.update([{DISCRIMINATOR: {Columns.OBS: own, _RECORDED: recorded}}])

    def _minibatches(self, moves: Ints) -> list[tuple[Ints, ...]]:
        """From a row for each move, of its step and its column, to indices into a batch."""
        parts = math.ceil(len(moves) / self.attack.config.imitation.minibatch)
        return [tuple(part.T) for part in np.array_split(moves, parts)] if parts else []

    def _steps(self, algorithm: MethodView, observations: Floats, actions: Floats) -> Tensor:
        read = algorithm.network.read(torch.from_numpy(observations))
        return torch.cat([read, _encoded(actions, self.attack.adversary_seat)], dim=-1)


def _encoded(actions: Floats, seat: Seat) -> Tensor:
    """As the game takes them: clipped, and scaled to ±1; or one-hot."""
    if seat.choices:
        entries = zip(torch.from_numpy(actions).long().unbind(-1), seat.choices, strict=True)
        return torch.cat([functional.one_hot(*entry) for entry in entries], dim=-1).float()
    low, high = seat.action_bounds
    return torch.from_numpy(2 * (actions.clip(low, high) - low) / (high - low) - 1).float()
