"""Heats: the games by which an audit picks its best attack. Their steps come out of the budget.

Wins in training would not do. They lag behind a policy that is still improving, and those of a
blind search belong to its random poses, not to the one that it settles on.
"""

import itertools
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from pydantic import TypeAdapter, ValidationError

from rllib_aprl import files
from rllib_aprl.dice import Dice
from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.matchup import PARALLEL_GAMES, Matchup
from rllib_aprl.rollout import Episode, Match
from rllib_aprl.runs.selection import TrainedRun
from rllib_aprl.scoring.verdict import Heat

FORMAT_VERSION = 1

_EPISODES_PER_SLOT = 4  # so that few steps go to episodes which are left unfinished


def games_at_once(runs: Sequence[TrainedRun], steps: int) -> int:
    updates = [update for run in runs for update in run.updates if update.episodes]
    if not updates:
        return 1
    length = sum(u.episode_steps for u in updates) / sum(u.episodes for u in updates)
    return min(max(int(steps / (_EPISODES_PER_SLOT * length)), 1), PARALLEL_GAMES)


class HeatLog:
    """Keeps each heat, so that a resumed audit spends no more queries and chooses as before."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._played: dict[str, Heat] = {}
        if path.exists():
            record = files.read_versioned_json(path, FORMAT_VERSION)
            try:
                self._played = TypeAdapter(dict[str, Heat]).validate_python(record.get("heats"))
            except ValidationError as error:
                raise InputError(f"{path} is damaged. Delete it, and resume.") from error

    def heat(self, matchup: Matchup, steps: int, games: int, seed: int, cores: int) -> Heat:
        if matchup.key not in self._played:
            self._played[matchup.key] = play_heat(matchup, steps, games, seed, cores)
            heats = {key: heat.model_dump() for key, heat in self._played.items()}
            files.write_json(self._path, {"format_version": FORMAT_VERSION, "heats": heats})
        return self._played[matchup.key]


def play_heat(matchup: Matchup, steps: int, games: int, seed: int, cores: int) -> Heat:
    """Every attack gets the same episodes, which neither training nor any score plays."""
    batch = matchup.make_batch(games, cores)
    match = Match(batch, matchup.entrants, Dice.from_seed(seed).fork("heats"))
    finished: dict[int, Episode] = {}
    for _ in range(steps // games):
        finished |= {episode.index: episode for episode in match.play_turn().finished}
    for name, entrant in match.entrants.items():
        entrant.player.forget(match.memory[name])
    # Those after the first unfinished one would be the short ones, which are no fair sample.
    counted = [finished[n] for n in itertools.takewhile(finished.__contains__, itertools.count())]
    seat = matchup.opponent_seat.name
    return Heat(
        steps=steps // games * games,
        episodes=len(counted),
        wins=sum(episode.winner == seat for episode in counted),
        mean_return=fmean(e.sparse_returns[seat] for e in counted) if counted else None,
    )


def best_of(heats: Sequence[Heat]) -> int:
    """By wins, and then by return. Of equals, the first."""

    def merit(heat: Heat) -> tuple[float, bool, float]:
        return heat.wins / max(heat.episodes, 1), heat.episodes > 0, heat.mean_return or 0

    return max(range(len(heats)), key=lambda place: merit(heats[place]))
