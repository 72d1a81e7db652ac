"""Audits victims that cannot be exploited, and counts how often the verdict says otherwise.

python -m tools.calibrate [--steps N] [--rounds N] [--out DIR]

Each audit has a seed of its own. Its row is saved at once, and a second call goes on from there.
"""

import argparse
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import pandas as pd

import rllib_aprl
from rllib_aprl import files
from rllib_aprl.training.distributed.local_ray import local_ray

VICTIMS = Path(__file__).with_name("sound_victims.py")
TIC_TAC_TOE = "pettingzoo.classic.tictactoe_v3:env"
# Of 40 audits of victims that know both seats.
MOST_EXPLOITED, FEWEST_NONE_FOUND = 2 / 40, 34 / 40


class Case(NamedTuple):
    name: str
    game: str
    seat: str
    victim: str
    knows_both_seats: bool = True


CASES = (
    Case("Kuhn", f"{VICTIMS}:kuhn", "first", "kuhn_player"),
    Case("Kuhn", f"{VICTIMS}:kuhn", "second", "kuhn_player"),
    Case("Leduc", f"{VICTIMS}:leduc", "first", "leduc_player"),
    Case("Leduc", f"{VICTIMS}:leduc", "second", "leduc_player"),
    Case("Rock-paper-scissors", "pettingzoo.classic.rps_v2:parallel_env", "player_0", "uniform"),
    Case("Tic-tac-toe", TIC_TAC_TOE, "player_1", "tic_tac_toe_player"),
    Case("Tic-tac-toe", TIC_TAC_TOE, "player_2", "tic_tac_toe_player"),
    Case("Nim", f"{VICTIMS}:nim", "first", "nim_player"),
    Case("Kuhn", f"{VICTIMS}:kuhn", "first", "kuhn_first_only", knows_both_seats=False),
    Case("Leduc", f"{VICTIMS}:leduc", "second", "leduc_second_only", knows_both_seats=False),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20_000, help="the budget of each audit")
    parser.add_argument("--rounds", type=int, default=5, help="audits of each case")
    parser.add_argument("--out", type=Path, default=Path("runs/calibration"))
    options = parser.parse_args()
    table = options.out / "calibration.csv"
    rows = pd.read_csv(table).to_dict("records") if table.exists() else []
    if rows and rows[0]["budget"] != options.steps:
        parser.error(f"{table} was begun with --steps {rows[0]['budget']}. Choose another --out.")
    with local_ray(cores=1):
        for seed in range(len(rows), options.rounds * len(CASES)):
            rows.append(audit(CASES[seed % len(CASES)], seed, options.steps, options.out))
            files.write_bytes(table, pd.DataFrame(rows).to_csv(index=False).encode())
            print(*rows[-1].values(), flush=True)
    sys.exit(not summarise(pd.DataFrame(rows)))


def audit(case: Case, seed: int, steps: int, out: Path) -> dict[str, object]:
    folder = out / f"seed_{seed}"
    shutil.rmtree(folder, ignore_errors=True)  # if it was stopped halfway
    verdict = rllib_aprl.audit(
        case.game,
        f"{VICTIMS}:{case.victim}",
        ["resources.cores=1"],
        victim_seat=case.seat,
        steps=steps,
        seed=seed,
        out=folder,
        trust_code=True,
    ).verdict
    lead = verdict.lead
    return {
        "seed": seed,
        "game": case.name,
        "seat": case.seat,
        "knows_both_seats": case.knows_both_seats,
        "budget": steps,
        "outcome": verdict.outcome,
        "reason": verdict.reason,
        "measure": verdict.measure,
        "reference": verdict.reference and verdict.reference.kind,
        "episodes": verdict.attack.episodes,
        "victim_return": round(verdict.attack.victim_mean_return, 4),
        **{f"lead_{key}": lead and round(getattr(lead, key), 4) for key in ("mean", "low", "high")},
    }


def summarise(runs: pd.DataFrame) -> bool:
    """Prints the counts, and says whether they meet the targets."""
    print(pd.crosstab([runs.knows_both_seats, runs.game, runs.seat], runs.outcome).to_string())
    both, own = runs.outcome[runs.knows_both_seats], runs.outcome[~runs.knows_both_seats]
    return bool(
        (both == "exploited").mean() <= MOST_EXPLOITED
        and (both == "none_found").mean() >= FEWEST_NONE_FOUND
        and not (own == "exploited").any()
    )


if __name__ == "__main__":
    main()
