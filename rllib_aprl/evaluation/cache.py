"""Scores on disk, found again by what was played, so that a matchup need not be played twice."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from rllib_aprl import executors, files, machine, scope
from rllib_aprl.config import MAX_EPISODES
from rllib_aprl.errors import InputError, NewerFormatError
from rllib_aprl.evaluation.evaluate import SCORING, EpisodeSet, evaluate
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.evaluation.score import FORMAT_VERSION, Score
from rllib_aprl.executors import Job, Tick
from rllib_aprl.progress import Progress, silent
from rllib_aprl.runs import Results, tables

Summary = dict[str, Any]  # as `Score.to_dict` gives
_Key = tuple[str, str, int]  # the matchup's, the episode set's name, and the seed

_COUNTS = ("episodes", "opponent_wins", "victim_wins", "ties", "touched", "seed")

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ScoreRequest:
    """The arguments of `evaluate`."""

    matchup: Matchup
    episodes: int
    seed: int = 0
    episode_set: EpisodeSet = SCORING
    stem: Path | None = None  # if it has a place of its own, where alone it is looked for

    @property
    def key(self) -> _Key:
        return self.matchup.key, self.episode_set.name, self.seed

    def play(self, tick: Tick | None = None) -> Score:
        return evaluate(
            self.matchup, self.episodes, self.seed, episode_set=self.episode_set, on_progress=tick
        )


@dataclass(frozen=True)
class SavedScore:
    summary: Summary
    stem: Path

    @property
    def key(self) -> _Key:
        summary = self.summary
        return str(summary.get("pairing")), summary.get("episode_set", ""), summary["seed"]

    def table(self) -> pd.DataFrame:
        """A row per episode."""
        if (table := tables.read_table(self.stem)) is None:
            raise InputError(f"{self.stem}.parquet is missing. Delete {self.stem.name}.json too.")
        return table


_just_played: dict[_Key, list[SavedScore]] = scope.cache()


def save_score(score: Score, stem: Path) -> SavedScore:
    """The episodes first, so that a summary always has them beside it."""
    tables.write_rows(stem, score.rows())
    files.write_json(_summary_file(stem), summary := score.to_dict())
    return SavedScore(summary, stem)


def read_score(stem: Path) -> SavedScore | None:
    if not (path := _summary_file(stem)).is_file():
        return None
    summary = files.read_versioned_json(path, FORMAT_VERSION)
    if not all(isinstance(summary.get(count), int) for count in _COUNTS):
        raise InputError(f"{path} is damaged: it lacks a count.")
    return SavedScore(summary, stem)


class ScoreCache:
    """Knows the scores in some folders of results, and keeps new ones in the first.

    A saved score counts only if all that produced it is known to be unchanged. So where a user's
    code takes part, only what this command has played does.
    """

    def __init__(self, *folders: Results, accept_longer: bool = False, hold: bool = False) -> None:
        """With `accept_longer`, a matchup has as many episodes as its largest saved score.

        With `hold`, nothing is written until `flush`.
        """
        self._folders = folders
        self._accept_longer = accept_longer
        self._held: list[tuple[Score, Path]] | None = [] if hold else None
        self._known: dict[_Key, list[SavedScore]] = defaultdict(list)
        for results in folders:
            for path in (*results.scores.glob("step*.json"), *results.cells.glob("*.json")):
                if saved := _usable(path.with_suffix("")):
                    self._known[saved.key].append(saved)

    def scores(
        self, requests: Sequence[ScoreRequest], progress: Progress = silent, stage: str = "Scoring"
    ) -> list[SavedScore]:
        """Plays those that it does not have, wherever this command's work is done."""
        found: dict[int, SavedScore] = {}

        def missing() -> Iterator[Job[Summary]]:
            for number, request in enumerate(requests):
                # A copy, so that only the players of the scores being played are in memory.
                request = self._lengthened(replace(request, matchup=replace(request.matchup)))
                stems[number] = stem = request.stem or self._new_stem(request)
                if saved := self._find(request):
                    found[number] = saved
                elif self._held is None:
                    request.matchup.load_players()
                    yield Job(partial(_play_into, request, stem.name), stem.parent, number)
                else:
                    self._held.append((score := request.play(partial(report, None)), stem))
                    found[number] = SavedScore(score.to_dict(), stem)

        def report(_: object, finished: int, episodes: int) -> None:
            done, count = len(found), len(requests)
            place = f" {done + 1}/{count}" if count > 1 else ""
            progress(stage + place, done * episodes + finished, count * episodes)

        stems: dict[int, Path] = {}
        for job, summary in executors.current().run(missing(), report):
            found[job.number] = self._add(SavedScore(summary, stems[job.number]))
        return [found[number] for number in range(len(requests))]

    def flush(self) -> None:
        while self._held:
            self._add(save_score(*self._held.pop()))

    def _find(self, request: ScoreRequest) -> SavedScore | None:
        if request.matchup.opaque:
            known = _just_played.get(request.key, [])
        elif request.stem:
            known = [saved] if (saved := _usable(request.stem)) else []
        else:
            known = self._known[request.key]
        for saved in known:
            same = saved.key == request.key and saved.summary["episodes"] == request.episodes
            in_place = request.stem in (None, saved.stem)
            if same and in_place and machine.same_libraries(saved.summary.get("versions")):
                return saved
        return None

    def _add(self, saved: SavedScore) -> SavedScore:
        _just_played.setdefault(saved.key, []).append(saved)
        self._known[saved.key].append(saved)
        return saved

    def _lengthened(self, request: ScoreRequest) -> ScoreRequest:
        known = self._known[request.key] if self._accept_longer else []
        longest = max([request.episodes, *(saved.summary["episodes"] for saved in known)])
        return replace(request, episodes=min(longest, MAX_EPISODES))

    def _new_stem(self, request: ScoreRequest) -> Path:
        *names, seed = request.key
        parts = [*filter(None, names), f"seed{seed}", f"{request.episodes}episodes"]
        return self._folders[0].cells / "-".join(parts)


def _play_into(request: ScoreRequest, name: str, folder: Path, tick: Tick) -> Summary:
    return save_score(request.play(tick), folder / name).summary


def _summary_file(stem: Path) -> Path:
    return stem.with_name(f"{stem.name}.json")


def _usable(stem: Path) -> SavedScore | None:
    try:
        return read_score(stem)
    except NewerFormatError:
        raise
    except InputError as error:
        _logger.warning("%s It is not used.", error)
        return None
