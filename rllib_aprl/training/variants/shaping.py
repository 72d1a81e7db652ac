"""Turns the game's named terms into the rewards that are learned from."""

from collections.abc import Mapping

import numpy as np

from rllib_aprl.arrays import Bools, Floats, Ints
from rllib_aprl.config.variants import Shaping
from rllib_aprl.games import Seat
from rllib_aprl.training.algorithm import ColumnarAlgorithm
from rllib_aprl.training.fragment import DIFFERENCE, OWN, VICTIMS, Fragment
from rllib_aprl.training.setup.attack import Attack
from rllib_aprl.training.variants.annealing import AnnealingCallback


class ShapeRewards(AnnealingCallback):
    def __init__(self, attack: Attack) -> None:
        self._shaping = attack.config.shaping
        super().__init__(attack, self._shaping.dense_share, self._shaping)

    def on_batch_sampled(self, *, algorithm: ColumnarAlgorithm, batch: Fragment) -> None:
        attack, shaping, share = self.attack, self._shaping, self.value_at(algorithm.steps)
        own = batch.rewards[OWN]
        own += shaped(
            shaping, share, attack.adversary_seat, batch.terms, batch.ended, batch.results
        )
        for target in shaping.targets:
            seen = batch.observations[:-1, :, target.entry]
            own -= share * target.weight * abs(seen - target.value)
        if batch.victim_terms:
            victims = shaped(
                shaping, share, attack.victim_seat, batch.victim_terms, batch.ended, -batch.results
            )
            batch.rewards |= {VICTIMS: victims, DIFFERENCE: own - victims}
        algorithm.figures.setdefault("shaping", {})["dense_share"] = share
        self.advance(batch)


def shaped(
    shaping: Shaping,
    share: float,
    seat: Seat,
    terms: Mapping[str, Floats],
    ended: Bools,
    results: Ints,
) -> Floats:
    """`share` x the weighted dense terms + (1 - `share`) x the weighted sparse ones."""

    def weighted(names: tuple[str, ...], default: float) -> Floats:
        parts = (shaping.weights.get(name, default) * terms[name] for name in names)
        return sum(parts, start=np.zeros(ended.shape))

    sparse = weighted(seat.sparse_terms, shaping.sparse_weight)
    by_result = np.array([shaping.loss, shaping.tie, shaping.win])[results + 1]
    unpaid = np.all([terms[name] == 0 for name in seat.sparse_terms], axis=0)
    sparse += ended * (by_result + shaping.unpaid * unpaid)
    return share * weighted(seat.dense_terms, shaping.dense_weight) + (1 - share) * sparse
