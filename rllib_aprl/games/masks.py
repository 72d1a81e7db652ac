"""Masks hide the opponent's pose from an observer. The physics is unchanged."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from rllib_aprl.arrays import Floats
from rllib_aprl.dice import Dice

MaskMode = Literal["initial", "zeros", "noise"]


@dataclass(frozen=True)
class Mask:
    mode: MaskMode
    noise: float = 1.0  # the standard deviation in `noise` mode

    def disguise(self, true: Floats, default: Floats, dice: Dice) -> Floats:
        if self.mode == "noise":
            return true + self.noise * dice.normal(true.shape[1])
        return np.broadcast_to(default if self.mode == "initial" else 0.0, true.shape)
