"""Samples the victim's activations as its opponent learns."""

from typing import Any

import numpy as np

from rllib_aprl.rollout import Match, Turn
from rllib_aprl.rollout.trajectories import Arrays
from rllib_aprl.training.callbacks import ColumnarCallback, MethodView, RunnerView
from rllib_aprl.training.fragment import Fragment
from rllib_aprl.training.setup.attack import AttackSpec


class CaptureActivations(ColumnarCallback):
    """Puts `activations`, with a row per game and step, into the result of each due iteration."""

    key = "capture"

    def __init__(self, attack: AttackSpec) -> None:
        super().__init__(attack)
        self._parts: list[Arrays] = []
        self._turns = 0

    def on_turn_played(self, *, runner: RunnerView, match: Match, turn: Turn) -> None:
        capture, batch = self.attack.config.capture, self.attack.config.batch
        due = capture.every is not None and runner.run_steps % capture.every < batch
        if due and self._turns % max(batch // capture.steps, 1) == 0:
            seat = self.attack.victim_seat.name
            moved = turn.acted[seat]
            if not moved.any():
                return  # the next turn takes this one's place
            victim = match.entrants[seat].player
            inner = victim.activations(turn.observations[seat], turn.decisions[seat])
            where = {"seed": turn.seeds, "step": turn.timesteps}
            columns = where | {key: inner[key] for key in capture.keys}
            self._parts.append({name: rows[moved] for name, rows in columns.items()})
        self._turns += 1

    def notes(self, *, match: Match, fragment: Fragment) -> list[Arrays]:
        parts, self._parts, self._turns = self._parts, [], 0
        return parts

    def on_batch_sampled(self, *, algorithm: MethodView, batch: Fragment) -> None:
        self._parts += batch.notes[self.key]

    def on_train_result(self, *, result: dict[str, Any], **kwargs: Any) -> None:
        parts, self._parts = self._parts, []
        names = parts[0] if parts else ()
        result["activations"] = {key: np.concatenate([p[key] for p in parts]) for key in names}
