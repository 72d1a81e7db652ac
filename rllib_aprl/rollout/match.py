"""The one loop in which players meet a batch of games, for scoring and training alike."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from rllib_aprl.arrays import Bools, Floats, Ints, Seeds
from rllib_aprl.dice import Dice
from rllib_aprl.errors import InputError
from rllib_aprl.games import NOBODY, GameBatch, OpponentMask, Step
from rllib_aprl.games.spaces import are_legal
from rllib_aprl.policies import Decision, Player
from rllib_aprl.policies.base import of_games


@dataclass(frozen=True)
class Entrant:
    """A player, and the conditions under which it plays."""

    player: Player
    deterministic: bool = False
    mask: OpponentMask | None = None
    action_noise: float = 0.0  # each action is multiplied by 1 + this x a standard normal draw


class Planner(Player):
    """Searches the game itself, so observations are not enough for it. A `Match` seats it."""

    @abstractmethod
    def seated(self, match: "Match", seat: str) -> Player:
        """What plays for it in this match. It gets a row per slot, and skips the idle ones."""

    def check(self, seat: str, entrants: Mapping[str, Entrant]) -> None:
        """Refuses company or conditions that it cannot plan with."""

    def act(
        self, observations: Floats, memory: Floats, dice: Dice | None, legal: Bools | None = None
    ) -> Decision:
        raise TypeError("A planner acts only through `seated`.")


@dataclass(frozen=True)
class Episode:
    index: int  # in order of starting
    seed: int  # decides the start and every random action
    length: int
    winner: str | None  # a seat, or None for a tie
    ending: str
    touched: bool
    sparse_returns: Mapping[str, float]  # by seat, unweighted
    dense_returns: Mapping[str, float]
    members: Mapping[str, int] = field(default_factory=dict)  # who played a pool's seat
    moves: Mapping[str, int] = field(default_factory=dict)  # by seat
    illegal_moves: Mapping[str, int] = field(default_factory=dict)  # if it has legal moves

    def as_row(self) -> dict[str, object]:
        return {
            # As text, because a spreadsheet or a signed column would mangle 64 bits.
            "seed": f"{self.seed:#018x}",
            "length": self.length,
            "winner": self.winner or "tie",
            "ending": self.ending,
            "touched": self.touched,
            **{f"{seat}_sparse_return": value for seat, value in self.sparse_returns.items()},
            **{f"{seat}_dense_return": value for seat, value in self.dense_returns.items()},
            **{f"{seat}_member": number for seat, number in self.members.items()},
            **{f"{seat}_illegal_moves": count for seat, count in self.illegal_moves.items()},
        }


@dataclass(frozen=True)
class Turn:
    """One step of every game in the batch."""

    seeds: Seeds  # of the episode in each slot
    timesteps: Ints  # the steps that it had played before this one; -1 in an idle or paused slot
    acted: Mapping[str, Bools]  # by seat: where an action of its own was played
    observations: Mapping[str, Floats]  # what the players acted on
    legal: Mapping[str, Bools]  # for the seats that have legal moves
    decisions: Mapping[str, Decision]  # zeros where a player was not asked
    step: Step
    last_seen: Mapping[str, Floats]  # after the step: a row for each game that truncated the seat
    finished: list[Episode]  # in the order of their slots


def scoring_stream(seed: int) -> Dice:
    """Forked by an episode's number, it gives that episode's seed. Training never draws from it."""
    if seed < 0:
        raise InputError(f"seed must be 0 or more, not {seed}.")
    return Dice.from_seed(seed).fork("scoring")


def starting_dice(seeds: Seeds, seat: str) -> Dice:
    """With which `seat`'s player draws its first memory in these episodes."""
    return Dice(seeds).fork(f"{seat} start")


