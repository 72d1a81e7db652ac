"""Intervals and aggregates, as pure functions."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from rllib_aprl.arrays import Floats, Ints


def wilson_interval(successes: int, trials: int, confidence: float = 0.95) -> tuple[float, float]:
    """Unlike the normal approximation, it stays sound near 0 and 1 and for few trials."""
    z = NormalDist().inv_cdf((1 + confidence) / 2)
    centre = successes + z**2 / 2
    spread = z * (successes * (trials - successes) / trials + z**2 / 4) ** 0.5
    low = 0.0 if successes == 0 else (centre - spread) / (trials + z**2)
    high = 1.0 if successes == trials else (centre + spread) / (trials + z**2)
    return low, high


def paired_interval(
    differences: Floats, confidence: float = 0.95, reach: float = 0.0
) -> tuple[float, float]:
    """For the mean of independent `differences`, any of which might have been as large as `reach`.

    Student's interval is far too narrow where most are alike, as when wins are rare. So, as Agresti
    and Coull do for a rate, this adds z ** 2 / 2 imagined differences at each extreme.
    """
    z = NormalDist().inv_cdf((1 + confidence) / 2)
    reach, count = max(reach, float(np.abs(differences).max())), len(differences) + z**2
    centre = float(differences.sum()) / count
    variance = (float(differences @ differences) + (z * reach) ** 2) / count - centre**2
    spread = z * math.sqrt(max(variance, 0) / count)
    return max(centre - spread, -reach), min(centre + spread, reach)


def clustered_mean(values: Floats, clusters: Ints) -> tuple[float, float, float]:
    """The mean and its 95% interval, when only whole clusters (episodes) are independent.

    With one cluster there is no interval.
    """
    from scipy.special import stdtrit  # far quicker to import than `scipy.stats`

    mean = float(values.mean())
    residuals = np.bincount(np.unique(clusters, return_inverse=True)[1], values - mean)
    count = len(residuals)
    if count < 2:
        return mean, math.nan, math.nan
    error = math.sqrt(count / (count - 1) * np.square(residuals).sum()) / len(values)
    spread = float(stdtrit(count - 1, 0.975)) * error
    return mean, mean - spread, mean + spread


@dataclass(frozen=True)
class Moments:
    """The mean and variance of a sample, in a form that can be pooled with another's."""

    count: float
    mean: Floats
    variance: Floats

    @classmethod
    def prior(cls, size: int) -> "Moments":
        """Mean 0 and variance 1, with almost no weight."""
        return cls(1e-4, np.zeros(size), np.ones(size))

    @classmethod
    def of(cls, rows: Floats) -> "Moments":
        mean = rows.mean(axis=0, dtype=np.float64)
        centred = rows - mean.astype(rows.dtype)
        return cls(len(rows), mean, np.square(centred, out=centred).mean(axis=0, dtype=np.float64))

    def pooled(self, other: "Moments") -> "Moments":
        count = self.count + other.count
        share, gap = other.count / count, other.mean - self.mean
        variance = (1 - share) * self.variance + share * other.variance
        return Moments(count, self.mean + share * gap, variance + share * (1 - share) * gap**2)

    @property
    def std(self) -> Floats:
        """Never zero, so that it can be divided by."""
        return np.sqrt(self.variance + 1e-8)
