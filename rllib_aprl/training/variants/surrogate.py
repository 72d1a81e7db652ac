"""Ranks the search's episodes by what the adversary's early poses predict.

How an episode ends is nearly all the victim's luck. But a routine acts only through the poses that
it puts the body in, and what those are worth can be fitted to thousands of episodes at once.
"""

import numpy as np

from rllib_aprl.arrays import Floats
from rllib_aprl.rollout import Match, Turn
from rllib_aprl.training.callbacks import ColumnarCallback, RunnerView, State
from rllib_aprl.training.fragment import Fragment
from rllib_aprl.training.setup.attack import AttackSpec

POSES = "poses"  # among a fragment's notes: a row for each of its episodes
_MOMENTS = np.array([20, 35, 55])  # steps into an episode: a body falls, and comes to rest
_FEWEST_EPISODES, _REMEMBERED = 400, 2500
_RIDGE = 400.0  # as if so many more episodes had shown no effect
_LEAST_DEVIATION = 0.1  # radians or metres; a joint at its limit hardly varies


class NotePoses(ColumnarCallback):
    """The adversary's `qpos` at each of a few moments. An episode that ends sooner has its last."""

    key = POSES

    def __init__(self, attack: AttackSpec) -> None:
        super().__init__(attack)
        self._entries = np.array(attack.adversary_seat.entries(["qpos"]))
        self._poses: Floats = np.zeros(0, np.float32)  # (games, moments, entries)
        self._finished: list[Floats] = []

    def on_turn_played(self, *, runner: RunnerView, match: Match, turn: Turn) -> None:
        seen = turn.observations[self.attack.adversary_seat.name][:, None, self._entries]
        to_come = turn.timesteps[:, None, None] <= _MOMENTS[:, None]
        self._poses = np.where(to_come, seen, self._poses if self._poses.size else seen)
        self._finished.extend(poses.ravel() for poses in self._poses[turn.step.finished])

    def notes(self, *, match: Match, fragment: Fragment) -> list[Floats]:
        finished, self._finished = self._finished, []
        return finished


class Surrogate:
    """A ridge regression that forgets.

    Merits are relative to their batch, but poses are not. So a direction in which the search has
    already gone stops paying, and it tries others. Otherwise it settles on the first opening.
    """

    def __init__(self) -> None:
        self._sums: State = {}

    def predict(self, features: Floats) -> Floats | None:
        """None until it has seen enough episodes."""
        if (count := self._sums.get("count", 0)) < _FEWEST_EPISODES:
            return None
        total = self._sums["total"]
        scatter = self._sums["squares"] - np.outer(total, total) / count
        deviations = np.sqrt(scatter.diagonal().clip(0) / count) + _LEAST_DEVIATION
        slopes = np.linalg.solve(scatter + np.diag(_RIDGE * deviations**2), self._sums["gains"])
        predicted: Floats = features @ slopes
        return predicted

    def add(self, features: Floats, merits: Floats) -> None:
        """A batch's episodes, with a row of features each."""
        features, kept = features.astype(float), np.exp(-len(merits) / _REMEMBERED)
        new = {
            "count": len(merits),
            "total": features.sum(axis=0),
            "squares": features.T @ features,
            "gains": (merits - merits.mean()) @ features,
        }
        self._sums = {name: kept * self._sums.get(name, 0) + new[name] for name in new}

    def get_state(self) -> State:
        return {name: values.tolist() for name, values in self._sums.items()}

    def set_state(self, state: State) -> None:
        self._sums = {name: np.array(values) for name, values in state.items()}
