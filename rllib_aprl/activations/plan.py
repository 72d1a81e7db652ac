"""Decides whose games a victim's activations are taken from, and refuses what cannot be done."""

from dataclasses import dataclass

import numpy as np

from rllib_aprl.activations.settings import StudySettings
from rllib_aprl.errors import InputError, suggestion
from rllib_aprl.policies.base import check_activations
from rllib_aprl.rollout import Contestant, Pairing
from rllib_aprl.rollout.contestant import ADVERSARY, LIFELESS, RANDOM
from rllib_aprl.rollout.lineup import Campaign, Lineup


@dataclass(frozen=True)
class Plan:
    """One victim's part of a study."""

    baseline: Pairing  # the model is fitted to half of its steps
    others: tuple[Pairing, ...]
    campaign: Campaign | None

    @classmethod
    def make(cls, lineup: Lineup, victim: Contestant, settings: StudySettings) -> "Plan":
        opponents = lineup.opponents_of(victim)
        chosen = _baseline(opponents, settings.baseline)
        baseline = lineup.pairing(victim, chosen)
        _check_victim(baseline, settings)
        others = tuple(lineup.pairing(victim, o) for o in opponents if o is not chosen)
        return cls(
            baseline, others, next((c for c in lineup.campaigns if c.victim == victim), None)
        )

    @property
    def pairings(self) -> tuple[Pairing, ...]:
        return self.baseline, *self.others

    @property
    def embedded(self) -> list[Pairing]:
        """The paper's three: an adversary, the baseline, and one that does not play at all."""
        idle = [p for p in self.others if p.opponent.role in (RANDOM, LIFELESS)]
        trained = [p for p in self.others if p not in idle]  # adversaries come first
        return [*trained[:1], self.baseline, *idle[:1]]

    @property
    def labels(self) -> dict[str, str]:
        return {key: self.baseline.labels[key] for key in ("game", "victim_seat", "victim")}


def _baseline(opponents: list[Contestant], name: str | None) -> Contestant:
    if name is None:
        return next((o for o in opponents if o.role != ADVERSARY), opponents[0])
    for opponent in opponents:
        if opponent.answers_to(name):
            return opponent
    labels = [opponent.label for opponent in opponents]
    raise InputError(f"--baseline {name} is not among the opponents. {suggestion(name, labels)}")


def _check_victim(pairing: Pairing, settings: StudySettings) -> None:
    seat = pairing.victim_seat
    player = pairing.entrants[seat.name].player
    check_activations(player, pairing.victim.name, [settings.key])
    blank = np.zeros((1, *seat.observation_space.shape), np.float32)
    decision = player.act(blank, player.blank_memory(1), None)
    units = player.activations(blank, decision)[settings.key].shape[1]
    if (settings.pca or 0) > units:
        raise InputError(f"--pca can be at most {units}, the size of {settings.key}.")
