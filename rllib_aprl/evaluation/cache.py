"""Scores on disk, found again by what was played, so that a pairing need not be played twice."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rllib_aprl import files, machine, scope
from rllib_aprl.config import MAX_EPISODES
from rllib_aprl.errors import InputError, NewerFormatError
from rllib_aprl.evaluation.evaluate import play
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.evaluation.score import FORMAT_VERSION, Score
from rllib_aprl.evaluation.targets import Evaluation
from rllib_aprl.executors import Job, Tick
from rllib_aprl.runs import Results, tables

Summary = dict[str, Any]  # as `Score.to_dict` gives

_COUNTS = ("episodes", "opponent_wins", "victim_wins", "ties", "touched", "seed")

_just_played: dict[tuple[Path, str, int, int], Summary] = scope.cache()
_logger = logging.getLogger(__name__)


def save_score(score: Score, stem: Path) -> None:
    """The episodes first, so that a summary always has them beside it."""
    tables.write_rows(stem, (episode.as_row() for episode in score.episodes))
    files.write_json(stem.with_name(f"{stem.name}.json"), score.to_dict())


def read_summary(path: Path) -> Summary:
    summary = files.read_versioned_json(path, FORMAT_VERSION)
    if not all(isinstance(summary.get(count), int) for count in _COUNTS):
        raise InputError(f"{path} is damaged: it lacks a count.")
    return summary


def is_current(saved: Summary, matchup: Matchup) -> bool:
    """Whether all that produced a saved score is known to be as it is now."""
    same = saved.get("pairing") == matchup.key and machine.same_libraries(saved.get("versions"))
    return same and not matchup.opaque


def scoring_job(
    matchup: Matchup, episodes: int, seed: int, stem: Path, number: int = 0
) -> Job[Summary]:
    def work(folder: Path, tick: Tick) -> Summary:
        score = play(matchup, episodes=episodes, seed=seed, on_progress=tick)
        save_score(score, folder / stem.name)
        return score.to_dict()

    matchup.load_players()
    return Job(work, stem.parent, number)


class ScoreStore:
    """Keeps new scores with the subject's results, and knows those of its runs too.

    Where a user's code takes part, only what this command has played counts.
    """

    def __init__(self, evaluation: Evaluation, accept_longer: bool = False) -> None:
        """With `accept_longer`, a pairing has as many episodes as its largest saved score."""
        self._cells = evaluation.results.cells
        self._accept_longer = accept_longer
        self._known: dict[tuple[str, int], list[Summary]] = defaultdict(list)
        places = [evaluation.results, *(Results(run.folder.path) for run in evaluation.runs)]
        for results in places:
            self._learn([*results.scores.glob("step*.json"), *results.cells.glob("*.json")])

    def find(self, matchup: Matchup, episodes: int, seed: int) -> Summary | None:
        episodes = self._episodes(matchup, episodes, seed)
        if matchup.opaque:
            return _just_played.get((self._cells, matchup.key, seed, episodes))
        saved = (each for each in self._known[matchup.key, seed] if is_current(each, matchup))
        return next((each for each in saved if each["episodes"] == episodes), None)

    def job(self, matchup: Matchup, episodes: int, seed: int, number: int) -> Job[Summary]:
        """Plays and saves a cell. Give its result to `add`."""
        episodes = self._episodes(matchup, episodes, seed)
        name = f"{matchup.key}-seed{seed}-{episodes}episodes"
        return scoring_job(matchup, episodes, seed, self._cells / name, number)

    def add(self, summary: Summary) -> None:
        played = summary["pairing"], summary["seed"], summary["episodes"]
        _just_played[self._cells, *played] = summary
        self._know(summary)

    def _episodes(self, matchup: Matchup, asked: int, seed: int) -> int:
        saved = self._known[matchup.key, seed] if self._accept_longer else []
        return min(max([asked, *(summary["episodes"] for summary in saved)]), MAX_EPISODES)

    def _know(self, summary: Summary) -> None:
        self._known[str(summary.get("pairing")), summary["seed"]].append(summary)

    def _learn(self, paths: Iterable[Path]) -> None:
        for path in paths:
            try:
                summary = read_summary(path)
            except NewerFormatError:
                raise
            except InputError as error:
                _logger.warning("%s It is not used.", error)
            else:
                self._know(summary)
