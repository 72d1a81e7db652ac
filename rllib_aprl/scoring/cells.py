"""Scores many pairings in turn, into the rows of a tidy table."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from rllib_aprl.progress import Progress
from rllib_aprl.rollout import Pairing
from rllib_aprl.scoring.store import ScoreStore, Summary

ENDING_PREFIX = "ended_"

_COPIED = (
    "physics",
    "seed",
    "episodes",
    "opponent_wins",
    "victim_wins",
    "ties",
    "opponent_win_rate",
    "mean_length",
    "touched",
)


def score_cells(
    pairings: Sequence[Pairing],
    store: ScoreStore,
    episodes: int,
    seed: int,
    progress: Progress,
    stage: str,
) -> pd.DataFrame:
    """Only one cell's players and episodes are in memory at a time."""

    def report(cell: int, finished: int, _: int) -> None:
        progress(
            f"{stage} {cell + 1}/{len(pairings)}",
            cell * episodes + finished,
            len(pairings) * episodes,
        )

    rows = []
    for cell, pairing in enumerate(pairings):
        # A copy, because a pairing keeps the players that it has loaded.
        summary = store.summary(replace(pairing), episodes, seed, partial(report, cell))
        rows.append(_row(pairing, summary))
    table = pd.DataFrame(rows)
    endings = [column for column in table.columns if column.startswith(ENDING_PREFIX)]
    table[endings] = table[endings].fillna(0).astype(int)
    return table


def _row(pairing: Pairing, summary: Summary) -> dict[str, object]:
    low, high = summary["opponent_win_interval"]
    return {
        **pairing.labels,
        "victim_unmasked": pairing.victim.plain_label,
        "opponent_unmasked": pairing.opponent.plain_label,
        "victim_player": pairing.victim.name,
        "opponent_player": pairing.opponent.name,
        "mask": str(pairing.victim.mask or ""),
        "opponent_mask": str(pairing.opponent.mask or ""),
        **{column: summary[column] for column in _COPIED},
        "interval_low": low,
        "interval_high": high,
        **{ENDING_PREFIX + ending: count for ending, count in summary["endings"].items()},
    }
