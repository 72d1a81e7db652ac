"""The learner's running statistics, updated once per batch."""

from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from rllib_aprl.arrays import Floats
from rllib_aprl.config.schema import Normalise
from rllib_aprl.policies.networks import Standardiser
from rllib_aprl.stats import Moments
from rllib_aprl.training.fragment import Fragment
from rllib_aprl.training.methods.returns import running_returns

_OBSERVATIONS = "observations"


class Normaliser:
    """Of the observations, of each entry of `info`, and of each stream's discounted returns."""

    def __init__(self, settings: Normalise, gamma: float, measured: slice | list[int]) -> None:
        """Only the `measured` entries of an observation have statistics."""
        self._settings, self._gamma, self._measured = settings, gamma, measured
        self._moments: dict[str, Moments] = {}
        self._running: dict[str, Floats] = {}

    def update(self, batch: Fragment) -> None:
        seen = dict(batch.info)
        if self._settings.observations and self._measured:
            seen[_OBSERVATIONS] = batch.observations[..., self._measured]
        # A seat that waits may go on seeing the same, which would count again and again.
        fresh = batch.acted if batch.acted.any() and not batch.acted.all() else slice(None)
        for name, values in seen.items():
            self._add(name, values[:-1][fresh].astype(np.float32, copy=False))
        for stream, rewards in batch.rewards.items():
            carry = self._running.get(stream, np.zeros(0))
            # The columns change in number when a runner is lost, or comes back.
            carry = carry * ~batch.starts[0] if carry.shape == rewards[0].shape else 0 * rewards[0]
            returns, self._running[stream] = running_returns(
                rewards, batch.ended, self._gamma, carry
            )
            self._add(f"{stream} returns", returns[..., None])

    def scale_rewards(self, stream: str, rewards: Floats) -> Floats:
        """They are not centred, which would change what the best policy is."""
        if not self._settings.rewards:
            return rewards
        clip = self._settings.reward_clip
        return (rewards / self._moments[f"{stream} returns"].std).clip(-clip, clip)

    def scale_info(self, name: str, values: Floats) -> torch.Tensor:
        scale = Standardiser(values.shape[-1], self._settings.observation_clip)
        self.write_to(scale, name)
        scaled: torch.Tensor = scale(torch.from_numpy(values))
        return scaled

    def write_to(self, scale: Standardiser, name: str = _OBSERVATIONS) -> None:
        scale.mean.copy_(torch.tensor(self._moments[name].mean))
        scale.std.copy_(torch.tensor(self._moments[name].std))
        if name == _OBSERVATIONS:
            entries = self._measured if isinstance(self._measured, list) else range(len(scale.mean))
            scale.mean[torch.from_numpy(np.isin(entries, self._settings.uncentred))] = 0.0

    def get_state(self) -> dict[str, Any]:
        """Plain containers, so that a checkpoint does not depend on these class names."""
        return {name: asdict(moments) for name, moments in self._moments.items()}

    def set_state(self, state: dict[str, Any]) -> None:
        self._moments = {name: Moments(**moments) for name, moments in state.items()}

    def _add(self, name: str, values: Floats) -> None:
        rows = values.reshape(-1, values.shape[-1])
        known = self._moments.get(name) or Moments.prior(rows.shape[1])
        self._moments[name] = known.pooled(Moments.of(rows))
