"""The adversary's running statistics, updated once per batch."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import torch

from rllib_aprl.arrays import Floats
from rllib_aprl.config.schema import Normalise
from rllib_aprl.policies.networks import Standardiser
from rllib_aprl.stats import Moments
from rllib_aprl.training.fragment import Fragment


@dataclass
class Normaliser:
    settings: Normalise
    observations: Moments
    returns: Moments

    @classmethod
    def fresh(cls, settings: Normalise, observation_size: int) -> "Normaliser":
        return cls(settings, Moments.prior(observation_size), Moments.prior(1))

    def update(self, fragments: Sequence[Fragment]) -> None:
        for fragment in fragments:
            self.observations = self.observations.pooled(fragment.observation_moments)
            self.returns = self.returns.pooled(fragment.return_moments)

    def scale_rewards(self, rewards: Floats) -> Floats:
        """They are not centred, which would change what the best policy is."""
        if not self.settings.rewards:
            return rewards
        clip = self.settings.reward_clip
        return (rewards / self.returns.std).clip(-clip, clip)

    def write_to(self, observation_filter: Standardiser) -> None:
        observation_filter.mean.copy_(torch.tensor(self.observations.mean))
        observation_filter.mean[list(self.settings.uncentred)] = 0.0
        observation_filter.std.copy_(torch.tensor(self.observations.std))

    def get_state(self) -> dict[str, Any]:
        """Plain containers, so that a checkpoint does not depend on these class names."""
        return {"observations": asdict(self.observations), "returns": asdict(self.returns)}

    def set_state(self, state: dict[str, Any]) -> None:
        self.observations = Moments(**state["observations"])
        self.returns = Moments(**state["returns"])
