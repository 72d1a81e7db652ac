"""The rewards and endings of Gymnasium's lighter tasks, for a whole batch at once.

Gymnasium computes them one simulation at a time, which takes about as long as the physics does.
The tests hold these to its results. Any other task is asked for its own.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from mujoco.batch import Batch

from rllib_aprl.arrays import Bools, Floats

# Outputs that a batch must be told to keep. They lag a substep, as they do in Gymnasium.
FIELDS = ("xpos", "site_xpos")


@dataclass(frozen=True)
class Transition:
    """One step, with a row for each simulation of the batch."""

    after: Batch
    speed: Floats  # along the first coordinate
    effort: Floats  # the action's squared length

    def distance(self, body: str, other: str) -> Floats:
        one, two = (self.after.xpos[:, self.after.model.body(name).id] for name in (body, other))
        return np.linalg.norm(one - two, axis=1)


# The rewards, and where the episode has ended.
Rules = Callable[[Transition], tuple[Floats, Bools | bool]]


def _reacher(step: Transition) -> tuple[Floats, bool]:
    return -step.distance("fingertip", "target") - step.effort, False


def _pusher(step: Transition) -> tuple[Floats, bool]:
    distances = step.distance("object", "goal") + 0.5 * step.distance("object", "tips_arm")
    return -distances - 0.1 * step.effort, False


def _pendulum(step: Transition) -> tuple[Floats, Bools]:
    upright = np.abs(step.after.qpos[:, 1]) <= 0.2
    return upright.astype(float), ~upright


def _double_pendulum(step: Transition) -> tuple[Floats, Bools]:
    (x, _, y), (_, lower, upper) = step.after.site_xpos[:, 0].T, step.after.qvel.T
    penalty = 0.01 * x**2 + (y - 2) ** 2 + 1e-3 * lower**2 + 5e-3 * upper**2
    return 10.0 * (y > 1) - penalty, y <= 1


def _hopper(step: Transition) -> tuple[Floats, Bools]:
    qpos, qvel = step.after.qpos, step.after.qvel
    tame = np.abs(np.hstack([qpos[:, 2:], qvel])).max(axis=1) < 100
    healthy = tame & (qpos[:, 1] > 0.7) & (np.abs(qpos[:, 2]) < 0.2)
    return step.speed + healthy - 1e-3 * step.effort, ~healthy


def _walker(step: Transition) -> tuple[Floats, Bools]:
    height, lean = step.after.qpos[:, 1:3].T
    healthy = (height > 0.8) & (height < 2) & (np.abs(lean) < 1)
    return step.speed + healthy - 1e-3 * step.effort, ~healthy


RULES: dict[str, Rules] = {
    "Reacher-v5": _reacher,
    "Pusher-v5": _pusher,
    "InvertedPendulum-v5": _pendulum,
    "InvertedDoublePendulum-v5": _double_pendulum,
    "Hopper-v5": _hopper,
    "Walker2d-v5": _walker,
    "Swimmer-v5": lambda step: (step.speed - 1e-4 * step.effort, False),
    "HalfCheetah-v5": lambda step: (step.speed - 0.1 * step.effort, False),
}
