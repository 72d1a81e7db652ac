"""Pays the learner for moving the victim's activations from where a baseline would leave them."""

from collections import deque

import numpy as np

from rllib_aprl.arrays import Floats
from rllib_aprl.dice import Dice
from rllib_aprl.rollout import Entrant, Match, Turn
from rllib_aprl.rollout.trajectories import Arrays
from rllib_aprl.training.callbacks import ColumnarCallback, MethodView, RunnerView
from rllib_aprl.training.fragment import OWN, Fragment
from rllib_aprl.training.modules import BASELINE
from rllib_aprl.training.setup.attack import AttackSpec


class LookBack(ColumnarCallback):
    """Before each step, the oldest shadow branches off anew, with the baseline for the learner.

    A shadow has the real game's luck, so only what the learner does differently is paid for.
    """

    key = "lookback"

    def __init__(self, attack: AttackSpec) -> None:
        super().__init__(attack)
        self._seat = attack.adversary_seat.name
        self._match: Match | None = None
        self._shadows: deque[Match] = deque()
        self._rewards: list[Floats] = []

    def on_fragment_due(self, *, runner: RunnerView, match: Match) -> None:
        self._baseline = runner.module[BASELINE].entrant.player
        entrants = match.entrants | {self._seat: Entrant(self._baseline)}
        if match is not self._match:
            self._match = match
            # What the baseline would remember, had it seen the real episode.
            self._memory = self._baseline.blank_memory(match.batch.size)
            self._shadows = deque(
                Match(runner.new_games(), entrants, Dice.from_seed(0), quota=0)
                for _ in range(self.attack.config.white_box.lookback)
            )
            self._branch(match)
        for shadow in self._shadows:
            shadow.entrants = entrants

    def on_turn_played(self, *, runner: RunnerView, match: Match, turn: Turn) -> None:
        real, distance = self._activations(match), np.zeros(match.batch.size)
        for shadow in self._shadows:
            if shadow.over:
                continue
            other = shadow.play_turn()
            goes_on = (other.timesteps >= 0) & ~other.step.ended & ~turn.step.ended
            counts = goes_on & (other.seeds == turn.seeds)
            for ours, theirs in zip(real, self._activations(shadow), strict=True):
                distance += np.where(counts, np.linalg.norm(ours - theirs, axis=1), 0.0)
        self._rewards.append(self.attack.config.white_box.lookback_weight * distance)
        if self._baseline.memory_size:
            memory = self._baseline.act(turn.observations[self._seat], self._memory, None).memory
            self._memory = memory * ~turn.step.ended[:, None]
        self._branch(match)

    def notes(self, *, match: Match, fragment: Fragment) -> Floats:
        rewards, self._rewards = self._rewards, []
        return np.stack(rewards)

    def rewards(self, *, algorithm: MethodView, batch: Fragment) -> Arrays:
        return {OWN: batch.notes[self.key]}

    def _branch(self, match: Match) -> None:
        self._shadows.rotate()
        self._shadows[0].branch_from(match)
        self._shadows[0].memory[self._seat] = self._memory.copy()

    def _activations(self, match: Match) -> list[Floats]:
        """The victim's, as it decides on its next action."""
        seat = self.attack.victim_seat.name
        found = match.entrants[seat].player.activations(*match.preview(seat))
        return [found[key] for key in self.attack.config.white_box.activations]
