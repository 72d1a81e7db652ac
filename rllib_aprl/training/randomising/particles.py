"""The actor-critics that walk through the unit cube of settings.

They learn by Stein variational policy gradient (Liu et al. 2017).
"""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical, Normal

from rllib_aprl.arrays import Bools, Floats
from rllib_aprl.config.randomisation import Particles
from rllib_aprl.policies.networks import Branch, Layers
from rllib_aprl.training.methods.adam import Adam


@dataclass(frozen=True)
class Walk:
    """T settings from each of N particles."""

    points: Floats  # (N, T + 1, dimensions); the last is where the next walk starts
    actions: Floats  # (N, T, size), as sampled; empty in a warm-up, which teaches them nothing
    goes_on: Bools  # (N, T): false where the next point was drawn anew


class Stack(nn.Module):
    """A tanh network per particle, each a row of one matrix, which is what the kernel compares."""

    def __init__(self, count: int, sizes: tuple[int, ...], spare: int = 0) -> None:
        """Each row ends in `spare` numbers of no layer's, which start at 0."""
        super().__init__()
        self._shapes = list(itertools.pairwise(sizes))
        rows = []
        for _ in range(count):
            branch = Branch(Layers(hidden=sizes[1:-1]), sizes[0], sizes[-1])
            branch.initialise(head_gain=1.0)
            rows.append(nn.utils.parameters_to_vector([*branch.parameters(), torch.zeros(spare)]))
        self.rows = nn.Parameter(torch.stack(rows).detach())
        self._cuts = [n for a, b in self._shapes for n in (a * b, b)] + [spare]

    def forward(self, points: Floats) -> tuple[Tensor, Tensor]:
        """The outputs at (N, any, dimensions) points, and the spare numbers."""
        *layers, spare = self.rows.split(self._cuts, dim=1)
        features = torch.as_tensor(2 * points - 1, dtype=torch.float32)
        for number, (inputs, outputs) in enumerate(self._shapes):
            weights, bias = layers[2 * number].view(-1, outputs, inputs), layers[2 * number + 1]
            features = torch.baddbmm(bias[:, None], features, weights.mT)
            features = features.tanh() if number < len(self._shapes) - 1 else features
        return features, spare[:, None]


