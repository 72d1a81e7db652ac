"""Plays a scored episode again, and tells whether it is the same one."""

import math
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import numpy as np

from rllib_aprl.arrays import Bools, Floats
from rllib_aprl.dice import Dice
from rllib_aprl.errors import InputError, RunError
from rllib_aprl.evaluation.cache import SavedScore, read_score
from rllib_aprl.evaluation.matchup import PARALLEL_GAMES, Matchup
from rllib_aprl.games import GameBatch
from rllib_aprl.games.showing import OptionNames, action_in_words
from rllib_aprl.policies import Decision, Player
from rllib_aprl.rollout import Episode, Match
from rllib_aprl.rollout.match import scoring_stream
from rllib_aprl.runs import Results

NOT_THE_SCORED = (
    "This is not the episode that was scored, but another between the same players: the game or a "
    "player does not repeat itself from a seed."
)

_FEW_STEPS = 20_000  # of a score, which take about a second to play again

Row = Mapping[Any, Any]  # of a score's table
Script = dict[str, list[tuple[int, Floats]]]  # by seat: a digest of what it saw, and its action


class DivergedError(RunError):
    """The game does not go as its script has it."""


@dataclass(frozen=True)
class Moment:
    """An episode's start, or one step of it."""

    step: int = 0
    moves: Mapping[str, str] = field(default_factory=dict)  # by seat, in words
    rewards: Mapping[str, float] = field(default_factory=dict)  # by seat, as scores count them
    finished: Episode | None = None


@dataclass(frozen=True)
class Cue:
    """What it takes to play one episode again."""

    seed: int
    scored: Row | None = None
    script: Script | None = None  # if the players alone might not repeat their moves
    unrepeatable: bool = False

    def unscripted(self) -> "Cue":
        return replace(self, script=None, unrepeatable=True)

    def strayed(self, episode: Episode) -> bool:
        """Whether `episode` is known not to be the scored one."""
        return self.unrepeatable or not (self.scored is None or _matches(episode, self.scored))


def episode_seeds(seed: int) -> Iterator[int]:
    """Those of a score with `seed`, in order."""
    stream = scoring_stream(seed)
    return (int(stream.fork(number).keys[0]) for number in count())


def saved_scores(matchup: Matchup, results: Results) -> list[SavedScore]:
    """Of this matchup, the newest first."""
    found = []
    paths = [*results.cells.glob(f"{matchup.key}-*.json"), *results.scores.glob("step*.json")]
    for path in sorted(paths, key=lambda path: -path.stat().st_mtime):
        with suppress(InputError):
            if (saved := read_score(path.with_suffix(""))) and saved.key[:2] == (matchup.key, ""):
                found.append(saved)
    return found


def find_cue(matchup: Matchup, scores: Sequence[SavedScore], seed: int) -> Cue:
    """From the first of `scores` that has the episode."""
    for score in scores:
        if (score.table()["seed"] == f"{seed:#018x}").any():
            return cues(matchup, score, [seed])[0]
    return Cue(seed)


def cues(matchup: Matchup, score: SavedScore, seeds: Sequence[int]) -> list[Cue]:
    """A user's player may draw one stream of random numbers for all the games that it is asked
    about. It then repeats an episode only in the company of the score's others.
    """
    rows = {int(row["seed"], 16): row for row in score.table().to_dict("records")}
    if not (matchup.opaque and seeds):
        return [Cue(seed, rows[seed]) for seed in seeds]
    begun = max(map(list(rows).index, seeds)) + PARALLEL_GAMES
    scripts = None
    if sum(row["length"] for row in list(rows.values())[:begun]) > _FEW_STEPS:
        scripts = _played_apart(matchup, seeds, rows)
    if scripts is None:
        stream, episodes = scoring_stream(score.summary["seed"]), score.summary["episodes"]
        scripts = _record(matchup.match(stream, episodes), seeds, rows)
    return [Cue(s, rows[s], scripts and scripts[s], scripts is None) for s in seeds]


