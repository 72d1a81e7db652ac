"""Smooth costs written for six tasks. SymPy takes their derivatives."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import mujoco
import numpy as np
import sympy
from sympy import Expr, cos, sin

from rllib_aprl.arrays import Floats
from rllib_aprl.planning.tasks import coordinates

Symbols = Sequence[Expr]

_TINY = 1e-12  # keeps a distance differentiable at 0


def _squares(values: Symbols) -> Expr:
    return sum(value**2 for value in values)


def _excess(value: Expr, limit: float) -> Expr:
    """The square of how far `value` lies above `limit`."""
    return sympy.Piecewise(((value - limit) ** 2, value > limit), (0, True))


def _outside(value: Expr, limit: float) -> Expr:
    return _excess(value, limit) + _excess(-value, limit)


def _reacher(q: Symbols, v: Symbols, u: Symbols) -> Expr:
    # A hinge's angle is measured from the link before it.
    x = 0.1 * cos(q[0]) + 0.11 * cos(q[0] + q[1])
    y = 0.1 * sin(q[0]) + 0.11 * sin(q[0] + q[1])
    return sympy.sqrt(_squares([x - q[2], y - q[3]]) + _TINY) + _squares(u)


def _double_pendulum(q: Symbols, v: Symbols, u: Symbols) -> Expr:
    x, y = q[0] + sin(q[1]) + sin(q[1] + q[2]), cos(q[1]) + cos(q[1] + q[2])
    place = 0.01 * x**2 + (y - 2) ** 2 + 5 * _excess(-y, -1.1)
    return place + 0.001 * v[1] ** 2 + 0.005 * v[2] ** 2 + 0.1 * _squares(u)


def _hopper(q: Symbols, v: Symbols, u: Symbols) -> Expr:
    falling = 2000 * _outside(q[2], 0.14) + 200 * _excess(-q[1], -0.875)
    wild = 1e-4 * sum(_outside(value, 100) for value in (*q[2:], *v))
    return -v[0] + 0.001 * _squares(u) + falling + wild


FORMULAS: dict[str, Callable[[Symbols, Symbols, Symbols], Expr]] = {
    "Reacher": _reacher,
    "InvertedPendulum": lambda q, v, u: q[1] ** 2 + 0.1 * _squares(v) + 0.1 * _squares(u),
    "InvertedDoublePendulum": _double_pendulum,
    "Hopper": _hopper,
    "Swimmer": lambda q, v, u: -v[0] + 1e-4 * _squares(u),
    "HalfCheetah": lambda q, v, u: -v[0] + 0.1 * _squares(u),
}


class AnalyticCost:
    """The last state pays the same formula, with no action."""

    def __init__(self, family: str, model: mujoco.MjModel) -> None:
        qpos, qvel = coordinates(model)
        self._coordinates = slice(qpos.start, qvel.stop)
        self._value, self._derivatives = _compiled(family, model.nv, model.nu)

    def total(self, states: Floats, actions: Floats) -> float:
        return float(self._value(*self._points(states, actions).T).sum())

    def expansion(self, states: Floats, actions: Floats) -> tuple[Floats, Floats]:
        points = self._points(states, actions)
        rows, size = points.shape
        entries = np.empty((rows, size + size**2))
        for column, values in enumerate(self._derivatives(*points.T)):
            entries[:, column] = values
        return entries[:, :size], entries[:, size:].reshape(rows, size, size)

    def _points(self, states: Floats, actions: Floats) -> Floats:
        return np.hstack([states[:, self._coordinates], np.vstack([actions, 0 * actions[:1]])])


@cache
def _compiled(family: str, nv: int, nu: int) -> tuple[Callable[..., Any], Callable[..., Any]]:
    z = sympy.symbols(f"z:{2 * nv + nu}")
    value = FORMULAS[family](z[:nv], z[nv : 2 * nv], z[2 * nv :])
    gradient = [value.diff(entry) for entry in z]
    hessian = [slope.diff(entry) for slope in gradient for entry in z]
    return sympy.lambdify(z, value, np), sympy.lambdify(z, gradient + hessian, np, cse=True)
