"""Keeps the score against each member of a pool, and tends to the members."""

import copy
from dataclasses import replace

import numpy as np

from rllib_aprl.policies.composite import Pool, networks_in
from rllib_aprl.rollout import Entrant
from rllib_aprl.training.callbacks import ColumnarCallback, MethodView, RunnerView, State
from rllib_aprl.training.fragment import VICTIM_OBSERVATION, Fragment
from rllib_aprl.training.setup.attack import AttackSpec
from rllib_aprl.training.variants.outcomes import mean

# A member's share of wins is over roughly this many of its latest episodes.
_REMEMBERED_EPISODES = 200
# Added to that share, so that the learner cannot forget how to beat a member unnoticed.
_LEAST_SHARE = 0.1


class TendPool(ColumnarCallback):
    key = "pool"

    def __init__(self, attack: AttackSpec) -> None:
        super().__init__(attack)
        self._settings = attack.config.pool
        self._win_shares = np.full(1 + len(self._settings.others), 0.5)

    def vary_victim(self, *, runner: RunnerView, victim: Entrant) -> Entrant:
        pool = copy.copy(victim.player)
        assert isinstance(pool, Pool)
        pool.weights = self._weights().tolist()
        return replace(victim, player=pool)

    def on_batch_sampled(self, *, algorithm: MethodView, batch: Fragment) -> None:
        team, frozen = self.attack.team, self.attack.victim_seat.name
        figures = self.figures["pool"] = {}
        for number, weight in enumerate(self._weights()):
            winners = [e.winner for e in batch.episodes if e.members[frozen] == number]
            figures |= {
                f"member_{number}_weight": weight,
                f"member_{number}_episodes": len(winners),
                f"win_rate_against_{number}": mean([winner in team for winner in winners]),
            }
            if winners:
                kept = (1 - 1 / _REMEMBERED_EPISODES) ** len(winners)
                recent = mean([winner not in (*team, None) for winner in winners])
                self._win_shares[number] = kept * self._win_shares[number] + (1 - kept) * recent

    def get_state(self) -> State:
        return {"win_shares": self._win_shares.tolist()}

    def set_state(self, state: State) -> None:
        self._win_shares = np.array(state["win_shares"])

    def _weights(self) -> np.ndarray:
        weights = np.array(self._settings.weights or np.ones_like(self._win_shares))
        if self._settings.draw == "hardest":
            weights = weights * (self._win_shares + _LEAST_SHARE)
        return np.asarray(weights / weights.sum())


class RefitStatistics(ColumnarCallback):
    """Gives the pool's others the statistics of what their seat has seen in this run."""

    key = "pool_statistics"

    def on_batch_learned(self, *, algorithm: MethodView) -> None:
        for member in algorithm.module(self.attack.frozen_id).entrant.player.members[1:]:
            for network in networks_in(member)[:1]:
                algorithm.normaliser.write_to(network.observation_filter, VICTIM_OBSERVATION)
