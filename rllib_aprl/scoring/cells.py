"""Scores many pairings in turn, into the rows of a tidy table."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from rllib_aprl import executors, files
from rllib_aprl.evaluation.cache import ScoreStore, Summary
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.evaluation.score import return_columns
from rllib_aprl.executors import Job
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
    store: ScoreStore,
    episodes: int,
    seed: int,
    progress: Progress,
    stage: str,
) -> pd.DataFrame:
    """Only the players and episodes of the cells being played are in memory."""
    summaries: dict[int, Summary] = {}

    def unplayed() -> Iterator[Job[Summary]]:
        # Copies, because a pairing keeps the players that it has loaded.
        for cell, matchup in enumerate(map(replace, matchups)):
            if (known := store.find(matchup, episodes, seed)) is None:
                yield store.job(matchup, episodes, seed, cell)
            else:
                summaries[cell] = known

    def report(_: Job[Summary], finished: int, __: int) -> None:
        done, cells = len(summaries), len(matchups)
        progress(f"{stage} {done + 1}/{cells}", done * episodes + finished, cells * episodes)

    for job, summary in executors.current().run(unplayed(), report):
        store.add(summary)
        summaries[job.number] = summary
    rows = [_row(matchup, summaries[cell]) for cell, matchup in enumerate(matchups)]
    table = pd.DataFrame(rows)
    endings = [column for column in table.columns if column.startswith(ENDING_PREFIX)]
    table[endings] = table[endings].fillna(0).astype(int)
    return table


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
        **{ENDING_PREFIX + ending: count for ending, count in summary["endings"].items()},
    }
