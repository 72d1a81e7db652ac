"""Copies what the victim sees, earns and thinks into the fragment, for others to use."""

from collections import defaultdict

import numpy as np

from rllib_aprl.arrays import Floats
from rllib_aprl.policies import Decision
from rllib_aprl.rollout import Match, Turn
from rllib_aprl.rollout.trajectories import Arrays
from rllib_aprl.training.callbacks import ColumnarCallback
from rllib_aprl.training.fragment import VICTIM_INPUTS, VICTIM_OBSERVATION, Fragment
from rllib_aprl.training.runner import ColumnarRunner
from rllib_aprl.training.setup.attack import Attack


class WatchVictim(ColumnarCallback):
    """Fills `info` with those of its entries that the attack uses."""

    def __init__(self, attack: Attack) -> None:
        super().__init__(attack)
        self._entries = np.array(attack.victim_entries, np.int64)
        self._rows: defaultdict[str, list[Floats]] = defaultdict(list)

    def on_turn_played(self, *, runner: ColumnarRunner, match: Match, turn: Turn) -> None:
        for seat in self._watched(runner):
            self._note(match, seat, turn.observations[seat], turn.decisions[seat])

    def on_fragment_sampled(
        self, *, runner: ColumnarRunner, match: Match, fragment: Fragment
    ) -> None:
        for seat in self._watched(runner):
            self._note(match, seat, *match.preview(seat))
        for name, rows in self._rows.items():
            fragment.info[name] = np.concatenate(rows).reshape(*fragment.starts.shape, -1)
        self._rows.clear()

    def _watched(self, runner: ColumnarRunner) -> list[str]:
        """In self-play, each seat is the other's victim."""
        seats = runner.learning_seats
        return seats[1:] + seats[:1] if len(seats) > 1 else [self.attack.victim_seat.name]

    def _note(self, match: Match, seat: str, seen: Floats, decision: Decision) -> None:
        known: Arrays = {VICTIM_OBSERVATION: seen, VICTIM_INPUTS: seen[:, self._entries]}
        if self.attack.config.white_box.activations:
            known |= match.entrants[seat].player.activations(seen, decision)
        for name in self.attack.info_names:
            self._rows[name].append(known[name])


class RecordVictimTerms(ColumnarCallback):
    def __init__(self, attack: Attack) -> None:
        super().__init__(attack)
        self._rows: defaultdict[str, list[Floats]] = defaultdict(list)

    def on_turn_played(self, *, runner: ColumnarRunner, match: Match, turn: Turn) -> None:
        for term, values in turn.step.terms[self.attack.victim_seat.name].items():
            self._rows[term].append(values)

    def on_fragment_sampled(
        self, *, runner: ColumnarRunner, match: Match, fragment: Fragment
    ) -> None:
        fragment.victim_terms = {term: np.stack(rows) for term, rows in self._rows.items()}
        self._rows.clear()
