"""Every victim against every opponent."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from rllib_aprl.config import MAX_EPISODES
from rllib_aprl.errors import check_range
from rllib_aprl.evaluation.cache import ScoreCache
from rllib_aprl.evaluation.matchup_table import MatchupTable
from rllib_aprl.evaluation.targets import Evaluation
from rllib_aprl.games import OpponentMask, Seating
from rllib_aprl.progress import Progress, silent
from rllib_aprl.rollout.match import scoring_stream
from rllib_aprl.runs.tables import write_table
from rllib_aprl.scoring import seeds
from rllib_aprl.scoring.cells import save_cells, score_cells
from rllib_aprl.scoring.published import published_win_rate


@dataclass(frozen=True)
class MatrixSettings:
    episodes: int = 100
    seed: int = 0
    physics: str = "reference"
    masks: Sequence[
        OpponentMask | None
    ] = ()  # by default none, and `initial` where a game allows it
    opponent_masks: Sequence[OpponentMask | None] = (None,)

    def __post_init__(self) -> None:
        check_range("episodes", self.episodes, 1, MAX_EPISODES)
        scoring_stream(self.seed)

    def masks_in(self, matchup_table: MatchupTable) -> Sequence[OpponentMask | None]:
        unmaskable = matchup_table.game.unmaskable(
            Seating.of(matchup_table.game, matchup_table.victim_seat.name).victims
        )
        return self.masks or ((None,) if unmaskable else (None, OpponentMask("initial")))


@dataclass(frozen=True)
class Matrix:
    cells: pd.DataFrame
    seeds: pd.DataFrame | None  # a row per run, if there are runs


def score_matrix(
    evaluation: Evaluation, settings: MatrixSettings, cache: ScoreCache, progress: Progress = silent
) -> Matrix:
    matchups = [
        matchup_table.matchup(victim.masked(mask), opponent.masked(opponent_mask), settings.physics)
        for matchup_table in evaluation.matchup_tables
        for mask in settings.masks_in(matchup_table)
        for victim in matchup_table.victims
        for opponent_mask in settings.opponent_masks
        for opponent in matchup_table.opponents
    ]
    evaluation.begin()
    cells = score_cells(matchups, cache, settings.episodes, settings.seed, progress, "Cell")
    cells["paper_win_rate"] = pd.Series(map(published_win_rate, matchups), dtype=float)
    if not evaluation.runs:
        return Matrix(cells, None)
    scored = score_cells(
        seeds.matchups(evaluation, settings.physics),
        cache,
        settings.episodes,
        settings.seed,
        progress,
        "Run",
    )
    return Matrix(cells, seeds.with_run_columns(evaluation, scored))


def save_matrix(evaluation: Evaluation, matrix: Matrix) -> None:
    results = evaluation.results
    save_cells(results, results.matrix, matrix.cells, (results.seeds, results.curves))
    if matrix.seeds is not None:
        write_table(results.seeds, matrix.seeds)
        seeds.save_training_summary(evaluation)
