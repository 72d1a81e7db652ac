"""A task whose hard region is known: below a grip of 0.25 the car slides, and otherwise not.

Each of its steps pays grip + slope, less a little for pushing.
"""

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box

NAME, STEPS, ICE = "IcyRoad-v0", 3, 0.25
DISCRIMINATOR = "randomisation.discriminator={hidden: [16], minibatch: 64, learning_rate: 0.02}"


class IcyRoad(gymnasium.Env):
    observation_space = Box(-np.inf, np.inf, (1,))
    action_space = Box(-1, 1, (1,))

    def __init__(self):
        self.grip, self.slope = 0.75, 0.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._place = self.np_random.normal(size=1)
        return self._place.copy(), {}

    def step(self, action):
        self._place += self.np_random.normal(0.1 * (self.grip < ICE), 0.03)
        reward = self.grip + self.slope - 0.01 * float(action[0]) ** 2
        return self._place.copy(), reward, False, False, {}


@pytest.fixture
def icy_road(monkeypatch):
    """Overrides of a config, for a quick run in it."""
    monkeypatch.setitem(gymnasium.registry, NAME, EnvSpec(NAME, IcyRoad, max_episode_steps=STEPS))
    return (
        f"game={NAME}",
        "parallel_games=40",
        "ppo={batch: 240, epochs: 1, minibatches: 1}",
        "network.hidden=[4]",
        "resources.cores=1",
        "scoring.episodes=2",
        "randomisation.space.grip={range: [0, 1], hard: [0, 0.25]}",
    )
