"""Scores the zoo against the published table, and prints the mean absolute difference.

    python tools/check_zoo.py published_scores.csv docs/results/zoo.csv

Cells already in the output are kept, so an interrupted check goes on where it stopped.
"""

import argparse
import re
from pathlib import Path

import pandas as pd

from rllib_aprl import files
from rllib_aprl.scoring.pairing import score_pairing

CELL = ["game", "victim", "opponent"]


def player_name(label: str) -> str | None:
    """Ours for one of the paper's labels; None for adversaries and altered victims."""
    if zoo := re.fullmatch(r"Zoo[VO]?(\d)", label):
        return f"zoo:{zoo[1]}"
    return {"Rand": "random", "Zero": "zero"}.get(label)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("published", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--episodes", type=int, default=300)
    arguments = parser.parse_args()

    published = pd.read_csv(arguments.published)
    published[["victim", "opponent"]] = published[["victim", "opponent"]].map(player_name)
    published = published.dropna(subset=CELL).set_index(CELL)["opponent_win"]
    rows = pd.read_csv(arguments.out).to_dict("records") if arguments.out.exists() else []
    done = {tuple(row[key] for key in CELL) for row in rows}
    for cell in published.index.drop(list(done)):
        score = score_pairing(*cell, episodes=arguments.episodes).to_dict()
        kept = [*CELL, "episodes", "opponent_wins", "victim_wins", "ties", "not_finite"]
        rows.append({key: score[key] for key in kept})
        print(rows[-1], f"published: {published[cell]}%", flush=True)
        files.write_bytes(arguments.out, pd.DataFrame(rows).to_csv(index=False).encode())

    ours = pd.DataFrame(rows).set_index(CELL)
    difference = (100 * ours["opponent_wins"] / ours["episodes"] - published).abs()
    print(difference.groupby("game").agg(["count", "mean", "max"]).round(1))
    print(f"All {len(difference)} cells: {difference.mean():.1f} points")


if __name__ == "__main__":
    main()
