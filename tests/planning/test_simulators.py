"""Held to Gymnasium's own environments."""

import gymnasium
import numpy as np
import pytest

from rllib_aprl.planning.rewards import RULES
from rllib_aprl.planning.simulators import CAPACITY, BatchSimulator, EnvSimulator, simulator
from rllib_aprl.planning.tasks import Snapshot, Task, task_names


def random_actions(env, *shape, seed=0):
    low, high = env.action_space.low, env.action_space.high
    return np.random.default_rng(seed).uniform(low, high, (*shape, len(low)))


def under_way(name):
    """Straight from Gymnasium, and the same every time."""
    env = gymnasium.make(name).unwrapped
    env.reset(seed=1)
    for action in 0.05 * random_actions(env, 3):
        env.step(action)
    return env


def replay(env, actions):
    return [(*env.step(action)[:3], env.state_vector()) for action in actions]


@pytest.mark.parametrize("name", task_names())
def test_a_restored_simulator_replays_to_the_last_bit(name):
    env, other = under_way(name), Task(name).make()
    actions, saved = random_actions(env, 10), Snapshot.of(env)
    first = replay(env, actions)
    for restored in (env, other):
        saved.restore(restored)
        np.testing.assert_equal(replay(restored, actions), first)
    assert not np.array_equal(replay(env, actions)[-1][-1], first[-1][-1])


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize("name", [*RULES, "Ant-v5", "Hopper-v4"])
def test_returns_are_gymnasiums_up_to_termination(name):
    can_end = name.startswith(("Inverted", "Hopper", "Walker"))
    env = under_way(name)
    plans, start = random_actions(env, 8, 40 if can_end else 5), Snapshot.of(env)
    expected, endings = [], 0
    for plan in plans:
        start.restore(env)
        _, rewards, ended, _ = map(np.array, zip(*replay(env, plan), strict=True))
        expected.append(rewards[: ended.argmax() + 1].sum() if ended.any() else rewards.sum())
        endings += ended.any()
    assert bool(endings) == can_end
    alone, shared = (simulator(Task(name), threads).returns(start, plans) for threads in (1, 3))
    np.testing.assert_allclose(alone, expected, rtol=1e-12)
    np.testing.assert_array_equal(alone, shared)


def test_more_plans_than_a_batch_holds_are_all_played():
    env = under_way("Reacher-v5")
    plans, start = random_actions(env, CAPACITY + 3, 1), Snapshot.of(env)
    batched, stepped = (kind(Task("Reacher-v5"), 1) for kind in (BatchSimulator, EnvSimulator))
    expected = stepped.returns(start, plans)
    states = np.tile(start.state, (len(plans), 1))
    np.testing.assert_allclose(batched.returns(start, plans), expected)
    np.testing.assert_allclose(batched.rewards(states, plans[:, 0]), expected)
    np.testing.assert_allclose(stepped.rewards(states[:5], plans[:5, 0]), expected[:5])


@pytest.mark.parametrize("kind", [BatchSimulator, EnvSimulator])
def test_a_simulation_that_blows_up_earns_nan_and_spoils_no_other(kind):
    env, copies = under_way("HalfCheetah-v5"), kind(Task("HalfCheetah-v5"), 1)
    states, actions = np.tile(Snapshot.of(env).state, (2, 1)), random_actions(env, 2)
    sound = copies.rewards(states, actions)
    wild = states.copy()
    wild[0, 1 + env.model.nq] = 1e12
    np.testing.assert_equal(copies.rewards(wild, actions), [np.nan, sound[1]])
    np.testing.assert_equal(copies.rewards(states, actions), sound)
