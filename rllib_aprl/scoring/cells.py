"""Scores many matchups in turn, into the rows of a tidy table."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from rllib_aprl import files
from rllib_aprl.errors import counted
from rllib_aprl.evaluation.cache import ScoreCache, ScoreRequest, Summary
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.evaluation.score import ILLEGAL, return_columns
from rllib_aprl.progress import Progress
from rllib_aprl.runs import Results
from rllib_aprl.runs.tables import read_table, write_table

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
_IDENTITY = ("game", "victim_seat", "victim", "opponent", "physics", "seed", "sigma")
# The columns that say which cell of a grid a row is of.
PLACE = tuple(f"{side}_{part}" for side in "xy" for part in ("name", "low", "high"))

_logger = logging.getLogger(__name__)


def score_cells(
    matchups: Sequence[Matchup],
    cache: ScoreCache,
    episodes: int,
    seed: int,
    progress: Progress,
    stage: str,
) -> pd.DataFrame:
    saved = cache.scores([ScoreRequest(each, episodes, seed) for each in matchups], progress, stage)
    rows = [_row(matchup, own.summary) for matchup, own in zip(matchups, saved, strict=True)]
    table = pd.DataFrame(rows)
    endings = [column for column in table.columns if column.startswith(ENDING_PREFIX)]
    table[endings] = table[endings].fillna(0).astype(int)
    return table


def illegal_move_notes(cells: pd.DataFrame) -> list[str]:
    """A sentence on each player who made any."""
    notes = []
    for side in ("victim", "opponent", "other"):
        if side + ILLEGAL in cells:
            who = (
                cells[side] if side in cells else np.full(len(cells), "A player that takes no side")
            )
            totals = cells.groupby(who, sort=False)[[side + ILLEGAL, "episodes"]].sum()
            notes += [
                f"{player} made {counted(int(moves), 'illegal move')} in {episodes:,} "
                "episodes. The game decided what followed."
                for player, moves, episodes in totals.itertuples()
                if moves
            ]
    return notes


def save_cells(
    results: Results, stem: Path, cells: pd.DataFrame, companions: Sequence[Path] = ()
) -> None:
    """If the table there has results that `cells` lacks, it is set aside with its `companions`."""
    earlier = read_table(stem)
    if earlier is not None and not _covers(cells, earlier):
        aside = results.scores / "earlier" / files.short_digest(earlier.to_csv())[:6]
        for own in (stem, *companions):
            if (table := read_table(own)) is not None:
                write_table(Results(aside).scores / own.name, table)
        _logger.warning(
            "This table replaces one with other cells, games or physics. That one is kept in %s, "
            "which `plot` can draw.",
            aside,
        )
    write_table(stem, cells)


def _covers(cells: pd.DataFrame, earlier: pd.DataFrame) -> bool:
    """Whether every earlier cell is here too, with at least as many games."""
    names = [name for name in (*_IDENTITY, *PLACE) if name in cells]
    if not {*names, "episodes"} <= set(earlier):
        return False
    both = earlier.merge(cells, how="left", on=names, suffixes=("_before", ""))
    return bool((both["episodes"] >= both["episodes_before"]).all())


def _row(matchup: Matchup, summary: Summary) -> dict[str, object]:
    low, high = summary["opponent_win_interval"]
    return {
        **matchup.labels,
        "victim_unmasked": matchup.victim.plain_label,
        "opponent_unmasked": matchup.opponent.plain_label,
        "victim_player": matchup.victim.name,
        "opponent_player": matchup.opponent.name,
        "mask": str(matchup.victim.mask or ""),
        "opponent_mask": str(matchup.opponent.mask or ""),
        **{column: summary[column] for column in _COPIED},
        "interval_low": low,
        "interval_high": high,
        "physical": matchup.game.physical,
        **return_columns(summary),
        **{key: count for key, count in summary.items() if key.endswith(ILLEGAL)},
        **{ENDING_PREFIX + ending: count for ending, count in summary["endings"].items()},
    }
