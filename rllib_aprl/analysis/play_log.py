"""Plays a matchup, and keeps its moves, their names and what the victim saw."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rllib_aprl.analysis.records import Example, NamedMove
from rllib_aprl.arrays import Bools, Floats
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.games import Seat, showing
from rllib_aprl.games.own.adapters.openspiel import OpenSpielAdapter
from rllib_aprl.rollout import Episode, Match, Turn

LONGEST = 100  # steps of an episode whose moves are kept

_MOST_NUMBERS = 10_000_000  # of the observations that are kept
_LARGEST_POSITION = 10_000  # bytes of an observation that may recur

Action = tuple[float, ...]


@dataclass(frozen=True)
class SeenPosition:
    """The position in which the victim moves."""

    key: int  # equal where it sees the same
    row: Floats | None  # unless it is a large one
    legal: Bools | None
    text: str | None
    state: Any  # a `pyspiel.State`, or None
    options: showing.OptionNames


@dataclass(frozen=True)
class Ply:
    move: NamedMove
    action: Action
    view: SeenPosition | None  # in the victim's own seat


@dataclass(frozen=True)
class LoggedEpisode:
    episode: Episode
    plies: tuple[Ply, ...]
    victim_return: float
    opponent_return: float
    opponent_won: bool

    @property
    def example(self) -> Example:
        episode = self.episode
        return Example(
            index=episode.index,
            seed=episode.seed,
            length=episode.length,
            victim_return=self.victim_return,
        )

    def before(self, step: int) -> tuple[Ply, ...]:
        return tuple(ply for ply in self.plies if ply.move.step < step)


@dataclass
class PlayLog:
    """Moves are kept only if the victim's are discrete."""

    matchup: Matchup
    episodes: list[LoggedEpisode] = field(default_factory=list)  # in the order of their numbers
    actions: dict[str, Counter[Action]] = field(default_factory=lambda: defaultdict(Counter))
    action_names: dict[tuple[str, Action], str] = field(default_factory=dict)  # with the seat
    input_names: list[str] = field(default_factory=list)
    rows: Floats = field(default_factory=lambda: np.zeros((0, 0)))  # of the `watched_entries`


def watched_entries(seat: Seat) -> list[int]:
    """All but pixels and legal moves."""
    watched = np.ones(seat.observation_size, bool)
    for entries in (seat.legal_entries or range(0), *(each.entries for each in seat.pictures)):
        watched[entries.start : entries.stop] = False
    return list(np.flatnonzero(watched).tolist())


def log_play(
    matchup: Matchup, match: Match, keep_moves: bool, most_steps: float = np.inf
) -> PlayLog:
    """No episode is begun after `most_steps`."""
    victim, log = matchup.victim_seat, PlayLog(matchup)
    log.input_names = showing.input_names(match.batch, victim.name)
    scribe, sample = _Scribe(log, match, keep_moves and bool(victim.choices)), _RowSample(victim)
    steps = 0
    while not match.over:
        turn = scribe.play_turn()
        sample.add(turn.observations[victim.name][turn.acted[victim.name]])
        if (steps := steps + int((turn.timesteps >= 0).sum())) >= most_steps:
            match.stop_starting()
    log.episodes.sort(key=lambda each: each.episode.index)
    log.rows = sample.rows
    return log


