"""The default sampler of settings: it goes back to where the agent has lately done badly.

The paper's particles need thousands of episodes to follow a weak spot, and the weak spot moves as
the agent learns. This follows within a batch.
"""

from dataclasses import dataclass, field

import numpy as np

from rllib_aprl.arrays import Floats, Seeds
from rllib_aprl.config.randomisation import ReplaySettings
from rllib_aprl.dice import Dice


@dataclass
class RecentEpisodes:
    """It is saved, so it holds no arrays."""

    points: list[list[float]] = field(default_factory=list)  # their settings, in the unit cube
    results: list[float] = field(default_factory=list)  # the higher, the better for the agent

    def add(self, points: Floats, results: list[float], settings: ReplaySettings) -> None:
        """A whole batch is kept, however many episodes it has."""
        kept = max(settings.window, len(results))
        self.points = (self.points + points.tolist())[-kept:]
        self.results = (self.results + results)[-kept:]

    def draw(self, seeds: Seeds, dimensions: int, settings: ReplaySettings) -> Floats:
        """A point for each seed: a uniform one, or one near an episode that fell short.

        That episode is chosen in proportion to how far its result was below the mean.
        """
        dice = Dice(seeds).fork("setting")
        fresh = dice.uniform(0, 1, dimensions)
        if len(set(self.results)) < 2:
            return fresh
        edges = np.cumsum(np.maximum(np.mean(self.results) - np.array(self.results), 0))
        drawn = dice.fork("episode").uniform(0, edges[-1], 1)[:, 0]
        near = np.array(self.points)[np.searchsorted(edges[:-1], drawn, "right")]
        near += settings.jitter * dice.fork("jitter").normal(dimensions)
        # Reflected, since clipping would play the very end of the range again and again.
        near = 1 - abs(near % 2 - 1)
        return np.where(dice.fork("replay").uniform(0, 1, 1) < settings.share, near, fresh)
