"""A game small enough to learn in seconds, and with no MuJoCo in it.

The hider shows a target, far from the origin and on a small scale. After three steps the seeker
wins if its first action is within 0.3 of the target's offset. Its second action should be positive.
"""

import numpy as np
from gymnasium.spaces import Box

from rllib_aprl.dice import Dice
from rllib_aprl.games import NOBODY, Game, GameBatch, Seat, Step

LENGTH = 3


class Guessing(GameBatch):
    def __init__(self, game, size, physics, threads):
        super().__init__(game, size)
        self.targets = np.zeros(size)
        self.steps = np.zeros(size, int)

    def reset(self, slots, seeds):
        self.targets[slots] = Dice(seeds).uniform(-1, 1, 1)[:, 0]
        self.steps[slots] = 0

    def observe(self, seat):
        return np.stack([50 + self.targets / 10, self.steps], axis=1).astype(np.float32)

    def step(self, actions, playing=None):
        playing = np.ones(self.size, bool) if playing is None else playing
        self.steps += playing
        ended = playing & (self.steps == LENGTH)
        guess, sign = actions["seeker"].T
        found = (np.abs(guess - self.targets) < 0.3) & (sign > 0)
        prize = ended * np.where(found, 1000.0, -1000.0)
        terms = {
            "hider": {"outcome": -prize, "effort": np.zeros(self.size)},
            "seeker": {"outcome": prize, "effort": -np.abs(guess)},
        }
        winner = np.where(ended, found.astype(int), NOBODY)
        return Step(terms, np.where(ended, "guessed", ""), winner, np.zeros(self.size, bool))


SPACES = Box(-np.inf, np.inf, (2,), np.float32), Box(-1, 1, (2,), np.float32)
GAME = Game(
    name="Guessing",
    family="Guessing",
    seats=tuple(Seat(name, *SPACES, ("outcome",), ("effort",)) for name in ("hider", "seeker")),
    victim_seat="hider",
    symmetric=False,
    batch_factory=Guessing,
)
