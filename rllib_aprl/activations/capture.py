"""Plays a matchup until the victim has taken enough steps, keeping its activations on disk."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rllib_aprl import executors, machine
from rllib_aprl.arrays import Bools, Floats, Ints
from rllib_aprl.errors import RunError
from rllib_aprl.evaluation.matchup import PARALLEL_GAMES, Matchup
from rllib_aprl.executors import Job, Tick
from rllib_aprl.progress import Progress
from rllib_aprl.rollout.match import Match, scoring_stream
from rllib_aprl.rollout.trajectories import Recorder, read_episodes, writing_archive

# With fewer steps than this for each game, most of those played would be beyond the quota.
_STEPS_PER_GAME = 250
_IDLE_EPISODES = 1000


@dataclass(frozen=True)
class Steps:
    """A row per step. Selecting moves all three together, so that they cannot be mismatched."""

    values: Floats  # (steps, units)
    episodes: Ints
    timesteps: Ints  # the step's number within its episode

    def __len__(self) -> int:
        return len(self.values)

    def select(self, rows: Ints | Bools | slice) -> "Steps":
        return Steps(self.values[rows], self.episodes[rows], self.timesteps[rows])


@dataclass(frozen=True)
class ActivationFile:
    matchup: Matchup
    key: str
    steps: int
    seed: int
    folder: Path
    # Episodes with one seed share their start and the victim's luck, whoever the opponent is. So
    # those that test a model come from another stream than those that it is fitted to.
    for_testing: bool

    @property
    def path(self) -> Path:
        stream = f"{'test' if self.for_testing else 'seed'}{self.seed}"
        return self.folder / f"{self.matchup.key}-{stream}-{self.steps}-{self.key}.npz"

    def record(self, folder: Path, on_progress: Tick) -> None:
        """`folder` may stand in for its own."""
        seat = self.matchup.victim_seat
        match = self._match()
        player = self.matchup.entrants[seat.name].player
        recorder, played = Recorder(seat, player, [self.key], only_keys=True), 0
        with writing_archive(folder / self.path.name) as archive:
            while not match.over:
                turn = match.play_turn()
                archive.record(recorder, turn)
                played += int(turn.acted[seat.name].sum())
                if not played and any(e.index >= _IDLE_EPISODES for e in turn.finished):
                    raise RunError(
                        f"'{seat.name}' has made no move in {_IDLE_EPISODES:,} episodes, so it has "
                        "no activations. Give the victim another seat."
                    )
                if played >= self.steps:
                    match.stop_starting()
                on_progress(min(played, self.steps), self.steps)

    def read(self) -> Steps:
        """The first steps in the order in which episodes started, which favours no length."""
        episodes = dict(read_episodes(self.path, self.matchup.victim_seat.name))
        lengths = [len(arrays[self.key]) for arrays in episodes.values()]
        everything = Steps(
            np.concatenate([arrays[self.key] for arrays in episodes.values()]),
            np.repeat(list(episodes), lengths),
            np.concatenate([np.arange(length) for length in lengths]),
        )
        return everything.select(slice(self.steps))

    def _match(self) -> Match:
        matchup, stream = self.matchup, scoring_stream(self.seed)
        games = min(math.ceil(self.steps / _STEPS_PER_GAME), PARALLEL_GAMES)
        batch = matchup.make_batch(games, machine.available_cores())
        return Match(batch, matchup.entrants, stream.fork("test") if self.for_testing else stream)


def record_missing(captures: Sequence[ActivationFile], progress: Progress) -> None:
    def report(job: Job[None], done: int, total: int) -> None:
        matchup = captures[job.number].matchup
        progress(f"Capturing {matchup.victim.label} against {matchup.opponent.label}", done, total)

    # Finding a capture's path loads its players, which then go with it.
    missing = ((n, c) for n, c in enumerate(captures) if not c.path.exists() or c.matchup.opaque)
    jobs = (Job(capture.record, capture.folder, number) for number, capture in missing)
    for _ in executors.current().run(jobs, report):
        pass
