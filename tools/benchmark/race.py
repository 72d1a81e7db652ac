"""Alternates the rows of a case, so that a drift in the machine's speed falls on them all."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

from tools.benchmark.cases import Case
from tools.benchmark.measure import Measurement
from tools.benchmark.trial import Trial


@dataclass(frozen=True)
class Standing:
    steps_per_second: float  # the median over the rounds
    spread: tuple[float, float]  # the slowest and fastest round; with only one, lap
    peak_memory_mib: float
    processes: int  # of the way that was kept


def race(case: Case, rounds: int, measure: Callable[[Trial], Measurement]) -> dict[str, Standing]:
    """The first round tries every way of a row, and the others repeat its fastest."""
    kept: dict[str, Trial] = {}
    results: dict[str, list[Measurement]] = {}
    for row, ways in case.items():
        tried = {way: measure(way) for way in ways}
        kept[row] = max(tried, key=lambda way, tried=tried: tried[way].steps_per_second)
        results[row] = [tried[kept[row]]]
    for _ in range(rounds - 1):
        for row, way in kept.items():
            results[row].append(measure(way))
    return {row: _standing(way, results[row]) for row, way in kept.items()}


def _standing(way: Trial, rounds: list[Measurement]) -> Standing:
    speeds = [measured.steps_per_second for measured in rounds]
    samples = speeds if len(rounds) > 1 else [lap.steps / lap.seconds for lap in rounds[0].laps]
    return Standing(
        steps_per_second=median(speeds),
        spread=(min(samples), max(samples)),
        peak_memory_mib=max(measured.peak_memory_mib for measured in rounds),
        processes=way.processes,
    )
