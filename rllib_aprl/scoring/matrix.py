"""Every victim against every opponent."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from rllib_aprl.config import MAX_EPISODES
from rllib_aprl.errors import check_range
from rllib_aprl.games import Mask
from rllib_aprl.progress import Progress, silent
from rllib_aprl.rollout.lineup import Lineup
from rllib_aprl.rollout.pairing import scoring_stream
from rllib_aprl.rollout.subject import Subject
from rllib_aprl.runs.tables import write_table
from rllib_aprl.scoring import seeds
from rllib_aprl.scoring.cells import save_cells, score_cells
from rllib_aprl.scoring.published import published_win_rate
from rllib_aprl.scoring.store import ScoreStore


@dataclass(frozen=True)
class MatrixSettings:
    episodes: int = 100
    seed: int = 0
    physics: str = "reference"
    masks: Sequence[Mask | None] = ()  # by default none, and `initial` where a game allows it
    opponent_masks: Sequence[Mask | None] = (None,)

    def __post_init__(self) -> None:
        check_range("episodes", self.episodes, 1, MAX_EPISODES)
        scoring_stream(self.seed)

    def masks_in(self, lineup: Lineup) -> Sequence[Mask | None]:
        unmaskable = lineup.game.unmaskable(lineup.game.victim_seats(lineup.victim_seat.name))
        return self.masks or ((None,) if unmaskable else (None, Mask("initial")))


@dataclass(frozen=True)
class Matrix:
    cells: pd.DataFrame
    seeds: pd.DataFrame | None  # a row per run, if there are runs


def score_matrix(
    subject: Subject, settings: MatrixSettings, store: ScoreStore, progress: Progress = silent
) -> Matrix:
    pairings = [
        lineup.pairing(victim.masked(mask), opponent.masked(opponent_mask), settings.physics)
        for lineup in subject.lineups
        for mask in settings.masks_in(lineup)
        for victim in lineup.victims
        for opponent_mask in settings.opponent_masks
        for opponent in lineup.opponents
    ]
    subject.begin()
    cells = score_cells(pairings, store, settings.episodes, settings.seed, progress, "Cell")
    cells["paper_win_rate"] = pd.Series(map(published_win_rate, pairings), dtype=float)
    if not subject.runs:
        return Matrix(cells, None)
    scored = score_cells(
        seeds.pairings(subject, settings.physics),
        store,
        settings.episodes,
        settings.seed,
        progress,
        "Run",
    )
    return Matrix(cells, seeds.with_run_columns(subject, scored))


def save_matrix(subject: Subject, matrix: Matrix) -> None:
    results = subject.results
    save_cells(results, results.matrix, matrix.cells, (results.seeds, results.curves))
    if matrix.seeds is not None:
        write_table(results.seeds, matrix.seeds)
        seeds.save_training_summary(subject)
