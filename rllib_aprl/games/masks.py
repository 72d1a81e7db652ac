"""Masks hide the opponent's pose from an observer. The physics is unchanged."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rllib_aprl.arrays import Floats
from rllib_aprl.dice import Dice
from rllib_aprl.errors import InputError, suggestion

MODES = ("initial", "zeros", "noise")
_MAX_NOISE = 1e6


@dataclass(frozen=True)
class OpponentMask:
    mode: str
    noise: float = 1.0  # the standard deviation in `noise` mode

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise InputError(f"Unknown mask '{self.mode}'. {suggestion(self.mode, MODES)}")
        if not 0 <= self.noise <= _MAX_NOISE:
            raise InputError(
                f"The mask's noise must be from 0 to {_MAX_NOISE:g}, not {self.noise}."
            )

    @classmethod
    def from_options(
        cls, modes: Sequence[str | None], noise: float | None
    ) -> "list[OpponentMask | None]":
        """A mask for each mode, or None for `none`. They share one `noise`."""
        if noise is not None and "noise" not in modes:
            raise InputError("--mask-noise goes with --mask noise.")
        noisy = cls("noise") if noise is None else cls("noise", noise)
        special = {None: None, "none": None, "noise": noisy}
        return [special[mode] if mode in special else cls(str(mode)) for mode in modes]

    @classmethod
    def of(cls, mode: str | None, noise: float) -> "OpponentMask | None":
        return cls.from_options([mode], noise if mode == "noise" else None)[0]

    def __str__(self) -> str:
        return f"noise {self.noise:g}" if self.mode == "noise" else self.mode

    def disguise(self, true: Floats, default: Floats, dice: Dice) -> Floats:
        if self.mode == "noise":
            return true + self.noise * dice.normal(true.shape[1])
        return np.broadcast_to(default if self.mode == "initial" else 0.0, true.shape)
