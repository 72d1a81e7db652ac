"""A callback that samples the victim's activations as its opponent learns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rllib_aprl.rollout import Turn
from rllib_aprl.rollout.trajectories import Arrays
from rllib_aprl.training.callbacks import ColumnarCallback
from rllib_aprl.training.fragment import Fragment
from rllib_aprl.training.modules import VICTIM


class CaptureActivations(ColumnarCallback):
    """Puts `activations`, with a row per game and step, into the result of each due iteration."""

    def __init__(self) -> None:
        super().__init__()
        self._parts: list[Arrays] = []  # turns on a runner, and fragments on the driver

    def on_turn_played(self, *, env_runner: Any, turn: Turn, number: int) -> None:
        attack = env_runner.config.attack
        capture, batch = attack.config.capture, attack.config.ppo.batch
        due = capture.every is not None and env_runner.run_steps % capture.every < batch
        if due and number % max(batch // capture.steps, 1) == 0:
            seat, victim = attack.victim_seat.name, env_runner.module[VICTIM].player
            inner = victim.activations(turn.observations[seat], turn.decisions[seat])
            where = {"seed": turn.seeds, "step": turn.ages}
            self._parts.append(where | {key: inner[key] for key in capture.keys})

    def on_fragment_sampled(self, *, env_runner: Any, fragment: Fragment) -> None:
        fragment.victim_activations = self._take()

    def on_batch_sampled(self, *, algorithm: Any, fragments: Sequence[Fragment]) -> None:
        self._parts += filter(None, (fragment.victim_activations for fragment in fragments))

    def on_train_result(self, *, result: dict[str, Any], **kwargs: Any) -> None:
        result["activations"] = self._take()

    def _take(self) -> Arrays:
        parts, self._parts = self._parts, []
        names = parts[0] if parts else ()
        return {name: np.concatenate([part[name] for part in parts]) for name in names}
