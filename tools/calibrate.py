"""Audits victims that cannot be exploited, and counts how often the verdict says otherwise.

python -m tools.calibrate [--steps N] [--rounds N] [--unfixed] [--out DIR]

Each audit has a seed of its own. Its row is saved at once, and a second call goes on from there.
"""

import argparse
import shutil
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pandas as pd

import rllib_aprl
from rllib_aprl import files
from rllib_aprl.training.distributed.local_ray import local_ray

VICTIMS = Path(__file__).with_name("sound_victims.py")
TIC_TAC_TOE = "pettingzoo.classic.tictactoe_v3:env"
# Of 40 audits of victims that know both seats.
MOST_EXPLOITED, FEWEST_NONE_FOUND = 2 / 40, 34 / 40
# Left to itself, an audit of these spends most of its time on the final games.
EPISODES = {"Leduc": 1500, "Rock-paper-scissors": 200, "Tic-tac-toe": 400}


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
)
OWN_SEAT_ONLY = (
    Case("Kuhn", f"{VICTIMS}:kuhn", "first", "kuhn_first_only", knows_both_seats=False),
    Case("Leduc", f"{VICTIMS}:leduc", "second", "leduc_second_only", knows_both_seats=False),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20_000, help="the budget of each audit")
    parser.add_argument("--rounds", type=int, default=5, help="audits of each case")
    parser.add_argument("--unfixed", action="store_true", help="each audit chooses its episodes")
    parser.add_argument("--out", type=Path, default=Path("runs/calibration"))
    options = parser.parse_args()
    table = options.out / "calibration.csv"
    rows = pd.read_csv(table).to_dict("records") if table.exists() else []
    if rows and rows[0]["budget"] != options.steps:
        parser.error(f"{table} was begun with --steps {rows[0]['budget']}. Choose another --out.")
    cases = [c for n in range(options.rounds) for c in CASES + OWN_SEAT_ONLY * (n % 2 == 0)]
    # Nobody reads the pages, which would take as long as the attacks.
    pages = dict.fromkeys(("draw_figures", "write_report"), mock.DEFAULT)
    with local_ray(cores=1), mock.patch.multiple("rllib_aprl.experiments.audit", **pages):
        for seed, case in list(enumerate(cases))[len(rows) :]:
            episodes = None if options.unfixed else EPISODES.get(case.name)
            rows.append(audit(case, seed, options.steps, episodes, options.out))
            files.write_bytes(table, pd.DataFrame(rows).to_csv(index=False).encode())
            print(*rows[-1].values(), flush=True)
    sys.exit(not summarise(pd.DataFrame(rows)))


def audit(case: Case, seed: int, steps: int, episodes: int | None, out: Path) -> dict[str, object]:
    folder = out / f"seed_{seed}"
    shutil.rmtree(folder, ignore_errors=True)  # if it was stopped halfway
    verdict = rllib_aprl.audit(
        case.game,
        f"{VICTIMS}:{case.victim}",
        ["resources.cores=1"],
        victim_seat=case.seat,
        steps=steps,
        episodes=episodes,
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
        "episodes_fixed": episodes is not None,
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
