"""Steps per second and peak memory: ours beside the physics, stock RLlib and Stable-Baselines3."""

import argparse
import json
import os
import sys
from dataclasses import asdict, astuple
from functools import partial
from importlib import metadata
from typing import Any

from rich.console import Console
from rich.table import Column, Table

from rllib_aprl import machine
from rllib_aprl.errors import AprlError, InputError
from rllib_aprl.policies import zoo
from tools.benchmark import cases, ladder
from tools.benchmark.measure import Measurement, measure
from tools.benchmark.race import Standing, race
from tools.benchmark.trial import Trial

Results = dict[str, dict[str, Standing]]

_LADDER = "ladder"
_NAMES = (*cases.NAMES, _LADDER)


def main() -> None:
    options = _options()
    has_zoo = all(zoo.locate(entry) for entry in zoo.ENTRIES)
    victim = "zoo:1" if has_zoo else "bundled"
    names = options.case or _NAMES
    if not has_zoo:
        if cases.NEEDS_ZOO in (options.case or ()):
            raise InputError(f"'{cases.NEEDS_ZOO}' needs the zoo. Run `rllib_aprl zoo fetch`.")
        _say("This machine has no zoo, so the victim is `bundled` and no LSTM is measured.")
        names = [name for name in names if name != cases.NEEDS_ZOO]
    if options.quick:
        chosen = {cases.HEADLINE: cases.quick_case(victim, options.cores)}
    else:
        every_case = cases.full_cases(victim, options.cores)
        chosen = {name: every_case[name] for name in names if name != _LADDER}
    rounds = options.rounds or (1 if options.quick else 3)

    results: Results = {}
    for name, case in chosen.items():
        _say(f"{name}:")
        results[name] = race(case, rounds, _measure_aloud)
    climbs = []
    if _LADDER in names and not options.quick:
        _say(f"{_LADDER}:")
        climbs = ladder.compare(partial(_climb_aloud, cores=options.cores))
    if options.json:
        conditions = {"victim": victim, "cores": options.cores, "rounds": rounds}
        conditions |= {"quick": options.quick, _LADDER: list(map(asdict, climbs))}
        print(json.dumps(_as_json(results) | conditions, indent=2))
    else:
        _print_tables(results)
        if climbs:
            _print_climbs(climbs)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("tools/bench", description=__doc__)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--quick", action="store_true", help="the headline, in under two minutes")
    form.add_argument("--case", action="append", choices=_NAMES, help="default: all")
    parser.add_argument("--rounds", type=int, help="default: 3, or 1 with --quick")
    available = machine.available_cores()
    parser.add_argument("--cores", type=int, default=min(2, available), help="default: 2")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options = parser.parse_args()
    if not hasattr(os, "sched_setaffinity"):
        parser.error("the benchmark pins processes to cores, which needs Linux")
    if not 1 <= options.cores <= available:
        parser.error(f"--cores must be between 1 and {available} on this machine")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    return options


def _measure_aloud(trial: Trial) -> Measurement:
    measured = measure(trial)
    way = f" in {trial.processes} processes" if trial.processes else ""
    _say(f"  {trial.contestant}{way}: {measured.steps_per_second:,.0f} steps/s")
    return measured


def _climb_aloud(attack: str, budget: float, cores: int) -> ladder.Climb:
    climb = ladder.climb(attack, budget, cores)
    _say(f"  {attack}: {climb.recovered:.1f}% in {climb.seconds:.1f} s")
    return climb


def _as_json(results: Results) -> dict[str, Any]:
    """Each figure by row: the first case's at the top, and every case's under `cases`."""
    figures = {
        name: {
            figure: {row: asdict(standing)[figure] for row, standing in rows.items()}
            for figure in Standing.__dataclass_fields__
        }
        for name, rows in results.items()
    }
    versions = machine.versions() | {"stable_baselines3": metadata.version("stable_baselines3")}
    return {**next(iter(figures.values()), {}), "cases": figures, "versions": versions}


def _print_tables(results: Results) -> None:
    for name, rows in results.items():
        base, first = next(iter(rows.items()))
        headers = ("Steps/s", "Spread", f"Against {base}", "Peak MiB", "Game processes")
        table = Table(name, *(Column(header, justify="right") for header in headers))
        for row, standing in rows.items():
            table.add_row(
                row,
                f"{standing.steps_per_second:,.0f}",
                "{:,.0f} to {:,.0f}".format(*standing.spread),
                f"{standing.steps_per_second / first.steps_per_second:.2f}",
                f"{standing.peak_memory_mib:,.0f}",
                str(standing.processes or "main"),
            )
        Console().print(table)


def _print_climbs(climbs: list[ladder.Climb]) -> None:
    headers = ("Steps", "Seconds", "Per cent recovered")
    table = Table(_LADDER, *(Column(header, justify="right") for header in headers))
    for attack, steps, seconds, recovered in map(astuple, climbs):
        table.add_row(attack, f"{steps:,.0f}", f"{seconds:.1f}", f"{recovered:.1f}")
    Console().print(table)


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


if __name__ == "__main__":
    try:
        main()
    except AprlError as error:
        _say(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)