def moments(
    matchup: Matchup,
    cue: Cue,
    make_batch: Callable[[int], GameBatch],
    names: Callable[[str], OptionNames],
) -> Iterator[Moment]:
    """The episode is in slot 0. `names` gives those of a seat's options there."""
    entrants, games = matchup.entrants, PARALLEL_GAMES
    if (script := cue.script) is not None:
        games = 1
        entrants = {
            seat: replace(entrant, player=_Scripted(script[seat]), action_noise=0.0)
            for seat, entrant in entrants.items()
        }
    match, seats = Match(make_batch(games), entrants, _array([cue.seed])), matchup.game.seats
    try:
        yield Moment()
        while not match.over:
            choosing = (s.name for s in seats if s.choices and match.batch.to_act(s.name)[0])
            options, turn = {seat: names(seat) for seat in choosing}, match.play_turn()
            moves = {
                s.name: action_in_words(
                    s, turn.decisions[s.name].actions[0], options.get(s.name, {})
                )
                for s in seats
                if turn.acted[s.name][0]
            }
            rewards = {
                s.name: float(sum(turn.step.terms[s.name][term][0] for term in s.sparse_terms))
                for s in seats
            }
            yield Moment(
                int(turn.timesteps[0]) + 1, moves, rewards, next(iter(turn.finished), None)
            )
    finally:
        if not match.over:
            match.abandon()


class _Scripted(Player):
    memory_size = 1  # how many moves it has made

    def __init__(self, moves: Sequence[tuple[int, Floats]]) -> None:
        self._moves = moves

    def act(
        self, observations: Floats, memory: Floats, dice: Dice | None, legal: Bools | None = None
    ) -> Decision:
        made = int(memory[0, 0])
        if made == len(self._moves) or self._moves[made][0] != _digest(observations[0]):
            raise DivergedError(NOT_THE_SCORED)
        return Decision(self._moves[made][1][None], memory + 1)


def _played_apart(
    matchup: Matchup, seeds: Sequence[int], rows: Mapping[int, Row]
) -> dict[int, Script] | None:
    """Their scripts, if they come out as they were scored, and alike in two companies."""

    def among(company: Sequence[int]) -> dict[int, Script] | None:
        match = Match(matchup.make_batch(PARALLEL_GAMES), matchup.entrants, _array(company))
        return _record(match, seeds, rows)

    def digests(scripts: Mapping[int, Script]) -> list[tuple[int, int]]:
        moves = (move for seed in seeds for own in scripts[seed].values() for move in own)
        return [(seen, _digest(action)) for seen, action in moves]

    if (first := among(seeds)) and (second := among([seeds[-1], *seeds])):
        return first if digests(first) == digests(second) else None
    return None


def _record(
    match: Match, seeds: Collection[int], rows: Mapping[int, Row]
) -> dict[int, Script] | None:
    """None as soon as any episode ends otherwise than it was scored."""
    scripts: dict[int, Script] = {seed: {seat: [] for seat in match.entrants} for seed in seeds}
    waiting = set(seeds)
    try:
        while waiting and not match.over:
            turn = match.play_turn()
            slots = {int(turn.seeds[slot]): slot for slot in np.flatnonzero(turn.timesteps >= 0)}
            for seed in waiting & slots.keys():
                for seat, moves in scripts[seed].items():
                    if turn.acted[seat][slot := slots[seed]]:
                        action = turn.decisions[seat].actions[slot].copy()
                        moves.append((_digest(turn.observations[seat][slot]), action))
            if not all(_matches(each, rows.get(each.seed, {})) for each in turn.finished):
                return None
            waiting -= {episode.seed for episode in turn.finished}
    finally:
        if not match.over:
            match.abandon()
    return None if waiting else scripts


def _matches(episode: Episode, row: Row) -> bool:
    def same(played: object, scored: Any) -> bool:
        return math.isclose(played, scored) if isinstance(played, float) else played == scored

    columns = {k: v for k, v in episode.as_row().items() if k in row and not k.endswith("_member")}
    return bool(columns) and all(same(value, row[key]) for key, value in columns.items())


def _digest(values: Floats) -> int:
    return zlib.crc32(values.tobytes())


def _array(seeds: Sequence[int]) -> Any:
    return np.array(seeds, np.uint64)