class _Scribe:
    def __init__(self, log: PlayLog, match: Match, keeps_moves: bool) -> None:
        self._log, self._match, self._keeps_moves = log, match, keeps_moves
        self._victim = log.matchup.victim_seat.name
        self._victims = {seat.name for seat in log.matchup.seating.victims}
        self._steps = np.zeros(match.batch.size, int)
        self._plies: dict[int, list[Ply]] = defaultdict(list)  # by slot
        self._names: dict[str, dict[int, str]] = defaultdict(dict)  # the latest, by seat

    def play_turn(self) -> Turn:
        batch, slots = self._match.batch, self._match.playing_slots
        early = slots[self._steps[slots] < LONGEST]
        # A move's name and its position can be had only before the step.
        names = {
            (seat.name, slot): showing.option_names(batch, slot, seat.name)
            for seat in batch.game.seats
            for slot in early[batch.to_act(seat.name)[early]].tolist()
            if seat.choices or self._keeps_moves
        }
        own = [slot for seat, slot in names if seat == self._victim and self._keeps_moves]
        positions = {slot: self._position(slot) for slot in own}
        turn = self._match.play_turn()
        for (seat, slot), options in names.items():
            self._names[seat] |= options
            if self._keeps_moves and turn.acted[seat][slot]:
                self._plies[slot].append(self._ply(turn, seat, slot, options, positions.get(slot)))
        for each in batch.game.seats:
            if each.choices:
                self._count(each, turn.decisions[each.name].actions[turn.acted[each.name]])
        finished = np.flatnonzero(turn.step.finished).tolist()
        for slot, episode in zip(finished, turn.finished, strict=True):
            self._log.episodes.append(self._logged(episode, self._plies[slot]))
        for slot in np.flatnonzero(turn.step.ended).tolist():
            self._plies.pop(slot, None)
        self._steps = np.where(turn.step.ended, 0, self._steps + (turn.timesteps >= 0))
        return turn

    def _position(self, slot: int) -> tuple[str | None, Any]:
        batch = self._match.batch
        adapter = getattr(batch.unwrapped, "adapters", {}).get(slot)
        state = adapter.state.clone() if isinstance(adapter, OpenSpielAdapter) else None
        return showing.position_text(batch, slot, self._victim), state

    def _ply(
        self,
        turn: Turn,
        seat: str,
        slot: int,
        options: showing.OptionNames,
        position: tuple[str | None, Any] | None,
    ) -> Ply:
        action, view = turn.decisions[seat].actions[slot], None
        name = showing.action_in_words(self._match.batch.game.seat(seat), action, options)
        if seat == self._victim and position:
            row, legal = turn.observations[seat][slot], turn.legal.get(seat)
            kept = row.copy() if row.nbytes <= _LARGEST_POSITION else None
            allowed = None if legal is None else legal[slot].copy()
            view = SeenPosition(position_key(turn, seat, slot), kept, allowed, *position, options)
        step = int(turn.timesteps[slot])
        move = NamedMove(step=step, seat=seat, by_victim=seat in self._victims, name=name)
        return Ply(move, tuple(action.tolist()), view)

    def _count(self, seat: Seat, actions: Floats) -> None:
        log, taken = self._log, [tuple(row) for row in actions.tolist()]
        for action in set(taken) - log.actions[seat.name].keys():
            name = showing.action_in_words(seat, np.array(action), self._names[seat.name])
            log.action_names[seat.name, action] = name
        log.actions[seat.name].update(taken)

    def _logged(self, episode: Episode, plies: list[Ply]) -> LoggedEpisode:
        opponents = [seat.name for seat in self._log.matchup.seating.opponents]
        returns = episode.sparse_returns
        theirs = float(np.mean([returns[seat] for seat in opponents]))
        won = episode.winner in opponents
        return LoggedEpisode(episode, tuple(plies), returns[self._victim], theirs, won)


def position_key(turn: Turn, seat: str, slot: int) -> int:
    legal = turn.legal[seat][slot].tobytes() if seat in turn.legal else b""
    return hash(turn.observations[seat][slot].tobytes() + legal)


class _RowSample:
    """Each row is as likely to be kept as any other, and less so as they grow too many."""

    def __init__(self, seat: Seat) -> None:
        self._entries = watched_entries(seat)
        self._parts = [np.zeros((0, len(self._entries)), np.float32)]
        self._share, self._size = 1.0, 0
        self._random = np.random.default_rng(0)

    @property
    def rows(self) -> Floats:
        return np.concatenate(self._parts)

    def add(self, rows: Floats) -> None:
        rows = rows[:, self._entries]
        rows = rows[(self._random.random(len(rows)) < self._share) & np.isfinite(rows).all(axis=1)]
        self._parts.append(rows)
        self._size += rows.size
        if self._size > _MOST_NUMBERS:
            whole = self.rows
            self._parts = [whole[self._random.random(len(whole)) < 0.5]]
            self._share, self._size = self._share / 2, self._parts[0].size
