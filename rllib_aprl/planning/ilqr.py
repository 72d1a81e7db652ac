"""The iterative linear-quadratic regulator, with bounded actions. It knows nothing of tasks.

Derivatives are taken along z: a state's n directions of change, and then an action's m entries.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import mujoco
import numpy as np
from scipy.linalg.lapack import dposv

from rllib_aprl.arrays import Floats

_STEP_SIZES = 1.1 ** -(np.arange(10) ** 2)
# The first that lowers the cost is taken. That is usually a long one, which spares the others.
_STEP_GROUPS = _STEP_SIZES[:2], _STEP_SIZES[2:]


class Dynamics(Protocol):
    low: Floats  # the actions' bounds
    high: Floats

    def playable(self, actions: Floats) -> Floats:
        """The nearest actions that can be played."""

    def advance(self, states: Floats, actions: Floats) -> Floats:
        """A step from each row. One that blows up gives NaN."""

    def difference(self, states: Floats, origins: Floats) -> Floats:
        """(rows, n): the change that leads from the origin to each state."""

    def jacobians(self, states: Floats, actions: Floats) -> Floats:
        """(rows, n, z), of `advance`."""


class Cost(Protocol):
    """Of a path with T actions and T + 1 states."""

    def total(self, states: Floats, actions: Floats) -> float: ...

    def expansion(self, states: Floats, actions: Floats) -> tuple[Floats, Floats]:
        """Each state's gradient (T + 1, z) and Hessian (T + 1, z, z)."""


@dataclass(frozen=True)
class Path:
    states: Floats  # (T + 1, state size)
    actions: Floats  # (T, m)
    cost: float


@dataclass(frozen=True)
class Correction:
    """At step t, add `offsets[t] + gains[t] @ (the state's change)` to a path's action."""

    offsets: Floats  # (T, m)
    gains: Floats  # (T, m, n)


class Damping:
    """μ, which keeps a new path near the old one. A run of moves one way takes growing strides."""

    FIRST, SMALLEST, LARGEST = 1.0, 1e-6, 1e10

    def __init__(self, value: float = FIRST) -> None:
        self.value, self._factor = value, 2.0

    def loosen(self) -> None:
        self._factor = min(self._factor, 1.0) / 2
        self.value *= self._factor
        if self.value < self.SMALLEST:
            self.value = 0.0

    def tighten(self) -> bool:
        """Tells whether there is any point in going on."""
        self._factor = max(self._factor, 1.0) * 2
        self.value = max(self.value * self._factor, self.SMALLEST)
        return self.value < self.LARGEST


def optimise(
    dynamics: Dynamics,
    cost: Cost,
    start: Floats,
    guess: Floats,
    iterations: int,
    tolerance: float,
    damping: Damping,
) -> Path:
    """An iteration ends with a cheaper path. If no damping gives one, the search is over."""
    (path,) = _follow(dynamics, cost, start[None], len(guess), lambda t, _: guess[t][None])
    for _ in range(iterations if np.isfinite(path.cost) else 0):
        if (better := _improve(dynamics, cost, path, damping)) is None:
            break
        converged = path.cost - better.cost < tolerance * abs(path.cost)
        path = better
        if converged:
            break
    return path


def _improve(dynamics: Dynamics, cost: Cost, path: Path, damping: Damping) -> Path | None:
    jacobians = dynamics.jacobians(path.states[:-1], path.actions)
    gradients, hessians = cost.expansion(path.states, path.actions)
    room = dynamics.low - path.actions, dynamics.high - path.actions
    while True:
        correction = backward_pass(jacobians, gradients, hessians, room, damping.value)
        if correction and (better := _line_search(dynamics, cost, path, correction)):
            damping.loosen()
            return better
        if not damping.tighten():
            return None


@np.errstate(over="ignore", invalid="ignore")
def backward_pass(
    jacobians: Floats,
    gradients: Floats,
    hessians: Floats,
    room: tuple[Floats, Floats],
    damping: float,
) -> Correction | None:
    """None where the model has no minimum. `room` is how far each action may fall and rise."""
    steps, n, z = jacobians.shape
    offsets, gains = np.empty((steps, z - n)), np.empty((steps, z - n, n))
    # What μI, added to V_xx, adds to the action's rows of Q.
    damped = damping * jacobians[:, :, n:].mT @ jacobians
    v_x, v_xx = gradients[-1, :n], hessians[-1, :n, :n]
    closed_loop = np.eye(z, n)  # z's change for the state's
    for t in reversed(range(steps)):
        q_z = gradients[t] + v_x @ jacobians[t]
        q_zz = hessians[t] + jacobians[t].T @ v_xx @ jacobians[t]
        if (best := _minimise(q_z[n:], q_zz[n:] + damped[t], room[0][t], room[1][t])) is None:
            return None
        offsets[t], gains[t] = best
        closed_loop[n:] = gains[t]
        v_x = (q_z + q_zz[:, n:] @ offsets[t]) @ closed_loop
        v_xx = closed_loop.T @ q_zz @ closed_loop
        v_xx = (v_xx + v_xx.T) / 2
    finite = np.isfinite(offsets).all() and np.isfinite(gains).all()
    return Correction(offsets, gains) if finite else None


def _minimise(q_u: Floats, q_uz: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats] | None:
    """One step's offset and gains. An action that is held at a bound gets no feedback."""
    m = len(q_u)
    q_ux, q_uu = q_uz[:, :-m], q_uz[:, -m:].copy()
    _, solution, indefinite = dposv(q_uu, -np.column_stack([q_u, q_ux]))
    if indefinite:
        return None
    if ((low <= solution[:, 0]) & (solution[:, 0] <= high)).all():
        return solution[:, 0], solution[:, 1:]
    offset, indices, gains = np.zeros(m), np.zeros(m, np.int32), np.zeros_like(q_ux)
    count = mujoco.mju_boxQP(offset, np.empty((m, m + 7)), indices, q_uu, q_u, low, high)
    if count < 0:
        return None
    if len(free := indices[:count]):
        gains[free] = dposv(q_uu[free[:, None], free], -q_ux[free])[1]
    return offset, gains


def _line_search(dynamics: Dynamics, cost: Cost, path: Path, correction: Correction) -> Path | None:
    for sizes in _STEP_GROUPS:
        open_loop = path.actions[:, None] + sizes[:, None] * correction.offsets[:, None]

        def policy(t: int, states: Floats, open_loop: Floats = open_loop) -> Floats:
            change = dynamics.difference(states, path.states[t])
            return np.asarray(open_loop[t] + change @ correction.gains[t].T)

        starts = np.tile(path.states[0], (len(sizes), 1))
        for candidate in _follow(dynamics, cost, starts, len(path.actions), policy):
            if candidate.cost < path.cost:
                return candidate
    return None


def _follow(
    dynamics: Dynamics,
    cost: Cost,
    starts: Floats,
    steps: int,
    policy: Callable[[int, Floats], Floats],
) -> Iterator[Path]:
    states, actions = [starts], []
    for t in range(steps):
        actions.append(dynamics.playable(policy(t, states[-1])))
        states.append(dynamics.advance(states[-1], actions[-1]))
    for visited, played in zip(np.stack(states, 1), np.stack(actions, 1), strict=True):
        sound = np.isfinite(visited).all()
        yield Path(visited, played, cost.total(visited, played) if sound else np.inf)
