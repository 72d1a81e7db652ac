"""Jacobians against Gymnasium's step, and the costs' derivatives against their own values."""

from functools import cache

import mujoco
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rllib_aprl.planning.analytic_costs import FORMULAS, AnalyticCost
from rllib_aprl.planning.dynamics import MujocoDynamics, StepDynamics
from rllib_aprl.planning.reward_cost import RewardCost
from rllib_aprl.planning.simulators import simulator
from rllib_aprl.planning.tasks import Snapshot, Task


@cache
def made(family, frame_skip=None):
    return Task(f"{family}-v5", frame_skip).make()


def central(function, point, epsilon=1e-5):
    nudges = epsilon * np.eye(len(point))
    return np.array([function(point + e) - function(point - e) for e in nudges]).T / (2 * epsilon)


def path_through(point, nv):
    """One step from `point` to the origin. A state begins with the time."""
    return np.array([[0, *point[: 2 * nv]], np.zeros(1 + 2 * nv)]), point[None, 2 * nv :]


@pytest.mark.parametrize("family", FORMULAS)
@settings(max_examples=4)
@given(seed=st.integers(0, 1000), scale=st.sampled_from([0.3, 2, 150]))
def test_analytic_derivatives_match_finite_differences(family, seed, scale):
    model = made(family).model
    cost, rng = AnalyticCost(family, model), np.random.default_rng(seed)
    point = scale * rng.uniform(-1, 1, 2 * model.nv + model.nu)
    gradients, hessians = cost.expansion(*path_through(point, model.nv))
    slopes = central(lambda z: cost.total(*path_through(z, model.nv)), point)
    bends = central(lambda z: cost.expansion(*path_through(z, model.nv))[0][0], point)
    np.testing.assert_allclose(gradients[0], slopes, rtol=1e-5, atol=1e-7 * max(scale, 1) ** 2)
    np.testing.assert_allclose(hessians[0], bends, rtol=1e-5, atol=1e-5)


def cost_of(family, qpos, qvel, action):
    """Of one step, without the last state's share."""
    cost, state = AnalyticCost(family, made(family).model), [0, *qpos, *qvel]
    twice = cost.total(np.array([state] * 3), np.array([action] * 2))
    return twice - cost.total(np.array([state] * 2), np.array([action]))


@given(st.floats(-3, 3), st.floats(-3, 3))
def test_the_costs_put_the_tips_where_mujoco_does(first, second):
    arm, poles = made("Reacher"), made("InvertedDoublePendulum")
    arm.set_state(np.array([first, second, 0.1, -0.05]), np.zeros(4))
    gap = np.linalg.norm(arm.get_body_com("fingertip") - arm.get_body_com("target"))
    assert cost_of("Reacher", arm.data.qpos, [0] * 4, [1, 2]) == pytest.approx(gap + 5)
    poles.set_state(np.array([0, first, second]), np.zeros(3))
    x, _, y = poles.data.site_xpos[0] / 0.6  # the real links' length
    expected = 0.01 * x**2 + (y - 2) ** 2 + 5 * max(1.1 - y, 0) ** 2 + 0.004 + 0.045 + 0.1
    found = cost_of("InvertedDoublePendulum", poles.data.qpos, [1, 2, 3], [1])
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    ("family", "qpos", "qvel", "action", "expected"),
    [
        ("InvertedPendulum", [5, 2], [1, 3], [2], 4 + 1 + 0.4),
        ("Hopper", [0, 1.2, 0.1, 0, 0, 0], [2, 0, 0, 0, 0, 0], [1, 1, 1], -2 + 0.003),
        ("Hopper", [0, 0.775, -0.24, 0, 0, 0], [0, 0, 0, 0, 0, -200], [0, 0, 0], 20 + 2 + 1),
        ("Swimmer", [1] * 5, [3] * 5, [1, 1], -3 + 2e-4),
        ("HalfCheetah", [1] * 9, [3] * 9, [1] * 6, -3 + 0.6),
    ],
)
def test_worked_costs(family, qpos, qvel, action, expected):
    assert cost_of(family, qpos, qvel, action) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("family", "frame_skip", "rk4_error"),
    [
        ("Reacher", 1, 1e-4),
        ("InvertedDoublePendulum", 3, 1e-3),
        ("HalfCheetah", 2, 1e-3),
        ("Ant", 1, 0.05),  # it starts outside its joints' limits, and is flung back
    ],
)
@pytest.mark.parametrize("kind", [StepDynamics, MujocoDynamics])
def test_jacobians_match_differences_of_gymnasiums_step(family, frame_skip, rk4_error, kind):
    env = made(family, frame_skip)
    env.reset(seed=0)
    model, start, nv = env.model, Snapshot.of(env), env.model.nv
    action, ends = np.full(model.nu, 0.1), []

    def change_after(z):
        start.restore(env)
        mujoco.mj_integratePos(model, env.data.qpos, z[:nv], 1)
        env.data.qvel += z[nv : 2 * nv]
        env.step(action + z[2 * nv :])
        ends.append(env.data.qpos.copy())
        mujoco.mj_differentiatePos(model, moved := np.empty(nv), 1, ends[0], ends[-1])
        return np.concatenate([moved, env.data.qvel])

    expected = central(change_after, np.zeros(2 * nv + model.nu), 1e-6)
    (found,) = kind(model, frame_skip, 2).jacobians(start.state[None], action[None])
    # The identity is left out, since it would hide a poor match.
    scale = np.linalg.norm(expected - np.eye(*expected.shape))
    assert np.linalg.norm(found - expected) < (1e-4 if kind is StepDynamics else rk4_error) * scale


@pytest.mark.parametrize("kind", [StepDynamics, MujocoDynamics])
def test_an_action_at_its_bound_still_has_an_effect(kind):
    env = made("Reacher", 1)
    env.reset(seed=0)
    states, actions = np.tile(Snapshot.of(env).state, (2, 1)), np.array([[1, -1], [0.99, -0.99]])
    at_bound, inside = kind(env.model, 1, 1).jacobians(states, actions)[:, :, -2:]
    assert np.abs(inside).max() > 1
    np.testing.assert_allclose(at_bound, inside, atol=1e-3)


def test_the_reward_cost_is_minus_the_reward_with_its_slopes_and_bends():
    env = made("Reacher", 1)
    env.reset(seed=0)
    start, dynamics = Snapshot.of(env), StepDynamics(env.model, 1, 1)
    point = np.concatenate([env.state_vector(), [0.3, -0.2]])
    cost = RewardCost(simulator(Task("Reacher-v5", 1), 1), dynamics)

    def penalty(z):
        env.set_state(z[:4], z[4:8])
        return -env.step(z[8:])[1]

    path = np.tile(start.state, (2, 1)), point[None, 8:]
    gradients, hessians = cost.expansion(*path)
    assert cost.total(*path) == pytest.approx(penalty(point))
    np.testing.assert_allclose(gradients[0], central(penalty, point), atol=1e-6)
    values, vectors = np.linalg.eigh(central(lambda z: central(penalty, z), point, 1e-4))
    np.testing.assert_allclose(hessians[0], vectors * values.clip(0) @ vectors.T, atol=0.02)
    assert not gradients[1].any()
    assert not hessians[1].any()
