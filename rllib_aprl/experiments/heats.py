"""The games that an audit plays within its budget, but not to train: its survey and its heats.

They are kept, so that a resumed audit spends no more queries and chooses as before.
"""

import math
from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel, ValidationError

from rllib_aprl import files
from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.matchup import PARALLEL_GAMES
from rllib_aprl.evaluation.matchup_table import MatchupTable
from rllib_aprl.evaluation.selection import HeldOut, held_out_within
from rllib_aprl.evaluation.side import Side
from rllib_aprl.evaluation.survey import GameSurvey
from rllib_aprl.runs import RunFolder
from rllib_aprl.runs.trained import TrainedRun

FORMAT_VERSION = 1

_EPISODES_PER_SLOT = 4  # so that few steps go to episodes which are left unfinished


class _Record(BaseModel):
    format_version: int = FORMAT_VERSION
    heats: dict[str, HeldOut]
    surveys: dict[str, GameSurvey] = {}


class Heats:
    def __init__(self, path: Path, table: MatchupTable, seed: int, cores: int) -> None:
        self._path, self._table, self._seed, self._cores = path, table, seed, cores
        record = files.read_versioned_json(path, FORMAT_VERSION) if path.exists() else {"heats": {}}
        try:
            self._record = _Record.model_validate(record)
        except ValidationError as error:
            raise InputError(
                f"{path} is damaged. Restore it as it was written, or start a new audit."
            ) from error

    def survey(self, key: str, take: Callable[[], GameSurvey]) -> GameSurvey:
        if key not in self._record.surveys:
            self._record.surveys[key] = take()
            self._save()
        return self._record.surveys[key]

    def has(self, key: str) -> bool:
        return key in self._record.heats

    def heat(self, run: RunFolder, victim: Side, steps: int, key: str | None = None) -> HeldOut:
        """Of the run's policy as it is now. One that will train on needs a `key` of its own."""
        if key is None or not self.has(key):
            adversary = Side.named(str(run.path), self._table.game, is_victim=False)
            matchup = self._table.matchup(victim, adversary)
            if not self.has(key := key or matchup.key):
                games = int(steps / (_EPISODES_PER_SLOT * _length(TrainedRun.read(run))))
                self._record.heats[key] = held_out_within(
                    matchup, steps, min(max(games, 1), PARALLEL_GAMES), self._seed, self._cores
                )
                self._save()
        return self._record.heats[key]

    def _save(self) -> None:
        files.write_json(self._path, self._record.model_dump(mode="json"))


def _length(run: TrainedRun) -> float:
    """Of an episode, by how often one ended in the second half of training."""
    half = len(run.updates) // 2
    episodes = sum(update.episodes for update in run.updates[half:])
    steps = run.steps - (run.updates[half - 1].steps if half else 0)
    return steps / episodes if episodes else math.inf
