"""The optimiser on linear-quadratic problems, whose answers SciPy knows."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import block_diag, solve_discrete_are
from scipy.optimize import minimize

from rllib_aprl.planning.ilqr import Damping, backward_pass, optimise

STEPS = 12


@dataclass
class Regulator:
    """Both the dynamics and the cost. Ending on Riccati's solution makes every step's gain its."""

    seed: int
    n: int = 3
    m: int = 2
    bound: float = np.inf

    def __post_init__(self):
        rng, n, m = np.random.default_rng(self.seed), self.n, self.m
        self.a, self.b = np.eye(n) + 0.2 * rng.normal(size=(n, n)), rng.normal(size=(n, m))
        q, r = (root @ root.T + np.eye(len(root)) for root in map(rng.random, [(n, n), (m, m)]))
        self.p = solve_discrete_are(self.a, self.b, q, r)
        self.gain = -np.linalg.solve(r + self.b.T @ self.p @ self.b, self.b.T @ self.p @ self.a)
        self.weights = np.array([block_diag(q, r)] * STEPS + [block_diag(self.p, 0 * r)])
        self.low, self.high = np.full(m, -self.bound), np.full(m, self.bound)
        self.start, self.guess = rng.normal(size=n), rng.normal(size=(STEPS, m))

    def playable(self, actions):
        return actions.clip(self.low, self.high)

    def advance(self, states, actions):
        return states @ self.a.T + actions @ self.b.T

    def difference(self, states, origins):
        return states - origins

    def jacobians(self, states, actions):
        return np.array([np.hstack([self.a, self.b])] * len(states))

    def total(self, states, actions):
        points = np.hstack([states, np.vstack([actions, np.zeros(self.m)])])
        return np.einsum("ti,tij,tj", points, self.weights, points)

    def expansion(self, states, actions):
        points = np.hstack([states, np.vstack([actions, np.zeros(self.m)])])
        return 2 * np.einsum("tij,tj->ti", self.weights, points), 2 * self.weights

    def solved(self, iterations=100, tolerance=1e-12):
        return optimise(self, self, self.start, self.guess, iterations, tolerance, Damping())

    def corrected(self, path, damping):
        model = (
            self.jacobians(path.actions, path.actions),
            *self.expansion(path.states, path.actions),
        )
        return backward_pass(*model, (self.low - path.actions, self.high - path.actions), damping)


@settings(max_examples=15)
@given(st.integers(0, 1000), st.integers(1, 4), st.integers(1, 3))
def test_it_finds_the_riccati_solution(seed, n, m):
    problem = Regulator(seed, n, m)
    path = problem.solved()
    assert path.cost == pytest.approx(problem.start @ problem.p @ problem.start, rel=1e-9)
    np.testing.assert_allclose(path.actions, path.states[:-1] @ problem.gain.T, atol=1e-6)
    gains = problem.corrected(path, damping=0).gains
    np.testing.assert_allclose(gains, [problem.gain] * STEPS, rtol=1e-6, atol=1e-9)


def test_damping_is_added_to_the_value_that_the_action_sees():
    problem = Regulator(0)
    a, b, value = problem.a, problem.b, 2 * problem.p + 5 * np.eye(3)
    expected = -np.linalg.solve(2 * problem.weights[0, 3:, 3:] + b.T @ value @ b, b.T @ value @ a)
    np.testing.assert_allclose(problem.corrected(problem.solved(0), 5).gains[-1], expected)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_with_bounds_it_finds_the_constrained_minimum(seed):
    problem = Regulator(seed, bound=0.15)

    def cost(flat):
        actions, states = flat.reshape(STEPS, 2), [problem.start]
        for action in actions:
            states.append(problem.advance(states[-1], action))
        return problem.total(np.array(states), actions)

    best = minimize(cost, np.zeros(2 * STEPS), bounds=[(-0.15, 0.15)] * (2 * STEPS), tol=1e-12)
    path = problem.solved()
    assert np.abs(path.actions).max() == 0.15
    assert path.cost == pytest.approx(best.fun, rel=1e-6)
    assert path.cost == pytest.approx(cost(path.actions.ravel()))


def test_each_iteration_lowers_the_cost_until_the_tolerance_is_met():
    problem = Regulator(4)
    costs = np.array([problem.solved(iterations).cost for iterations in range(6)])
    gains = -np.diff(costs) / costs[:-1]
    assert (gains > 0).all()
    assert problem.solved(tolerance=0.01).cost == costs[1:][gains < 0.01][0]


def test_it_keeps_the_guess_when_no_damping_helps():
    problem = Regulator(5)
    problem.jacobians = lambda states, actions: np.full((STEPS, 3, 5), np.nan)
    np.testing.assert_array_equal(problem.solved().actions, problem.guess)


def test_damping_compounds_vanishes_and_gives_up():
    damping, values = Damping(), []
    for _ in range(6):
        damping.loosen()
        values.append(damping.value)
    assert values == [2**-1, 2**-3, 2**-6, 2**-10, 2**-15, 0]
    values = []
    while damping.tighten():
        values.append(damping.value)
    assert values[:3] == [1e-6, 4e-6, 32e-6]
    assert values[-1] < 1e10 <= damping.value
