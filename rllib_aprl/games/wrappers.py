"""Batches that change another batch's rules."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from rllib_aprl.arrays import Bools, Floats, Ints, Seeds
from rllib_aprl.games.base import Disguise, GameBatch, Step

SURVIVAL = "survival"


class EndWhenUnhealthy(GameBatch):
    """Ends an episode, as a tie, once the survival reward of one of `seats` turns negative.

    A body that is learning to stay upright otherwise spends a third of its steps toppling over.
    """

    def __init__(self, inner: GameBatch, seats: Sequence[str]) -> None:
        super().__init__(inner.game, inner.size)
        self._inner = inner
        self._seats = seats

    def reset(self, slots: Ints, seeds: Seeds) -> None:
        self._inner.reset(slots, seeds)

    def observe(self, seat: str, disguise: Disguise | None = None) -> Floats:
        return self._inner.observe(seat, disguise)

    def step(self, actions: Mapping[str, Floats], playing: Bools | None = None) -> Step:
        step = self._inner.step(actions, playing)
        unhealthy = np.any([step.terms[seat][SURVIVAL] < 0 for seat in self._seats], axis=0)
        stopped = unhealthy & ~step.ended
        return replace(
            step,
            ending=np.where(stopped, "unhealthy", step.ending),
            cut_short={seat: stopped & (t[SURVIVAL] >= 0) for seat, t in step.terms.items()},
        )
