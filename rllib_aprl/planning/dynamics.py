"""A MuJoCo model as iLQR sees it: a step, and that step's derivatives.

A state changes along 2 nv directions, its positions' and then its velocities', so a free or ball
joint has three for its turn.
"""

import copy

import mujoco
import numpy as np
from mujoco.batch import Batch

from rllib_aprl.arrays import Floats
from rllib_aprl.planning.simulators import CAPACITY, step_batch, turns
from rllib_aprl.planning.tasks import STATE, coordinates

_EPSILON = 1e-6
_SOLVER_ITERATIONS, _NEWTON_ITERATIONS = 30, 2  # from a start that is within a nudge of the answer
_WORTH_THREADS = 32  # fewer simulations are done before another thread has woken
_RK4 = mujoco.mjtIntegrator.mjINT_RK4


class StepDynamics:
    """Its Jacobians are forward differences of whole steps, taken together across the cores."""

    def __init__(self, model: mujoco.MjModel, frame_skip: int, threads: int) -> None:
        self.model = model
        self.frame_skip = frame_skip
        self.low, self.high = model.actuator_ctrlrange.T.astype(np.float32).astype(np.float64)
        self._qpos, self._qvel = coordinates(model)
        self._few, self._many = Batch(model, _WORTH_THREADS, 1), Batch(model, CAPACITY, threads)
        self._controls = {batch: batch.ctrl for batch in (self._few, self._many)}

    def playable(self, actions: Floats) -> Floats:
        """Rounded as a player's actions are, so that a plan comes true to the last bit."""
        bounded = np.minimum(np.maximum(actions, self.low), self.high)
        return bounded.astype(np.float32).astype(np.float64)

    def advance(self, states: Floats, actions: Floats) -> Floats:
        return self._simulate(states, actions, self.frame_skip)

    def _simulate(self, states: Floats, actions: Floats, substeps: int) -> Floats:
        batch, after = self._few if len(states) <= _WORTH_THREADS else self._many, states.copy()
        for rows in turns(len(states)):
            part, size = after[rows], len(after[rows])
            batch.state[:size], self._controls[batch][:size] = part, actions[rows]
            broken = step_batch(batch, np.arange(size), substeps)
            part[:] = batch.state[:size]
            part[broken] = np.nan
        return after

    def difference(self, states: Floats, origins: Floats) -> Floats:
        if self.model.nq == self.model.nv:
            return (states - origins)[:, self._qpos.start : self._qvel.stop]
        origins, moves = (
            np.broadcast_to(origins, states.shape),
            np.empty_like(states[:, self._qvel]),
        )
        for move, origin, state in zip(moves, origins, states, strict=True):
            mujoco.mj_differentiatePos(self.model, move, 1.0, origin[self._qpos], state[self._qpos])
        return np.hstack([moves, (states - origins)[:, self._qvel]])

    def displaced(self, state: Floats, changes: Floats) -> Floats:
        """The state after each of the (rows, 2 nv) `changes`. The warm start stays as it is."""
        states, (moves, speeds) = np.tile(state, (len(changes), 1)), np.hsplit(changes, 2)
        states[:, self._qvel] += speeds
        if self.model.nq == self.model.nv:
            states[:, self._qpos] += moves
        else:
            for row, move in zip(states, moves, strict=True):
                mujoco.mj_integratePos(self.model, row[self._qpos], move, 1.0)
        return states

    def jacobians(self, states: Floats, actions: Floats) -> Floats:
        n, m = 2 * self.model.nv, self.model.nu
        nudges = _EPSILON * np.eye(n + m + 1, n + m)  # the last row leaves everything as it is
        # MuJoCo would clamp away a nudge that leaves the action box.
        signs = np.where(actions + _EPSILON > self.high, -1.0, 1.0)
        jacobians = np.empty((len(states), n, n + m))
        for rows in turns(len(states), CAPACITY // len(nudges)):
            starts = np.vstack([self.displaced(state, nudges[:, :n]) for state in states[rows]])
            played = actions[rows, None] + signs[rows, None] * nudges[:, n:]
            ends = self.advance(starts, played.reshape(-1, m))
            unmoved = ends[n + m :: len(nudges)].repeat(len(nudges), axis=0)
            changes = self.difference(ends, unmoved).reshape(-1, len(nudges), n)
            jacobians[rows] = changes[:, :-1].mT / _EPSILON
        jacobians[:, :, n:] *= signs[:, None]
        return jacobians


class MujocoDynamics(StepDynamics):
    """Its Jacobians are `mjd_transitionFD`'s, which skips what a nudge cannot have changed.

    That refuses RK4, which most tasks use. There it is asked about an Euler step, whose Jacobian
    shows the accelerations', and from those follows RK4's.
    """

    def __init__(self, model: mujoco.MjModel, frame_skip: int, threads: int) -> None:
        super().__init__(model, frame_skip, threads)
        self._probe = copy.copy(model)
        # A solver that stopped at a tolerance would add its own error to each difference.
        self._probe.opt.tolerance = 0.0
        is_newton = model.opt.solver == mujoco.mjtSolver.mjSOL_NEWTON
        self._probe.opt.iterations = _NEWTON_ITERATIONS if is_newton else _SOLVER_ITERATIONS
        if model.opt.integrator == _RK4:
            self._probe.opt.integrator = mujoco.mjtIntegrator.mjINT_EULER
            self._probe.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_EULERDAMP.value
        self._data = mujoco.MjData(model)

    def jacobians(self, states: Floats, actions: Floats) -> Floats:
        n, m = 2 * self.model.nv, self.model.nu
        is_rk4 = self.model.opt.integrator == _RK4
        # Square in z: the action is carried unchanged through the substeps.
        whole = np.eye(n + m)
        by_state, by_action = np.empty((len(states), n, n)), np.empty((len(states), n, m))
        for _ in range(self.frame_skip):
            before, states = states, self._simulate(states, actions, 1)
            # Halfway, the accelerations' derivatives are nearest to their mean over the substep.
            points = (before + states) / 2 if is_rk4 else before
            for row in zip(points, actions, by_state, by_action, strict=True):
                self._differentiate(*row)
            step = np.tile(np.eye(n + m), (len(states), 1, 1))
            step[:, :n] = np.concatenate([by_state, by_action], axis=2)
            whole = (self._as_rk4(step) if is_rk4 else step) @ whole
        return whole[:, :n]

    def _differentiate(self, state: Floats, action: Floats, *jacobians: Floats) -> None:
        data = self._data
        mujoco.mj_setState(self._probe, data, state, STATE)
        data.ctrl[:] = action
        mujoco.mj_forward(self.model, data)
        data.qacc_warmstart[:] = data.qacc  # every nudge's solver starts from this answer
        mujoco.mjd_transitionFD(self._probe, data, _EPSILON, False, *jacobians, None, None)

    def _as_rk4(self, euler: Floats) -> Floats:
        """RK4 steps dz/dt = Jz by the first five terms of exp(J dt)."""
        nv, identity = self.model.nv, np.eye(euler.shape[1])
        j_dt = euler - identity
        # MuJoCo's Euler moves the positions with the new velocities, not the old.
        j_dt[:, :nv] -= self.model.opt.timestep * j_dt[:, nv : 2 * nv]
        series = identity
        for order in (4, 3, 2, 1):
            series = identity + j_dt @ series / order
        return series
