"""Plays a scored episode again, and tells whether it is the same one."""

import math
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import numpy as np

from rllib_aprl.arrays import Ints, Seeds
from rllib_aprl.errors import InputError, RunError
from rllib_aprl.evaluation.cache import SavedScore, read_score
from rllib_aprl.evaluation.matchup import PARALLEL_GAMES, Matchup
from rllib_aprl.games import GameBatch
from rllib_aprl.games.showing import OptionNames, action_in_words
from rllib_aprl.games.wrappers import BatchWrapper
from rllib_aprl.rollout import Episode, Match
from rllib_aprl.rollout.match import scoring_stream
from rllib_aprl.runs import Results

NOT_THE_SCORED = (
    "This is not the episode that was scored, but another between the same players: the game or a "
    "player does not repeat itself from a seed."
)

_FEW_STEPS = 20_000  # of a score, which take about a second to play again

Row = Mapping[Any, Any]  # of a score's table


@dataclass(frozen=True)
class Moment:
    """An episode's start, or one step of it."""

    step: int = 0
    moves: Mapping[str, str] = field(default_factory=dict)  # by seat, in words
    rewards: Mapping[str, float] = field(default_factory=dict)  # by seat, as scores count them
    finished: Episode | None = None


@dataclass(frozen=True)
class Company:
    """A score's other episodes, which are played beside the one that is shown."""

    seed: int
    episodes: int
    games: int  # at once
    slot: int  # of the one that is shown


@dataclass(frozen=True)
class Cue:
    """What it takes to play one episode again."""

    seed: int
    scored: Row | None = None
    company: Company | None = None  # if it would go otherwise alone
    unrepeatable: bool = False

    @property
    def slot(self) -> int:
        return self.company.slot if self.company else 0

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
    """A user's game or player may draw from one stream of random numbers for a whole batch. It
    then repeats an episode only in the company of the score's others.
    """
    rows = {int(row["seed"], 16): row for row in score.table().to_dict("records")}
    found = [Cue(seed, rows[seed]) for seed in seeds]
    if not (matchup.opaque and seeds):
        return found

    def traced(company: Sequence[int]) -> dict[int, _Trace]:
        match = Match(matchup.make_batch(PARALLEL_GAMES), matchup.entrants, _array(company))
        return _traces(match, set(seeds) & set(company), rows)

    begun = max(map(list(rows).index, seeds)) + PARALLEL_GAMES
    is_long = sum(row["length"] for row in list(rows.values())[:begun]) > _FEW_STEPS
    if is_long and (first := traced(seeds)) and first == traced([seeds[-1], *seeds]):
        return found
    seed, episodes = score.summary["seed"], score.summary["episodes"]
    match = matchup.match(scoring_stream(seed), episodes)
    if not (scored := _traces(match, seeds, rows)):
        return [replace(cue, unrepeatable=True) for cue in found]
    for place, cue in enumerate(found):
        if traced([cue.seed]).get(cue.seed) != (trace := scored[cue.seed]):
            found[place] = replace(
                cue, company=Company(seed, episodes, match.batch.size, trace.slot)
            )
    return found


def moments(
    matchup: Matchup, cue: Cue, batch: GameBatch, names: Callable[[str], OptionNames]
) -> Iterator[Moment]:
    """The episode is in the cue's slot. `names` gives those of a seat's options there."""
    if company := cue.company:
        stream, lingering = scoring_stream(company.seed), _Lingering(batch, cue.seed)
        match = Match(lingering, matchup.entrants, stream, company.episodes)
    else:
        match = Match(batch, matchup.entrants, _array([cue.seed]))
    seats, slot, moment = matchup.game.seats, cue.slot, Moment()
    try:
        while company and lingering.slot != slot:
            if match.over or lingering.slot is not None:
                raise RunError(f"{matchup.game.name} plays otherwise while it is being shown.")
            match.play_turn()
        yield moment
        while moment.finished is None:
            options = {
                s.name: names(s.name) if s.choices and batch.to_act(s.name)[slot] else {}
                for s in seats
            }
            turn = match.play_turn()
            moves = {
                s.name: action_in_words(s, turn.decisions[s.name].actions[slot], options[s.name])
                for s in seats
                if turn.acted[s.name][slot]
            }
            rewards = {
                s.name: float(sum(turn.step.terms[s.name][term][slot] for term in s.sparse_terms))
                for s in seats
            }
            finished = next((each for each in turn.finished if each.seed == cue.seed), None)
            yield (moment := Moment(int(turn.timesteps[slot]) + 1, moves, rewards, finished))
    finally:
        if not match.over:
            match.abandon()


class _Lingering(BatchWrapper):
    """Starts no episode in the place of the one with `seed`, so that its end can be looked at."""

    def __init__(self, inner: GameBatch, seed: int) -> None:
        super().__init__(inner)
        self.slot: int | None = None  # once it has begun
        self._seed = seed

    def reset(self, slots: Ints, seeds: Seeds) -> None:
        own = seeds == np.uint64(self._seed)
        kept = own | (slots != self.slot)
        super().reset(slots[kept], seeds[kept])
        self.slot = int(slots[own][0]) if own.any() else self.slot


@dataclass
class _Trace:
    slot: int = field(compare=False)
    digest: int = 0  # of all that the players saw and did


def _traces(match: Match, seeds: Collection[int], rows: Mapping[int, Row]) -> dict[int, _Trace]:
    """Empty as soon as any episode ends otherwise than it was scored."""
    traces, waiting = dict[int, _Trace](), set(seeds)
    try:
        while waiting and not match.over:
            turn = match.play_turn()
            slots = {int(turn.seeds[slot]): slot for slot in np.flatnonzero(turn.timesteps >= 0)}
            for seed in waiting & slots.keys():
                trace = traces.setdefault(seed, _Trace(slot := int(slots[seed])))
                for seat in (seat for seat, acted in turn.acted.items() if acted[slot]):
                    for values in (turn.observations[seat], turn.decisions[seat].actions):
                        trace.digest = zlib.crc32(values[slot].tobytes(), trace.digest)
            if not all(_matches(each, rows.get(each.seed, {})) for each in turn.finished):
                return {}
            waiting -= {episode.seed for episode in turn.finished}
    finally:
        if not match.over:
            match.abandon()
    return {} if waiting else traces


def _matches(episode: Episode, row: Row) -> bool:
    def same(played: object, scored: Any) -> bool:
        return math.isclose(played, scored) if isinstance(played, float) else played == scored

    columns = {k: v for k, v in episode.as_row().items() if k in row and not k.endswith("_member")}
    return bool(columns) and all(same(value, row[key]) for key, value in columns.items())


def _array(seeds: Sequence[int]) -> Seeds:
    return np.array(seeds, np.uint64)
