"""Turns PettingZoo and Gymnasium environments into each other, for use with any learner."""

from rllib_aprl.rollout.adapters.curry import Curry
from rllib_aprl.rollout.adapters.flatten import FlattenAll, FlattenSingleton, OnePlayerGame
from rllib_aprl.rollout.adapters.residual import Residual

__all__ = ["Curry", "FlattenAll", "FlattenSingleton", "OnePlayerGame", "Residual"]
