"""Turns the game's named terms into the rewards that are learned from."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from rllib_aprl.arrays import Bools, Floats, Ints
from rllib_aprl.config.variants import Shaping
from rllib_aprl.games import Seat
from rllib_aprl.rollout import Match, Turn
from rllib_aprl.rollout.trajectories import Arrays
from rllib_aprl.training.callbacks import MethodView, RunnerView
from rllib_aprl.training.fragment import OWN, VICTIMS, Fragment
from rllib_aprl.training.setup.attack import AttackSpec
from rllib_aprl.training.variants.annealing import AnnealingCallback


class ShapeRewards(AnnealingCallback):
    """For the value-difference attack, it notes the victim's terms, and shapes them alike."""

    key = "shaping"

    def __init__(self, attack: AttackSpec) -> None:
        self._shaping = attack.config.shaping
        super().__init__(attack, self._shaping.dense_share, self._shaping)
        self._victim_terms: defaultdict[str, list[Floats]] = defaultdict(list)

    def on_turn_played(self, *, runner: RunnerView, match: Match, turn: Turn) -> None:
        if self.attack.config.value_difference.enabled:
            for term, values in turn.step.terms[self.attack.victim_seat.name].items():
                self._victim_terms[term].append(values)

    def notes(self, *, match: Match, fragment: Fragment) -> Arrays:
        noted, self._victim_terms = self._victim_terms, defaultdict(list)
        return {term: np.tile(rows, len(self.attack.team)) for term, rows in noted.items()}

    def rewards(self, *, algorithm: MethodView, batch: Fragment) -> Arrays:
        attack, shaping, share = self.attack, self._shaping, self.value_at(algorithm.steps)
        own = shaped(shaping, share, attack.adversary_seat, batch.terms, batch.ended, batch.results)
        for target in shaping.targets:
            seen = batch.observations[:-1, :, target.entry]
            own -= share * target.weight * abs(seen - target.value) * batch.acted
        if not (terms := batch.notes[self.key]):
            return {OWN: own}
        victims = shaped(shaping, share, attack.victim_seat, terms, batch.ended, -batch.results)
        return {OWN: own, VICTIMS: victims}

    def on_batch_sampled(self, *, algorithm: MethodView, batch: Fragment) -> None:
        self.figures = {"shaping": {"dense_share": self.value_at(algorithm.steps)}}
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
    dense = weighted(seat.dense_terms, shaping.dense_weight) + weighted(seat.hints, 0.0)
    return share * dense + (1 - share) * sparse
