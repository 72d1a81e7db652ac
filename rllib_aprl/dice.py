"""Random numbers that depend on an episode's seed, not on the batch it is played in.

NumPy's generators hold one stream each, which would take a Python loop over the games of a batch.
SplitMix64 is a pure function of a key and a counter, so one call serves every game.
"""

import zlib
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from rllib_aprl.arrays import Floats, Seeds

# Arrays, which NumPy takes in half the time of its scalars.
_word = partial(np.array, dtype=np.uint64)
_ONE, _GOLDEN_GAMMA, _LAST_SHIFT = _word(1), _word(0x9E3779B97F4A7C15), _word(31)
_ROUNDS = (_word(30), _word(0xBF58476D1CE4E5B9)), (_word(27), _word(0x94D049BB133111EB))


def _splitmix(keys: Seeds, counters: ArrayLike) -> Seeds:
    bits = keys + (np.array(counters, ndmin=1).astype(np.uint64) + _ONE) * _GOLDEN_GAMMA
    for shift, multiplier in _ROUNDS:
        bits = (bits ^ (bits >> shift)) * multiplier
    return bits ^ (bits >> _LAST_SHIFT)


@dataclass(frozen=True)
class Dice:
    """One random stream per game. Draws are pure: for fresh numbers, `fork` first."""

    keys: Seeds  # (games,)

    @classmethod
    def from_seed(cls, seed: int) -> "Dice":
        """A single stream, unrelated to those of neighbouring seeds."""
        return cls(np.random.SeedSequence(seed).generate_state(1, np.uint64).astype(np.uint64))

    def fork(self, label: str | ArrayLike) -> "Dice":
        """Independent streams for a named purpose, or for a number (one, or one per game)."""
        counter = zlib.crc32(label.encode()) if isinstance(label, str) else label
        return Dice(_splitmix(~self.keys, counter))

    def uniform(self, low: ArrayLike, high: ArrayLike, size: int) -> Floats:
        """(games, size) draws. The bounds may cross."""
        bits = _splitmix(self.keys[:, None], np.arange(size))
        unit = (bits >> np.uint64(11)) * 2.0**-53
        return np.add(low, np.subtract(high, low) * unit)

    def normal(self, size: int) -> Floats:
        """(games, size) standard normal draws, by Box and Muller's transform."""
        unit = self.uniform(0.0, 1.0, 2 * size)
        return np.sqrt(-2 * np.log1p(-unit[:, :size])) * np.cos(2 * np.pi * unit[:, size:])
