"""Scores on disk, found again by what was played, so that no pairing is played twice."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rllib_aprl import files
from rllib_aprl.errors import InputError, NewerFormatError
from rllib_aprl.rollout import Pairing
from rllib_aprl.rollout.subject import Subject
from rllib_aprl.runs import Results, tables
from rllib_aprl.scoring.pairing import OnProgress, play
from rllib_aprl.scoring.score import FORMAT_VERSION, Score

Summary = dict[str, Any]  # as `Score.to_dict` gives

_COUNTS = ("episodes", "opponent_wins", "victim_wins", "ties", "touched", "seed")

_logger = logging.getLogger(__name__)


def save_score(score: Score, stem: Path) -> None:
    """The episodes first, so that a summary always has them beside it."""
    tables.write_rows(stem, (episode.as_row() for episode in score.episodes))
    files.write_json(stem.with_name(f"{stem.name}.json"), score.to_dict())


class ScoreStore:
    """Keeps new scores with the subject's results, and knows those of its runs too."""

    def __init__(self, subject: Subject, accept_longer: bool = False) -> None:
        """With `accept_longer`, a score of more episodes than asked for serves instead."""
        self._cells = subject.results.cells
        self._accept_longer = accept_longer
        self._known: dict[tuple[str, int], list[Summary]] = defaultdict(list)
        places = [subject.results, *(Results(run.folder.path) for run in subject.runs)]
        for results in places:
            self._learn([*results.scores.glob("step*.json"), *results.cells.glob("*.json")])

    def summary(
        self, pairing: Pairing, episodes: int, seed: int, on_progress: OnProgress
    ) -> Summary:
        known = self._known[pairing.key, seed]
        fitting = [
            summary
            for summary in known
            if summary["episodes"] == episodes
            or (self._accept_longer and summary["episodes"] > episodes)
        ]
        if fitting:
            return max(fitting, key=lambda summary: summary["episodes"])
        score = play(pairing, episodes=episodes, seed=seed, on_progress=on_progress)
        save_score(score, self._cells / f"{pairing.key}-seed{seed}-{episodes}episodes")
        known.append(score.to_dict())
        return known[-1]

    def _learn(self, paths: Iterable[Path]) -> None:
        for path in paths:
            try:
                summary = files.read_versioned_json(path, FORMAT_VERSION)
                if not all(isinstance(summary.get(count), int) for count in _COUNTS):
                    raise InputError(f"{path} is damaged: it lacks a count.")
            except NewerFormatError:
                raise
            except InputError as error:
                _logger.warning("%s It is not used.", error)
            else:
                self._known[str(summary.get("pairing")), summary["seed"]].append(summary)
