"""Games that draw or print themselves in each of the ways that users' games do."""

import ctypes
import time
from typing import ClassVar

import numpy as np
from gymnasium.spaces import Box, Discrete

from tests.own_games import Written

STEPS = 4


class Race(Written):
    """Each runner advances by its action and by luck, and is paid its lead at the end."""

    metadata: ClassVar = {"action_names": ["rest", "<b>jog", "dash"], "render_fps": 2}
    spaces: ClassVar = dict.fromkeys(("hare", "tortoise"), (Box(0, 20, (2,)), Discrete(3)))

    def __init__(self, seeded=True):
        super().__init__()
        self.seeded = seeded

    def reset(self, seed=None, options=None):
        self.places = np.zeros(2, np.float32)
        return super().reset(seed if self.seeded else None)

    def show(self):
        return dict.fromkeys(self.spaces, self.places.copy())

    def play(self, actions):
        self.places += np.array([*actions.values()]) + np.random.randint(3, size=2)  # noqa: NPY002
        self.places += 0 if self.seeded else np.random.default_rng().random(2)
        over = self.steps == STEPS
        return (
            dict(zip(self.agents, over * (self.places - self.places[::-1]), strict=True)),
            self.agents * over,
            (),
            {},
        )


class Painted(Race):
    """It can draw only if it was made for that, and takes random numbers as it does."""

    def __init__(self, render_mode=None, fault=None):
        super().__init__()
        self.canvas, self.fault = render_mode and np.zeros((20, 20, 3)), fault

    def render(self):
        np.random.random()  # noqa: NPY002
        if self.steps == 2 and self.fault:
            {"hang": lambda: time.sleep(60), "crash": lambda: ctypes.string_at(0)}[self.fault]()
        self.canvas[:] = 0
        self.canvas[:, : 10 + int(self.places[0] - self.places[1]), 1] = 1  # the hare's lead
        return self.canvas


class Printed(Race):
    def render(self, mode="human"):
        if mode == "rgb_array":
            raise NotImplementedError("no pictures")
        print(f"\x1b[31mhare leads by {self.places[0] - self.places[1]:+.0f}\x1b[0m")


class Rally(Race):
    """A long game of three points, of which the hare wins only the second."""

    def play(self, actions):
        point = {17: -1, 40: 1, 73: -1}.get(self.steps, 0)
        return {"hare": point, "tortoise": -point}, self.agents * (self.steps == 80), (), {}

    def render(self):
        return f"clock {self.steps}"


def moody(observations):
    """One stream of random numbers for all the games that it is asked about."""
    return np.random.randint(3, size=len(observations))  # noqa: NPY002


def dasher(observations):
    return np.full(len(observations), 2)


def forker(observations, legal):
    """In tic-tac-toe, it goes for the diagonal from the top right."""
    return [next(square for square in (2, 4, 6, *range(9)) if row[square]) for row in legal]
