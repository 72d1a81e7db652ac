"""Batches that change another batch's rules."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from rllib_aprl.arrays import Bools, Floats, Ints, Seeds
from rllib_aprl.games.base import Disguise, GameBatch, Step

SURVIVAL = "survival"


class BatchWrapper(GameBatch):
    """Passes every call on to another batch."""

    def __init__(self, inner: GameBatch) -> None:
        super().__init__(inner.game, inner.size)
        self._inner = inner

    def reset(self, slots: Ints, seeds: Seeds) -> None:
        self._inner.reset(slots, seeds)

    def observe(self, seat: str) -> Floats:
        return self._inner.observe(seat)

    def observe_disguised(self, seat: str, disguise: Disguise) -> Floats:
        return self._inner.observe_disguised(seat, disguise)

    def step(self, actions: Mapping[str, Floats], playing: Bools | None = None) -> Step:
        return self._inner.step(actions, playing)

    def to_act(self, seat: str) -> Bools:
        return self._inner.to_act(seat)

    def legal(self, seat: str) -> Bools | None:
        return self._inner.legal(seat)

    def copy_from(self, other: GameBatch, slots: Ints | None = None) -> None:
        """`other` need not be wrapped. A wrapper with state of its own must copy that too."""
        self._inner.copy_from(other, slots)

    @property
    def unwrapped(self) -> GameBatch:
        return self._inner.unwrapped


class EndWhenUnhealthy(BatchWrapper):
    """Ends an episode, as a tie, once the survival reward of one of `seats` turns negative.

    A body that is learning to stay upright otherwise spends a third of its steps toppling over.
    When every seat is learning that, each bootstraps from any ending that is not its own doing.
    Otherwise the clock and the other's mistakes would cost as much as a fall, and drown it out.
    """

    def __init__(self, inner: GameBatch, seats: Sequence[str]) -> None:
        super().__init__(inner)
        self._seats = seats

    def step(self, actions: Mapping[str, Floats], playing: Bools | None = None) -> Step:
        step = super().step(actions, playing)
        unhealthy = np.any([step.terms[seat][SURVIVAL] < 0 for seat in self._seats], axis=0)
        stopped = unhealthy & ~step.ended
        everyone_learns = len(self._seats) == len(self.game.seats)
        truncated = {}
        for seat, terms in step.terms.items():
            blameless = step.ended & ((terms["outcome"] >= 0) | (step.ending == "time_up"))
            truncated[seat] = (stopped | (blameless & everyone_learns)) & (terms[SURVIVAL] >= 0)
        ending = np.where(stopped, "unhealthy", step.ending)
        return replace(step, ending=ending, truncated=truncated)
