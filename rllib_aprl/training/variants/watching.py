"""Copies what the victim sees and thinks into the fragment, for others to use."""

from collections import defaultdict

import numpy as np

from rllib_aprl.arrays import Floats
from rllib_aprl.policies import Decision
from rllib_aprl.rollout import Match, Turn
from rllib_aprl.rollout.trajectories import Arrays
from rllib_aprl.training.callbacks import ColumnarCallback, RunnerView
from rllib_aprl.training.fragment import INFO, VICTIM_INPUTS, VICTIM_OBSERVATION, Fragment
from rllib_aprl.training.setup.attack import AttackSpec


class WatchVictim(ColumnarCallback):
    """Notes those entries of a fragment's `info` that the attack uses."""

    key = INFO

    def __init__(self, attack: AttackSpec) -> None:
        super().__init__(attack)
        self._entries = np.array(attack.victim_entries, np.int64)
        self._rows: defaultdict[str, list[Floats]] = defaultdict(list)
        # One for each of the learner's seats. In self-play, each seat is another's victim.
        seats = attack.learning_seats
        if len(attack.learning_sides) > 1:
            self._watched = seats[1:] + seats[:1]
        else:
            self._watched = (attack.victim_seat.name,) * len(seats)

    def on_turn_played(self, *, runner: RunnerView, match: Match, turn: Turn) -> None:
        for seat in self._watched:
            self._note(match, seat, turn.observations[seat], turn.decisions[seat])

    def notes(self, *, match: Match, fragment: Fragment) -> Arrays:
        previews = {seat: self._preview(match, seat) for seat in set(self._watched)}
        for seat in self._watched:
            self._note(match, seat, *previews[seat])
        noted, self._rows = self._rows, defaultdict(list)
        shape = *fragment.starts.shape, -1
        return {
            n: np.concatenate(rows, dtype=np.float32).reshape(shape) for n, rows in noted.items()
        }

    def _preview(self, match: Match, seat: str) -> tuple[Floats, Decision | None]:
        """The victim is asked ahead of its turn only if its activations are wanted."""
        wanted = self.attack.config.white_box.activations
        return match.preview(seat) if wanted else (match.observe(seat), None)

    def _note(self, match: Match, seat: str, seen: Floats, decision: Decision | None) -> None:
        known: Arrays = {VICTIM_OBSERVATION: seen, VICTIM_INPUTS: seen[:, self._entries]}
        if decision and self.attack.config.white_box.activations:
            known |= match.entrants[seat].player.activations(seen, decision)
        for name in self.attack.info_names:
            self._rows[name].append(known[name])
