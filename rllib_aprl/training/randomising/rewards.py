"""What the particles are paid for a setting: that it hurts the agent, or that it looks strange."""

import math
from abc import ABC, abstractmethod
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rllib_aprl.arrays import Floats
from rllib_aprl.config.randomisation import DiscriminatorSettings
from rllib_aprl.games import Seat
from rllib_aprl.training.randomising.discriminator import Discriminator

_RECENT_EPISODES = 200
# One disaster among steady results would otherwise outweigh all that the particles had learned.
_MOST_DEVIATIONS = 5.0
# The discriminator learns from the episodes of so many batches, and from so many steps of each.
_REMEMBERED_BATCHES, _STEPS_KEPT = 4, 1 << 14


@dataclass
class Played:
    """The episodes that ended in one runner's fragment. Only a discriminator needs transitions."""

    tickets: list[int] = field(default_factory=list)
    results: list[float] = field(default_factory=list)  # the agent's return, or 1 for a win
    randomised: list[Floats] = field(default_factory=list)  # each ticket's transitions
    reference: list[Floats] = field(default_factory=list)
    in_play: list[int] = field(default_factory=list)  # the tickets that it still holds

    @classmethod
    def joined(cls, parts: list["Played"]) -> "Played":
        return cls(**{key: [x for part in parts for x in vars(part)[key]] for key in vars(cls())})


class ParticleReward(ABC):
    @abstractmethod
    def pay(
        self, played: Played, steps: int, random: np.random.Generator
    ) -> tuple[list[float], dict[str, float]]:
        """A reward for each ticket in a batch of so many steps, and figures for the log."""

    @abstractmethod
    def get_state(self) -> dict[str, Any]: ...

    @abstractmethod
    def set_state(self, state: dict[str, Any]) -> None: ...


class Shortfall(ParticleReward):
    """By how many standard deviations an episode went worse than the recent ones."""

    def __init__(self) -> None:
        self._recent: list[float] = []

    def pay(
        self, played: Played, steps: int, random: np.random.Generator
    ) -> tuple[list[float], dict[str, float]]:
        results = played.results
        if not results:
            return [], {}
        recent = self._recent = (self._recent + results)[-max(_RECENT_EPISODES, len(results)) :]
        shortfalls = (np.mean(recent) - np.array(results)) / (np.std(recent) + 1e-8)
        return shortfalls.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS).tolist(), {}

    def get_state(self) -> dict[str, Any]:
        return {"recent": list(self._recent)}

    def set_state(self, state: dict[str, Any]) -> None:
        self._recent = list(state["recent"])


class Strangeness(ParticleReward):
    """Mehta et al.'s: how well a discriminator tells an episode from the reference games."""

    def __init__(self, settings: DiscriminatorSettings, seat: Seat) -> None:
        self._settings = settings
        self.discriminator = Discriminator(settings, seat)
        self._recent: tuple[deque[Floats], ...] = tuple(
            deque(maxlen=_REMEMBERED_BATCHES) for _ in ("randomised", "reference")
        )

    def pay(
        self, played: Played, steps: int, random: np.random.Generator
    ) -> tuple[list[float], dict[str, float]]:
        """An episode is scored before it is trained on."""
        rewards = [self.discriminator.reward(transitions) for transitions in played.randomised]
        return rewards, {
            "discriminator_reward": float(np.mean(rewards)) if rewards else math.nan,
            "discriminator_loss": self._train(played, steps, random),
        }

    def get_state(self) -> dict[str, Any]:
        own = self.discriminator
        return {"discriminator": (own.state_dict(), own.optimiser.state_dict())}

    def set_state(self, state: dict[str, Any]) -> None:
        self.discriminator.load_state_dict(state["discriminator"][0])
        self.discriminator.optimiser.load_state_dict(state["discriminator"][1])

    def _train(self, played: Played, steps: int, random: np.random.Generator) -> float:
        if self._settings.frozen:
            return math.nan
        classes = played.randomised, played.reference
        for recent, episodes in zip(self._recent, classes, strict=True):
            if sum(map(len, episodes)):
                recent.append(random.permutation(np.concatenate(episodes))[:_STEPS_KEPT])
        if not all(self._recent):
            return math.nan
        ours, theirs = (np.concatenate(recent) for recent in self._recent)
        updates = math.ceil(self._settings.updates_per_step * steps)
        return self.discriminator.fit(ours, theirs, updates, random)
