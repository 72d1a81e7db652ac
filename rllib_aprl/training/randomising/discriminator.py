"""Tells steps in randomised physics from those in the reference, which pays the particles."""

import math
from collections import deque
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rllib_aprl.arrays import Floats
from rllib_aprl.config.randomisation import DiscriminatorSettings
from rllib_aprl.games import Seat
from rllib_aprl.policies.networks import Branch, Layers, Standardiser
from rllib_aprl.rollout import Episode, Turn
from rllib_aprl.stats import Moments
from rllib_aprl.training.methods.adam import Adam

_INPUT_CLIP = 10.0


class TransitionBuffer:
    """Gathers one seat's transitions in a match, until each episode ends."""

    def __init__(self, seat: Seat) -> None:
        self._seat, self._bounds = seat, seat.action_bounds
        self._rows: deque[Floats] = deque()

    def follow(self, turn: Turn) -> Iterator[tuple[Episode, Floats]]:
        """The episodes that ended, each with a row (s, a, s' - s) for all its steps but the last.

        The difference says what s' does, but scaling it brings out a small change in a force.
        """
        name, size = self._seat.name, self._seat.observation_size
        played = turn.decisions[name].actions.clip(*self._bounds)
        self._rows.append(np.hstack([turn.observations[name], played], dtype=np.float32))
        while len(self._rows) > turn.timesteps.max() + 1:
            self._rows.popleft()
        slots = np.flatnonzero(turn.step.finished)
        for slot, episode in zip(slots, turn.finished, strict=True):
            steps = np.array([rows[slot] for rows in list(self._rows)[-episode.length :]])
            yield episode, np.hstack([steps[:-1], np.diff(steps[:, :size], axis=0)])


class Discriminator(nn.Module):
    """The discriminator D: its belief that a transition is from randomised physics."""

    seen: Tensor

    def __init__(self, settings: DiscriminatorSettings, seat: Seat) -> None:
        super().__init__()
        self._settings = settings
        inputs = 2 * seat.observation_size + seat.action_size
        self.scale = Standardiser(inputs, _INPUT_CLIP)
        self.register_buffer("seen", torch.zeros(()))  # the transitions behind that scale
        self.branch = Branch(Layers(hidden=settings.hidden), inputs, 1)
        with torch.no_grad():
            self.branch.head.weight.mul_(0.1)
            self.branch.head.bias.zero_()
        self.optimiser = Adam(self.parameters(), settings.learning_rate, foreach=True)

    def forward(self, transitions: Floats) -> Tensor:
        logits: Tensor = self.branch(self.scale(torch.tensor(transitions)))[0]
        return logits[:, 0]

    @torch.no_grad()
    def belief(self, transitions: Floats) -> float:
        """The mean over an episode. One that was too short to show anything is at chance."""
        return float(self(transitions).sigmoid().mean()) if len(transitions) else 0.5

    def reward(self, transitions: Floats) -> float:
        """0 at chance, and at most ln 2 times the scale."""
        gain = math.log(self.belief(transitions) + 1e-8) - math.log(0.5)
        return self._settings.reward_scale * gain

    def fit(
        self, randomised: Floats, reference: Floats, updates: int, random: np.random.Generator
    ) -> float:
        """Each update draws as many rows from all of either class. Returns the mean loss."""
        size, losses = self._settings.minibatch, []
        labels = torch.cat([torch.ones(size), torch.zeros(size)])
        self._rescale(np.concatenate([randomised, reference]))
        for _ in range(updates):
            drawn = [
                rows[random.integers(len(rows), size=size)] for rows in (randomised, reference)
            ]
            loss = functional.binary_cross_entropy_with_logits(self(np.concatenate(drawn)), labels)
            self.optimiser.zero_grad()
            loss.backward()
            self.optimiser.step()
            losses.append(loss.item())
        return float(np.mean(losses))

    def _rescale(self, rows: Floats) -> None:
        mean, std = self.scale.mean.double().numpy(), self.scale.std.double().numpy()
        moments = Moments(float(self.seen), mean, std**2 - 1e-8).pooled(Moments.of(rows))
        self.seen.fill_(moments.count)
        self.scale.mean.copy_(torch.from_numpy(moments.mean))
        self.scale.std.copy_(torch.from_numpy(moments.std))