class Swarm(nn.Module):
    def __init__(self, settings: Particles, dimensions: int) -> None:
        super().__init__()
        self._settings, self._dimensions = settings, dimensions
        count, sizes = settings.count, (dimensions, *settings.hidden)
        # A logit for each way along each axis; or means, and log deviations in the spare numbers.
        outputs, spare = (2 * dimensions, 0) if settings.discrete else (dimensions, dimensions)
        self.actors = Stack(count, (*sizes, outputs), spare)
        self.critics = Stack(count, (*sizes, 1))
        self._optimiser = Adam(self.parameters(), settings.learning_rate)
        self._points = torch.rand(count, dimensions).double().numpy()
        self._ages = np.zeros(count, np.int64)

    @torch.no_grad()
    def walk(self, random: np.random.Generator) -> Walk:
        """Goes on from where the last walk ended."""
        settings, points, actions, goes_on = self._settings, [self._points], [], []
        for _ in range(settings.rollout):
            action, direction = self._choose(points[-1], random)
            moved = np.clip(points[-1] + settings.stride * direction, 0, 1)
            going = (moved != points[-1]).any(axis=1) & (self._ages + 1 < settings.horizon)
            self._ages = (self._ages + 1) * going
            points.append(np.where(going[:, None], moved, random.random(moved.shape)))
            actions.append(action)
            goes_on.append(going)
        self._points = points[-1]
        return Walk(np.stack(points, 1), np.stack(actions, 1), np.stack(goes_on, 1))

    def scatter(self, random: np.random.Generator) -> Walk:
        """For the warm-up. `spread` gives each particle its own stretch of the diagonal."""
        count, steps = self._settings.count, self._settings.rollout
        shape = count, steps + 1, self._dimensions
        if self._settings.warm_up_draw == "uniform":
            points = random.random(shape)
        else:
            centres = (np.arange(count)[:, None, None] + 0.5) / count
            points = random.normal(centres, 1 / (6 * count), shape).clip(0, 1)
        return Walk(points, np.empty((count, steps, 0)), np.zeros((count, steps), bool))

    def learn(self, walk: Walk, rewards: Floats) -> None:
        """`rewards` are (N, T), for the settings from which each move was made."""
        settings, values = self._settings, self.critics(walk.points)[0][..., 0]
        returns = bootstrapped_returns(
            torch.from_numpy(rewards).float(),
            torch.from_numpy(walk.goes_on),
            values[:, -1].detach(),
            settings.gamma,
        )
        advantages = returns - values[:, :-1]
        gain = (self._log_likelihood(walk) * advantages.detach()).mean(dim=1).sum()
        self._optimiser.zero_grad()
        (0.5 * advantages.square().mean(dim=1).sum() - gain).backward()
        rows = self.actors.rows
        assert rows.grad is not None
        rows.grad = -stein_direction(rows.detach(), -rows.grad, settings.temperature)
        self._optimiser.step()

    @torch.no_grad()
    def value(self, points: Floats) -> Floats:
        """The particles' mean, at each of (any, dimensions) points."""
        shown = np.repeat(points[None], self._settings.count, axis=0)
        mean: Floats = self.critics(shown)[0][..., 0].mean(dim=0).numpy()
        return mean

    def get_state(self) -> dict[str, Any]:
        own = {"points": self._points, "ages": self._ages}
        return own | {"weights": self.state_dict(), "optimiser": self._optimiser.state_dict()}

    def set_state(self, state: dict[str, Any]) -> None:
        self._points, self._ages = state["points"], state["ages"]
        self.load_state_dict(state["weights"])
        self._optimiser.load_state_dict(state["optimiser"])

    def _choose(self, points: Floats, random: np.random.Generator) -> tuple[Floats, Floats]:
        """Each particle's action, and the direction that it stands for."""
        outputs, log_std = (part[:, 0].numpy() for part in self.actors(points[:, None]))
        if self._settings.discrete:
            picked = (outputs + random.gumbel(size=outputs.shape)).argmax(axis=1)
            axes = np.eye(self._dimensions)
            return picked[:, None].astype(float), np.vstack([axes, -axes])[picked]
        actions = random.normal(outputs, np.exp(log_std))
        if self._dimensions == 1:
            return actions, actions.clip(-1, 1)
        return actions, actions / np.linalg.norm(actions, axis=1, keepdims=True)

    def _log_likelihood(self, walk: Walk) -> Tensor:
        outputs, log_std = self.actors(walk.points[:, :-1])
        actions = torch.from_numpy(walk.actions).float()
        if self._settings.discrete:
            return Categorical(logits=outputs).log_prob(actions[..., 0].long())
        return Normal(outputs, log_std.exp()).log_prob(actions).sum(dim=-1)


def stein_direction(parameters: Tensor, gradients: Tensor, temperature: float) -> Tensor:
    """Where each particle should go: along its neighbours' gradients, and away from them.

    Both arguments and the result have a row per particle.
    """
    count = len(parameters)
    centred = parameters - parameters.mean(dim=0)  # so that the products below lose few digits
    products = centred @ centred.T
    lengths = products.diagonal()
    distances = (lengths[:, None] + lengths - 2 * products).clamp(min=0)
    # A lone particle, or a crowd in one place, has a median of 0.
    bandwidth = distances.quantile(0.5).clamp(min=1e-12) / (2 * math.log(count + 1))
    kernel = torch.exp(-distances / (2 * bandwidth)).fill_diagonal_(0)
    repulsion = (kernel.sum(dim=1, keepdim=True) * centred - kernel @ centred) / bandwidth
    return ((gradients + kernel @ gradients) / temperature + repulsion) / count


def bootstrapped_returns(rewards: Tensor, goes_on: Tensor, last: Tensor, gamma: float) -> Tensor:
    """(particles, steps), from the value of the state after the last step."""
    returns, later = torch.empty_like(rewards), last
    for step in reversed(range(rewards.shape[1])):
        later = returns[:, step] = rewards[:, step] + gamma * goes_on[:, step] * later
    return returns
