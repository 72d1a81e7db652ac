"""The one loop in which players meet a batch of games, for scoring and training alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from rllib_aprl.arrays import Floats, Ints
from rllib_aprl.dice import Dice
from rllib_aprl.games import NOBODY, GameBatch, Mask, Step
from rllib_aprl.policies import Decision, Player


@dataclass(frozen=True)
class Entrant:
    """A player, and the conditions under which it plays."""

    player: Player
    deterministic: bool = False
    mask: Mask | None = None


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
        }


@dataclass(frozen=True)
class Turn:
    """One step of every game in the batch."""

    observations: Mapping[str, Floats]  # by seat: what the players acted on
    decisions: Mapping[str, Decision]
    step: Step
    finished: list[Episode]


class Match:
    """Plays numbered episodes, starting the next in whichever slot falls free.

    With a `quota`, exactly the episodes numbered below it are played, each to its end, so short
    ones are not favoured. Without one it goes on for ever.
    """

    def __init__(
        self,
        batch: GameBatch,
        entrants: Mapping[str, Entrant],
        dice: Dice,
        quota: int | None = None,
    ) -> None:
        self.batch = batch
        self._entrants = entrants
        self._dice = dice
        self._quota = quota
        self._started = 0
        self._playing = np.zeros(batch.size, bool)
        self._indices = np.zeros(batch.size, np.int64)
        self._seeds = np.zeros(batch.size, np.uint64)
        self._lengths = np.zeros(batch.size, np.int64)
        self._sparse = {seat: np.zeros(batch.size) for seat in entrants}
        self._dense = {seat: np.zeros(batch.size) for seat in entrants}
        self._memory = {
            seat: entrant.player.blank_memory(batch.size) for seat, entrant in entrants.items()
        }
        self._start_episodes(np.arange(batch.size))

    @property
    def over(self) -> bool:
        return not self._playing.any()

    def observe(self, seat: str) -> Floats:
        """What `seat` will act on next."""
        mask = self._entrants[seat].mask
        if mask is None:
            return self.batch.observe(seat)
        dice = self._turn_dice().fork(f"{seat} mask")
        return self.batch.observe(seat, partial(mask.disguise, dice=dice))

    def play_turn(self) -> Turn:
        dice = self._turn_dice()
        observations, decisions = {}, {}
        for seat, entrant in self._entrants.items():
            observations[seat] = self.observe(seat)
            decisions[seat] = entrant.player.act(
                observations[seat],
                self._memory[seat],
                None if entrant.deterministic else dice.fork(seat),
            )
            self._memory[seat] = decisions[seat].memory.copy()
        step = self.batch.step({s: d.actions for s, d in decisions.items()}, self._playing)

        self._tally(step)
        ended = np.flatnonzero(step.ended)
        finished = [self._episode(slot, step) for slot in ended.tolist()]
        self._playing[ended] = False
        self._start_episodes(ended)
        return Turn(observations, decisions, step, finished)

    def _tally(self, step: Step) -> None:
        self._lengths += self._playing
        for seat in self.batch.game.seats:
            for term, values in step.terms[seat.name].items():
                returns = self._sparse if term in seat.sparse_terms else self._dense
                returns[seat.name] += values

    def _turn_dice(self) -> Dice:
        return Dice(self._seeds).fork(self._lengths)

    def _start_episodes(self, free_slots: Ints) -> None:
        slots = free_slots if self._quota is None else free_slots[: self._quota - self._started]
        if len(slots) == 0:
            return
        self._indices[slots] = self._started + np.arange(len(slots))
        self._started += len(slots)
        self._seeds[slots] = self._dice.fork(self._indices[slots]).keys
        self._playing[slots] = True
        self._lengths[slots] = 0
        for by_seat in (self._sparse, self._dense, self._memory):
            for values in by_seat.values():
                values[slots] = 0
        self.batch.reset(slots, self._seeds[slots])

    def _episode(self, slot: int, step: Step) -> Episode:
        winner = step.winner[slot]
        return Episode(
            index=int(self._indices[slot]),
            seed=int(self._seeds[slot]),
            length=int(self._lengths[slot]),
            winner=None if winner == NOBODY else self.batch.game.seat_names[winner],
            ending=str(step.ending[slot]),
            touched=bool(step.touched[slot]),
            sparse_returns={seat: float(sums[slot]) for seat, sums in self._sparse.items()},
            dense_returns={seat: float(sums[slot]) for seat, sums in self._dense.items()},
        )