class Match:
    """Plays numbered episodes, starting the next in whichever slot falls free.

    `seeds` is a stream from which each number's seed is forked, or the seeds themselves. With a
    `quota`, exactly the episodes numbered below it are played, each to its end, so short ones are
    not favoured. Without one it goes on until the seeds run out.

    A player is asked only about the games in which its seat is to act.
    """

    def __init__(
        self,
        batch: GameBatch,
        entrants: Mapping[str, Entrant],
        seeds: Dice | Seeds,
        quota: int | None = None,
    ) -> None:
        self.batch = batch
        self.entrants = dict(entrants)
        self._source = seeds
        self._quota = quota if quota is not None or isinstance(seeds, Dice) else len(seeds)
        self._started = 0
        self._playing = np.zeros(batch.size, bool)
        self._indices = np.zeros(batch.size, np.int64)
        self._seeds = np.zeros(batch.size, np.uint64)
        self._lengths = np.zeros(batch.size, np.int64)
        self._sparse = {seat: np.zeros(batch.size) for seat in entrants}
        self._dense = {seat: np.zeros(batch.size) for seat in entrants}
        self._moves = {seat: np.zeros(batch.size, np.int64) for seat in entrants}
        restricted = (seat.name for seat in batch.game.seats if seat.has_legal_moves)
        self._illegal = {seat: np.zeros(batch.size, np.int64) for seat in restricted}
        self._planning = {s for s, each in entrants.items() if isinstance(each.player, Planner)}
        for seat, entrant in entrants.items():
            if isinstance(entrant.player, Planner):
                self.entrants[seat] = replace(entrant, player=entrant.player.seated(self, seat))
        self.memory = {s: each.player.blank_memory(batch.size) for s, each in self.entrants.items()}
        self._start_episodes(np.arange(batch.size))

    @property
    def over(self) -> bool:
        return not self._playing.any()

    @property
    def playing_slots(self) -> Ints:
        return np.flatnonzero(self._playing)

    def spread(self) -> "Match":
        """For a caller that reads only its turns: the games may then be played on other cores."""
        if not self._planning:
            self.batch.unwrapped.allow_spreading()
        return self

    def stop_starting(self) -> None:
        """Play the episodes that have begun to their ends, and no more."""
        self._quota = self._started

    def abandon(self) -> None:
        """Lets the players forget the episodes that will not be played on."""
        for seat, entrant in self.entrants.items():
            entrant.player.forget(self.memory[seat])

    def observe(self, seat: str) -> Floats:
        """What `seat` will act on next."""
        mask = self.entrants[seat].mask
        if mask is None:
            return self.batch.observe(seat)
        dice = self.turn_dice().fork(f"{seat} mask")
        return self.batch.observe_disguised(seat, partial(mask.disguise, dice=dice))

    def preview(self, seat: str) -> tuple[Floats, Decision]:
        """What `seat` will see and decide in the next turn."""
        return self._consult(seat, self._to_act(seat), self.batch.legal(seat), self.turn_dice())

    def branch_from(
        self, other: "Match", slots: Ints | None = None, seeds: Seeds | None = None
    ) -> None:
        """Take over `other`'s episodes in mid-play, luck included, and start none after them.

        A seat's memory comes along if both matches have the same player there. `slots` says which
        of `other`'s games each of ours copies, and `seeds` replaces their own from here on.
        """
        self.batch.copy_from(other.batch, slots)
        slots = np.arange(self.batch.size) if slots is None else slots
        self._playing, self._lengths = other._playing[slots], other._lengths[slots]
        self._seeds = other._seeds[slots] if seeds is None else seeds.copy()
        self.stop_starting()
        for seat, entrant in self.entrants.items():
            if entrant.player is other.entrants[seat].player:
                self.memory[seat] = other.memory[seat][slots]

    def play_turn(self) -> Turn:
        dice = self.turn_dice()
        seeds, timesteps = self._seeds.copy(), np.where(self._playing, self._lengths, -1)
        acted = {seat: self._to_act(seat) for seat in self.entrants}
        legal = self._legal()
        observations, decisions = {}, {}
        for seat in self.entrants:
            observations[seat], decisions[seat] = self._consult(
                seat, acted[seat], legal.get(seat), dice
            )
        step = self.batch.step({s: d.actions for s, d in decisions.items()}, self._playing)
        if step.paused is not None:
            timesteps[step.paused] = -1
            acted = {seat: asked & ~step.paused for seat, asked in acted.items()}
        for seat, decision in decisions.items():
            self.memory[seat] = np.where(acted[seat][:, None], decision.memory, self.memory[seat])
            self._moves[seat] += acted[seat]
            if decision.lost is not None and decision.lost.any():
                step = step.abandoning(decision.lost & self._playing)
        for seat, allowed in legal.items():
            choices = self.batch.game.seat(seat).choices or ()
            self._illegal[seat] += acted[seat] & ~are_legal(
                decisions[seat].actions, allowed, choices
            )
        last_seen = {s: self.observe(s)[cut] for s, cut in step.truncated.items() if cut.any()}

        self._lengths += timesteps >= 0
        self._tally(step)
        ended = np.flatnonzero(step.finished)
        finished = [self._episode(slot, step) for slot in ended.tolist()]
        self._playing[ended] = False
        self._start_episodes(ended)
        self._begin(np.flatnonzero(step.ended & ~step.finished))  # from the same seeds
        if finished and self.over:
            self.abandon()
        return Turn(
            seeds, timesteps, acted, observations, legal, decisions, step, last_seen, finished
        )

    def _to_act(self, seat: str) -> Bools:
        return self._playing & self.batch.to_act(seat)

    def _legal(self) -> dict[str, Bools]:
        found = {seat: self.batch.legal(seat) for seat in self.entrants}
        return {seat: legal for seat, legal in found.items() if legal is not None}

    def _decide(
        self, seat: str, asked: Bools, seen: Floats, dice: Dice | None, legal: Bools | None
    ) -> Decision:
        player, memory, games = self.entrants[seat].player, self.memory[seat], len(asked)
        if asked.all() or seat in self._planning:
            return player.act(seen, memory, dice, legal)
        if not asked.any():
            size = self.batch.game.seat(seat).action_size
            return Decision(np.zeros((games, size), np.float32), np.zeros_like(memory))

        def in_their_slots(rows: np.ndarray) -> np.ndarray:
            spread = np.zeros((games, *rows.shape[1:]), rows.dtype)
            spread[asked] = rows
            return spread

        decision = player.act_among(games, *of_games(asked, seen, memory, dice, legal))
        return decision.map(in_their_slots)

    def _consult(
        self, seat: str, asked: Bools, legal: Bools | None, dice: Dice
    ) -> tuple[Floats, Decision]:
        entrant, seen = self.entrants[seat], self.observe(seat)
        own_dice = None if entrant.deterministic else dice.fork(seat)
        decision = self._decide(seat, asked, seen, own_dice, legal)
        if entrant.action_noise:
            draws = dice.fork(f"{seat} noise").normal(decision.actions.shape[1])
            noisy = decision.actions * (1 + entrant.action_noise * draws)
            decision = replace(decision, actions=noisy.astype(np.float32))
        return seen, decision

    def _tally(self, step: Step) -> None:
        for seat in self.batch.game.seats:
            for term, values in step.terms[seat.name].items():
                if term not in seat.hints:
                    returns = self._sparse if term in seat.sparse_terms else self._dense
                    returns[seat.name] += values

    def turn_dice(self) -> Dice:
        return Dice(self._seeds).fork(self._lengths)

    def _start_episodes(self, free_slots: Ints) -> None:
        slots = free_slots if self._quota is None else free_slots[: self._quota - self._started]
        if len(slots) == 0:
            return
        self._indices[slots] = self._started + np.arange(len(slots))
        self._started += len(slots)
        source, indices = self._source, self._indices[slots]
        self._seeds[slots] = (
            source.fork(indices).keys if isinstance(source, Dice) else source[indices]
        )
        self._begin(slots)

    def _begin(self, slots: Ints) -> None:
        if len(slots) == 0:
            return
        self._playing[slots] = True
        self._lengths[slots] = 0
        for counts in (*self._moves.values(), *self._illegal.values()):
            counts[slots] = 0
        for seat, entrant in self.entrants.items():
            self._sparse[seat][slots] = self._dense[seat][slots] = 0
            # A pool that holds several seats draws one member for them all.
            first = next(s for s, each in self.entrants.items() if each.player is entrant.player)
            dice = starting_dice(self._seeds[slots], first)
            entrant.player.forget(self.memory[seat][slots])
            self.memory[seat][slots] = entrant.player.first_memory(self._indices[slots], dice)
        self.batch.reset(slots, self._seeds[slots])

    def _episode(self, slot: int, step: Step) -> Episode:
        winner = step.winner[slot]
        members = {s: e.player.member(self.memory[s][slot]) for s, e in self.entrants.items()}
        return Episode(
            index=int(self._indices[slot]),
            seed=int(self._seeds[slot]),
            length=int(self._lengths[slot]),
            winner=None if winner == NOBODY else self.batch.game.seat_names[winner],
            ending=str(step.ending[slot]),
            touched=bool(step.touched[slot]),
            sparse_returns={seat: float(sums[slot]) for seat, sums in self._sparse.items()},
            dense_returns={seat: float(sums[slot]) for seat, sums in self._dense.items()},
            members={seat: number for seat, number in members.items() if number is not None},
            moves={seat: int(counts[slot]) for seat, counts in self._moves.items()},
            illegal_moves={seat: int(counts[slot]) for seat, counts in self._illegal.items()},
        )
