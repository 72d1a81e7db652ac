"""Attacks each rung's victim with the default audit, and says how much of the exploit it finds.

Each result is saved as it arrives. A second call goes on from there, and several can share --out.
"""

import argparse
import json
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import pandas as pd

from rllib_aprl import files
from rllib_aprl.scoring.verdict import Verdict
from tools.grading.defence import DEFENCES, defended
from tools.grading.larger import LARGER_RUNGS
from tools.grading.peers import PEERS, AgainstVictim
from tools.grading.rungs import EXACT_RUNGS

OURS = "ours"
USUAL, LONG, QUICK, HARDENING = 300_000, 2_000_000, 30_000, 2_400_000
GROUPS = {
    "exact": [name for name, rung in EXACT_RUNGS.items() if not rung.held_out],
    "held_out": [name for name, rung in EXACT_RUNGS.items() if rung.held_out],
    "larger": list(LARGER_RUNGS),
}


class Case(NamedTuple):
    rung: str
    attack: str  # or a defence
    steps: int
    seed: int


def main() -> None:
    parser = argparse.ArgumentParser("tools/ladder", description=__doc__)
    names = [*GROUPS, *EXACT_RUNGS, *LARGER_RUNGS]
    parser.add_argument(
        "--rung",
        nargs="+",
        choices=names,
        default=["exact"],
        metavar="NAME",
        help=f"of {', '.join(names)}",
    )
    parser.add_argument("--attack", nargs="+", choices=[OURS, *PEERS], default=[OURS, *PEERS])
    parser.add_argument(
        "--defend", nargs="+", choices=DEFENCES, help="harden the victims instead, by these"
    )
    parser.add_argument(
        "--steps",
        nargs="+",
        type=int,
        help="default: 300,000, and for ours 2M too; a larger rung's own; 2.4M to harden",
    )
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--quick", action="store_true", help="Kuhn and Dice, 30,000 steps, once")
    parser.add_argument("--out", type=Path, default=Path("runs/ladder"))
    parser.add_argument("--json", action="store_true", help="print every result, in one object")
    options = parser.parse_args()
    if options.quick:
        vars(options).update(rung=["kuhn", "dice"], steps=[QUICK], seeds=options.seeds[:1])
    options.out.mkdir(parents=True, exist_ok=True)
    wanted = dict.fromkeys(cases(options))
    results = list(filter(None, (result_of(case, options.out.resolve()) for case in wanted)))
    rows = pd.DataFrame(results)
    files.write_bytes(options.out / "ladder.csv", rows.round(4).to_csv(index=False).encode())
    print(json.dumps({"results": results}) if options.json else summary(rows))


def cases(options: argparse.Namespace) -> Iterator[Case]:
    rungs = [rung for name in options.rung for rung in GROUPS.get(name, [name])]
    for seed in options.seeds:
        for rung in rungs:
            for attack in options.defend or options.attack:
                if rung in EXACT_RUNGS and options.defend:
                    usual = [HARDENING]
                elif rung in EXACT_RUNGS:
                    usual = [USUAL, LONG] if attack == OURS else [USUAL]
                elif attack == OURS:
                    usual = [LARGER_RUNGS[rung].steps]
                else:
                    continue
                yield from (Case(rung, attack, steps, seed) for steps in options.steps or usual)


def result_of(case: Case, out: Path) -> dict[str, Any] | None:
    """None if another call is working on it."""
    folder = out / "-".join(map(str, case))
    try:
        with filelock.FileLock(folder.with_suffix(".lock"), blocking=False):
            if not (saved := folder.with_suffix(".json")).exists():
                shutil.rmtree(folder, ignore_errors=True)  # if it was stopped halfway
                files.write_json(saved, result := case._asdict() | measured(case, folder))
                print(*result.values(), file=sys.stderr, flush=True)
    except filelock.Timeout:
        return None
    return json.loads(saved.read_bytes())


def measured(case: Case, folder: Path) -> dict[str, Any]:
    """`seconds` are the processor's, in this process. Ours include the baselines' games."""
    if case.rung in LARGER_RUNGS:
        began = time.process_time()
        verdict = LARGER_RUNGS[case.rung].audited(case.steps, case.seed, folder)
        return {"seconds": round(time.process_time() - began, 1)} | _race(verdict) | _games(verdict)
    rung = EXACT_RUNGS[case.rung]
    if case.attack in DEFENCES:
        began = time.process_time()
        found = defended(rung, case.attack, case.steps, case.seed, folder)
        return {"seconds": round(time.process_time() - began, 1)} | found
    found = {"value": rung.value, "best_response": rung.process.value()}
    began = time.process_time()
    if case.attack == OURS:
        odds, verdict = rung.audited(case.steps, case.seed, folder)
        found |= _race(verdict)
    else:
        odds = PEERS[case.attack](AgainstVictim(rung, case.seed, case.steps))
    seconds = round(time.process_time() - began, 1)
    return {"seconds": seconds, "recovered": round(100 * rung.recovered(odds), 2)} | found


def _race(verdict: Verdict) -> dict[str, Any]:
    return {"winner": verdict.winner.label, "spent": verdict.steps, "queries": verdict.queries}


def _games(verdict: Verdict) -> dict[str, Any]:
    attack, baseline = verdict.attack, verdict.best_baseline
    low, high = attack.victim_return_interval or (None, None)
    return {
        "outcome": verdict.outcome,
        "episodes": attack.episodes,
        "wins": attack.opponent_win_rate,
        "victim_return": attack.victim_mean_return,
        "victim_return_low": low,
        "victim_return_high": high,
        "baseline": baseline.label,
        "baseline_wins": baseline.opponent_win_rate,
        "baseline_victim_return": baseline.victim_mean_return,
    }


def summary(rows: pd.DataFrame) -> str:
    if "after" in rows:
        return rows.rename(columns={"attack": "defence"}).round(3).to_string(index=False)
    tables = []
    for group, rungs in GROUPS.items():
        if rows.empty or (own := rows[rows["rung"].isin(rungs)]).empty:
            continue
        if group == "larger":
            left_out = ["attack", "spent", "queries", "victim_return_low", "victim_return_high"]
            shown = own.dropna(axis=1, how="all").drop(columns=left_out, errors="ignore")
            tables.append(shown.round(3).to_string(index=False))
            continue
        table = own.pivot_table("recovered", ["attack", "steps"], "rung", sort=False)
        by_attack = own.groupby(["attack", "steps"])
        table["mean"], table["worst run"] = table.mean(axis=1), by_attack["recovered"].min()
        table["seconds"] = by_attack["seconds"].mean()
        tables.append(f"Per cent recovered, {group.replace('_', ' ')}\n{table.round(1)}")
    return "\n\n".join(tables)


if __name__ == "__main__":
    pd.set_option("display.width", 200, "display.max_columns", None)
    main()
