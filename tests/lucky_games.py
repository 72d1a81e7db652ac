"""Games of one step, whose luck and whose best play are known."""

import random

import numpy as np
from gymnasium.spaces import Discrete
from pettingzoo import ParallelEnv


class OneStep(ParallelEnv):
    """Each seat sees its own number, and picks 0, 1 or 2. `left` earns what `right` loses."""

    possible_agents = ("left", "right")

    def observation_space(self, agent):
        return Discrete(4)

    def action_space(self, agent):
        return Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return self.deal(seed), {}

    def deal(self, seed):
        return {"left": 0, "right": 1}

    def step(self, actions):
        won, both, self.agents = self.pay(**actions), self.possible_agents, []
        seen, over, cut = (dict.fromkeys(both, value) for value in (0, True, False))
        return seen, {"left": won, "right": -won}, over, cut, self.tell(won)

    def pay(self, left, right):
        return left - right

    def tell(self, won):
        return {}


class Refereed(OneStep):
    def tell(self, won):
        return {"winner": "left"} if won > 0 else {}


class Hopeless(OneStep):
    def pay(self, left, right):
        return 3 + left - right


class Coin(OneStep):
    """It ignores the seed, and `left` loses with this `chance`."""

    def __init__(self, source, chance=0.5):
        hidden = random.Random(0)
        self.chance, self.parts = chance, {"generator": np.random.default_rng(0)}
        self.toss = {
            "numpy": self.parts["generator"].random,
            "python": random.Random(0).random,
            "legacy": np.random.RandomState(0).rand,
            "global": random.random,
            "hidden": lambda: hidden.random(),
        }[source]
        if source != "numpy":
            self.parts.clear()

    def pay(self, left, right):
        return -1 if self.toss() < self.chance else 1


class Cards(OneStep):
    """`right` wins by force, by a pick of its card less one. `left` should pick its card."""

    def deal(self, seed):
        self.cards = np.random.default_rng(seed).integers((0, 2), (2, 4))
        return dict(zip(self.possible_agents, self.cards.tolist(), strict=True))

    def pay(self, left, right):
        return int(left == self.cards[0]) - 2 * int(right == self.cards[1] - 1)


def both_seats(observations):
    return np.array([0, 1, 1, 2])[observations.argmax(axis=1)]


def left_or_one_move(observations):
    return np.array([0, 1, 1, 1])[observations.argmax(axis=1)]


def left_or_error(observations):
    return [{0: 0, 1: 1}[card] for card in observations.argmax(axis=1)]


def rarely_errs(observations):
    return (np.random.random(len(observations)) < 1e-6) * 1  # noqa: NPY002


def always_two(observations):
    return [2] * len(observations)
