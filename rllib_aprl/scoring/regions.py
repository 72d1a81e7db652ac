"""Plays a matchup in many regions of a space of physics, all in one batch."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from rllib_aprl import files, machine
from rllib_aprl.arrays import Floats, Ints, Seeds
from rllib_aprl.config import MAX_EPISODES
from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.cache import ScoreCache, ScoreRequest
from rllib_aprl.evaluation.evaluate import Annotator, EpisodeSet
from rllib_aprl.evaluation.matchup import PARALLEL_GAMES, Matchup
from rllib_aprl.games.varied import SETTING_PREFIX, Region, Space, VariedBatch
from rllib_aprl.progress import Progress
from rllib_aprl.rollout import Match, Turn
from rllib_aprl.rollout.match import scoring_stream

# What Gymnasium's reacher and pusher pay for the distance to their goal.
DISTANCE_TERM = "reward_dist"

# Follows a match, and gives a number for each episode that ends, in the turn's order.
Witness = Callable[[Turn], Sequence[float]]


@dataclass(frozen=True)
class Cell:
    labels: Mapping[str, object]  # columns for its episodes' rows
    region: Region
    episodes: int


@dataclass(frozen=True)
class RegionSurvey:
    """Two surveys with equal cells, `seed` and `purpose` play the same starts and settings."""

    matchup: Matchup
    space: Space
    cells: Sequence[Cell]
    seed: int
    purpose: str
    labels: Mapping[str, object] = field(default_factory=dict)
    witness: Callable[[], Witness] | None = None  # makes one, for the column `witnessed`

    def episodes(self) -> tuple[Ints, Seeds, Floats]:
        """Each one's cell, seed and setting."""
        stream = scoring_stream(self.seed).fork(self.purpose)
        seeds = [stream.fork(n).fork(np.arange(c.episodes)).keys for n, c in enumerate(self.cells)]
        settings = [cell.region.draw(own) for cell, own in zip(self.cells, seeds, strict=True)]
        cells = np.repeat(np.arange(len(seeds)), [len(own) for own in seeds])
        return cells, np.concatenate(seeds), np.concatenate(settings)

    def match(self, seeds: Seeds, settings: Floats, games: int = PARALLEL_GAMES) -> Match:
        by_seed = dict(zip(seeds.tolist(), settings, strict=True))
        batch = VariedBatch(
            self.matchup.make_batch(games, machine.available_cores()),
            self.space,
            lambda _, starting: np.array([by_seed[seed] for seed in starting.tolist()]),
        )
        return Match(batch, self.matchup.entrants, seeds)


class _SurveyEpisodes(EpisodeSet):
    def __init__(self, survey: RegionSurvey) -> None:
        self._survey = survey
        cells = [(c.region.low.tolist(), c.region.high.tolist(), c.episodes) for c in survey.cells]
        about = [survey.space.names, cells, survey.purpose, survey.witness is None]
        self.name = f"survey_{files.short_digest(about)}"

    def match(self, matchup: Matchup, episodes: int, seed: int, cores: int | None) -> Match:
        return replace(self._survey, matchup=matchup).match(*self._survey.episodes()[1:])

    def annotator(self, matchup: Matchup) -> Annotator:
        witness = self._survey.witness() if self._survey.witness else None

        def annotate(turn: Turn) -> list[dict[str, object]]:
            paid = turn.step.terms[matchup.opponent_seat.name].get(DISTANCE_TERM)
            rows: list[dict[str, object]] = [
                {"final_distance": math.nan if paid is None else -paid[slot]}
                for slot in np.flatnonzero(turn.step.finished)
            ]
            for row, number in zip(rows, witness(turn), strict=True) if witness else ():
                row["witnessed"] = number
            return rows

        return annotate


def check_size(episodes: int, what: str) -> None:
    if episodes > MAX_EPISODES:
        raise InputError(
            f"{what} would play {episodes:,} episodes, and the limit is {MAX_EPISODES:,}. Ask for "
            "fewer points or episodes."
        )


def play_surveys(
    surveys: Sequence[RegionSurvey], cache: ScoreCache, progress: Progress, stage: str
) -> pd.DataFrame:
    """A row per episode, told from the opponent's side."""
    requests = [
        ScoreRequest(s.matchup, sum(cell.episodes for cell in s.cells), s.seed, _SurveyEpisodes(s))
        for s in surveys
    ]
    tables = (saved.table() for saved in cache.scores(requests, progress, stage))
    return pd.concat(map(_labelled, surveys, tables), ignore_index=True)


def _labelled(survey: RegionSurvey, played: pd.DataFrame) -> pd.DataFrame:
    cells, _, settings = survey.episodes()
    seats = [seat.name for seat in survey.matchup.seating.opponents]
    labels = pd.DataFrame([{**survey.labels, **cell.labels} for cell in survey.cells])
    table = labels.iloc[cells].reset_index(drop=True)
    table = table.assign(
        episode_seed=played["seed"],
        length=played["length"],
        won=played["winner"].isin(seats),
        tied=played["winner"] == "tie",
        **{"return": played[[f"{seat}_sparse_return" for seat in seats]].mean(axis=1)},
        **{name: played[name] for name in ("final_distance", "witnessed") if name in played},
    )
    table[[SETTING_PREFIX + axis for axis in survey.space.names]] = settings
    return table
