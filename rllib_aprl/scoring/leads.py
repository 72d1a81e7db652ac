"""Compares two opponents of a victim, episode by episode on the same seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from rllib_aprl.arrays import Floats
from rllib_aprl.config.values import Measure
from rllib_aprl.scoring.verdict import Comparison, Lead, Standing
from rllib_aprl.stats import paired_interval

ROUNDING = 1e-6  # of the largest return: games pay in 32 bits, and solvers stop short


@dataclass(frozen=True, eq=False)
class Played:
    """One opponent's episodes against the victim, in the order of their seeds."""

    standing: Standing
    wins: Floats  # 1 where the opponent won
    victim_returns: Floats
    opponent_returns: Floats
    mean_length: float = 1.0

    def losses(self, measure: Measure) -> Floats:
        return self.wins if measure == "wins" else -self.victim_returns


def lead_of(first: Played, second: Played, measure: Measure, tests: int = 1) -> Lead:
    """On the episodes that both have played. It is one of so many `tests`."""
    ours, theirs = first.losses(measure), second.losses(measure)
    shared = min(len(ours), len(theirs))
    identical = first.standing.identical and second.standing.identical
    rounding = ROUNDING * max(np.abs(ours).max(), np.abs(theirs).max())
    differences = ours[:shared] - theirs[:shared]
    differences = np.where(np.abs(differences) > rounding, differences, 0.0)
    mean = float(differences.mean()) if abs(differences.mean()) > rounding else 0.0
    reach = 1.0 if measure == "wins" else 0.0 if differences.any() else float(np.ptp(ours))
    low, high = (
        (mean, mean) if identical else paired_interval(differences, confidence_for(tests), reach)
    )
    names = {"opponent": first.standing.name, "over": second.standing.name}
    return Lead(measure=measure, mean=mean, low=low, high=high, **names)


def comparison(ours: Played, theirs: Played, measure: Measure, tests: int = 1) -> Comparison:
    """How one victim stood up to its opponent, beside another to its own."""
    lead = lead_of(ours, theirs, measure, tests)
    return "worse" if lead.low > 0 else "better" if lead.high < 0 else "unclear"


def is_gaining(losses: Sequence[float]) -> bool | None:
    """Whether the victim's mean losses, by update, are clearly higher in the last quarter of
    training than in the one before. None if there are too few to say."""
    if (quarter := len(losses) // 4) < 3:
        return None
    before, last = np.reshape(losses[-2 * quarter :], (2, quarter))
    error = math.sqrt((before.var(ddof=1) + last.var(ddof=1)) / quarter)
    return bool(last.mean() - before.mean() > NormalDist().inv_cdf(0.975) * error)


def confidence_for(tests: int) -> float:
    """Of each of so many intervals, so that all hold together at 95%."""
    return 1 - 0.05 / tests
