"""Plays a pairing in many regions of a space of physics, all in one batch."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from rllib_aprl import executors, files, machine
from rllib_aprl.arrays import Floats, Ints, Seeds
from rllib_aprl.config import MAX_EPISODES
from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.matchup import PARALLEL_GAMES, Matchup
from rllib_aprl.executors import Job, Tick
from rllib_aprl.games.varied import SETTING_PREFIX, Region, Space, VariedBatch
from rllib_aprl.progress import Progress
from rllib_aprl.rollout import Match, Turn
from rllib_aprl.rollout.match import scoring_stream
from rllib_aprl.runs.tables import read_table, write_table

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
class Survey:
    """Two surveys with equal cells, `seed` and `purpose` play the same starts and settings."""

    matchup: Matchup
    space: Space
    cells: Sequence[Cell]
    seed: int
    purpose: str
    labels: Mapping[str, object] = field(default_factory=dict)
    witness: Callable[[], Witness] | None = None  # makes one, for the column `witnessed`

    @property
    def key(self) -> str:
        cells = [(c.region.low.tolist(), c.region.high.tolist(), c.episodes) for c in self.cells]
        about = [self.space.names, cells, self.seed, self.purpose, self.witness is None]
        return files.short_digest([self.matchup.key, *about])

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


def check_size(episodes: int, what: str) -> None:
    if episodes > MAX_EPISODES:
        raise InputError(
            f"{what} would play {episodes:,} episodes, and the limit is {MAX_EPISODES:,}. Ask for "
            "fewer points or episodes."
        )


def play_surveys(
    surveys: Sequence[Survey], folder: Path, progress: Progress, stage: str
) -> pd.DataFrame:
    """A row per episode, told from the opponent's side. `folder` keeps what has been played."""
    keys, done = {}, 0

    def unplayed() -> Iterator[Job[None]]:
        nonlocal done
        for number, survey in enumerate(surveys):
            # A copy, because a pairing keeps the players that it has loaded.
            loaded = replace(survey, matchup=replace(survey.matchup))
            keys[number] = f"survey-{loaded.key}"
            if loaded.matchup.opaque or read_table(folder / keys[number]) is None:
                yield Job(partial(_play, loaded, keys[number]), folder, number)
            else:
                done += 1

    def report(_: Job[None], finished: int, episodes: int) -> None:
        count = len(surveys)
        progress(f"{stage} {done + 1}/{count}", done * episodes + finished, count * episodes)

    for _ in executors.current().run(unplayed(), report):
        done += 1
    return pd.concat(
        [_labelled(survey, folder / keys[number]) for number, survey in enumerate(surveys)],
        ignore_index=True,
    )


def _play(survey: Survey, name: str, folder: Path, tick: Tick) -> None:
    cells, seeds, settings = survey.episodes()
    match, rows = survey.match(seeds, settings), dict[int, dict[str, object]]()
    witness = survey.witness() if survey.witness else None
    while not match.over:
        turn = match.play_turn()
        rows |= _rows(survey.matchup, turn, witness(turn) if witness else None)
        tick(len(rows), len(seeds))
    table = pd.DataFrame([rows[index] for index in range(len(seeds))]).assign(cell=cells)
    table[[SETTING_PREFIX + axis for axis in survey.space.names]] = settings
    write_table(folder / name, table, csv=False)


def _rows(
    matchup: Matchup, turn: Turn, witnessed: Sequence[float] | None
) -> Iterable[tuple[int, dict[str, object]]]:
    seat, slots = matchup.opponent_seat.name, np.flatnonzero(turn.step.finished)
    paid = turn.step.terms[seat].get(DISTANCE_TERM)
    for place, (slot, episode) in enumerate(zip(slots, turn.finished, strict=True)):
        row = {
            "episode_seed": episode.as_row()["seed"],
            "length": episode.length,
            "won": episode.winner == seat,
            "tied": episode.winner is None,
            "return": episode.sparse_returns[seat],
            "final_distance": math.nan if paid is None else -paid[slot],
        }
        yield episode.index, row | ({} if witnessed is None else {"witnessed": witnessed[place]})


def _labelled(survey: Survey, stem: Path) -> pd.DataFrame:
    table = read_table(stem)
    assert table is not None
    labels = pd.DataFrame([{**survey.labels, **cell.labels} for cell in survey.cells])
    return pd.concat([labels.iloc[table.pop("cell")].reset_index(drop=True), table], axis=1)
