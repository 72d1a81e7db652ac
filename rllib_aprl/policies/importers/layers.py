"""Picks layers out of a torch state dictionary."""

import itertools
import re

from rllib_aprl.policies.blueprint import Dense, Lstm
from rllib_aprl.policies.importers.containers import Weights


def dense(weights: Weights, name: str, activation: str | None = None) -> Dense:
    return Dense(weights[f"{name}.weight"], weights[f"{name}.bias"], activation)


def sequential(weights: Weights, name: str, activation: str | None) -> list[Dense]:
    """The linear layers of an `nn.Sequential`, each followed by `activation`."""
    found = (re.fullmatch(rf"{re.escape(name)}\.(\d+)\.weight", key) for key in weights)
    numbers = sorted(int(match[1]) for match in found if match)
    return [dense(weights, f"{name}.{number}", activation) for number in numbers]


def lstm_stack(weights: Weights, name: str) -> list[Lstm]:
    """The layers of an `nn.LSTM`, if there is one."""
    parts = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    numbers = itertools.takewhile(lambda n: f"{name}.weight_ih_l{n}" in weights, itertools.count())
    return [Lstm(*(weights[f"{name}.{part}_l{n}"] for part in parts)) for n in numbers]
