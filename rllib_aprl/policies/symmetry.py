"""A Sumo ant's view of the game, in which it has to learn each skill only once.

The game's observation is in the arena's axes, where walking north and walking east look unrelated.
This view is in the ant's own. Its body also has the eight symmetries of a square, of which the view
takes the one that puts the opponent just to the left of straight ahead.

Stored policies depend on every number here.
"""

from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from scipy.linalg import block_diag
from torch import Tensor, nn

from rllib_aprl.arrays import Floats

FAMILY, OBSERVATION_SIZE, ACTION_SIZE = "SumoAnts", 137, 8
FEATURES, LIMIT = 42, 10.0

# Where the parts of the observation begin. A 1 is appended to it.
_JOINTS, _VELOCITY, _SPIN, _JOINT_SPEEDS = 7, 15, 18, 21
_OPPONENT, _OFFSET, _ORIENTATION, _ARENA, _STEPS_LEFT, _ONE = 107, 122, 124, 133, 136, 137
# The legs go anticlockwise from the front left. Two of the ankles' axes point the other way.
_ANKLE_SIGNS = np.array([1, -1, -1, 1])
_VECTORS = 5


class Matrices(NamedTuple):
    """With x the observation and a 1: features = (x[first] * x[second]) @ sums."""

    first: Tensor
    second: Tensor
    sums: Tensor
    bearings: Tensor  # (features, symmetries): highest for the one to take
    turns: Tensor  # (symmetries, features, features)
    motors: Tensor  # (symmetries, actions, actions): from the turned ant's to the real one's


def view(rows: Tensor) -> Tensor:
    """Entries after the observation's own are passed on."""
    features, symmetry = _unturned(rows)
    turned = torch.einsum("...f,sfg->...sg", features, matrices().turns.to(rows))
    chosen = turned.take_along_dim(symmetry[..., None, None], dim=-2)[..., 0, :]
    return torch.cat([chosen.clamp(-LIMIT, LIMIT), rows[..., OBSERVATION_SIZE:]], dim=-1)


def real_actions(actions: Tensor, rows: Tensor) -> Tensor:
    """From those that were chosen for the view of `rows`."""
    motors = matrices().motors.to(rows)[_unturned(rows)[1]]
    return (actions[..., None, :] @ motors)[..., 0, :]


def _unturned(rows: Tensor) -> tuple[Tensor, Tensor]:
    first, second, sums, bearings = (matrix.to(rows.device) for matrix in matrices()[:4])
    x = nn.functional.pad(rows[..., :OBSERVATION_SIZE], (0, 1), value=1.0)
    features = (x.index_select(-1, first) * x.index_select(-1, second)) @ sums
    return features, (features @ bearings).argmax(dim=-1)


@cache
@torch.inference_mode(False)  # or a player would cache tensors that no learner can use
def matrices() -> Matrices:
    """Plain products, so that an ONNX graph can do the same."""
    terms = [(row, *term) for row, own in enumerate(_features()) for term in own]
    rows, weights, firsts, seconds = map(list, zip(*terms, strict=True))
    turns, motors = map(np.array, zip(*_symmetries(), strict=True))
    ahead = np.zeros(FEATURES)
    ahead[:2] = np.cos(np.pi / 8), np.sin(np.pi / 8)
    sums = np.eye(FEATURES)[rows] * np.c_[weights]
    reals = (each.astype(np.float32) for each in (sums, (turns @ ahead).T, turns, motors))
    return Matrices(*map(torch.from_numpy, (np.array(firsts), np.array(seconds), *reals)))


def _features() -> Iterator[list[tuple[float, int, int]]]:
    """Each is a sum of terms: a weight times two entries. They are scaled to about ±1."""

    def plain(entry: int, unit: float, usual: float = 0) -> list[tuple[float, int, int]]:
        return [(1 / unit, entry, _ONE), (-usual / unit, _ONE, _ONE)]

    # The first vector is the one that chooses the symmetry.
    for start, size in ((_OFFSET, 2), (_VELOCITY, 3), (0, 2), (_OPPONENT, 2)):
        for axis in range(3):
            yield [(1.0, start + n, _ORIENTATION + 3 * n + axis) for n in range(size)]
    yield from (plain(_ORIENTATION + 6 + axis, 0.35, 0.8 * (axis == 2)) for axis in range(3))  # up
    yield from (plain(_SPIN + axis, 2.5) for axis in range(3))
    for start, hip, ankle, usual in ((_JOINTS, 0.4, 0.28, 0.87), (_JOINT_SPEEDS, 3, 3, 0)):
        for leg, sign in enumerate(_ANKLE_SIGNS):
            yield plain(start + 2 * leg, hip)
            yield plain(start + 2 * leg + 1, sign * ankle, sign * usual)
    yield from (plain(height, 0.35, 1.2) for height in (2, _OPPONENT + 2))
    yield [(6.0, entry, entry) for entry in (_OPPONENT + 4, _OPPONENT + 5)]  # the opponent's tilt
    yield [(0.25, entry, entry) for entry in (_OFFSET, _OFFSET + 1)] + [(-1.0, _ONE, _ONE)]
    yield from (plain(_ARENA + n, 0.8, usual) for n, usual in enumerate((3.5, 2, 2)))
    yield plain(_STEPS_LEFT, 130, 320)


def _symmetries() -> Iterator[tuple[Floats, Floats]]:
    """For each, what a row of features and a row of actions are multiplied by."""
    quarter, signs = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]]), np.ones((4, 2))
    signs[:, 1] = _ANKLE_SIGNS
    to_motors = np.roll(np.diag(signs.ravel()), 2, axis=1)  # the last leg's come first
    for quarters, handed in product(range(4), (1, -1)):
        space = np.linalg.matrix_power(quarter, quarters) @ np.diag([1, handed, 1])
        legs = np.eye(4)[:, (np.arange(4)[::handed] + quarters) % 4]
        joints = np.kron(legs, np.diag([handed, 1]))
        parts = *[space] * _VECTORS, handed * space, joints, joints
        turn = block_diag(*parts, np.eye(FEATURES - sum(map(len, parts))))
        yield turn, joints.T @ to_motors
