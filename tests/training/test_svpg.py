"""ADR's particles and discriminator, against calculations that share no code with them."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from rllib_aprl.config.randomisation import DiscriminatorSettings, Particles, Randomisation
from rllib_aprl.games import find_game
from rllib_aprl.training.modules import seeded
from rllib_aprl.training.randomising.curriculum import Curriculum, Returns
from rllib_aprl.training.randomising.discriminator import Discriminator
from rllib_aprl.training.randomising.particles import Swarm, stein_direction

SEAT = find_game("CrowdedLine").seats[0]  # a transition has 2 + 1 + 2 numbers


def by_the_paper(thetas, gradients, temperature):
    """The mean over j of k(j, i) g_j / alpha + dk(j, i) / d theta_j, with autograd's derivative."""
    count = len(thetas)
    median = np.median([float(((a - b) ** 2).sum()) for a in thetas for b in thetas])
    direction = torch.zeros_like(thetas)
    for i, j in np.ndindex(count, count):
        other = thetas[j].clone().requires_grad_()
        kernel = torch.exp(-((other - thetas[i]) ** 2).sum() * math.log(count + 1) / median)
        (slope,) = torch.autograd.grad(kernel, other)
        direction[i] += (kernel.detach() * gradients[j] / temperature + slope) / count
    return direction


@given(st.integers(2, 6), st.integers(1, 5), st.floats(0.01, 100), st.integers(0, 1000))
def test_the_stein_direction_is_the_papers(count, size, temperature, seed):
    thetas, gradients = torch.tensor(np.random.default_rng(seed).normal(size=(2, count, size)))
    expected = by_the_paper(thetas, gradients, temperature)
    torch.testing.assert_close(stein_direction(thetas, gradients, temperature), expected)


def test_a_lone_particle_just_follows_its_gradient():
    direction = stein_direction(torch.ones(1, 2), torch.tensor([[4.0, -2.0]]), 2)
    assert direction.tolist() == [[2, -1]]


def unstacked(row, outputs):
    network = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, outputs))
    nn.utils.vector_to_parameters(row.clone(), network.parameters())
    return network


@pytest.mark.parametrize("discrete", [False, True])
def test_a_whole_update_equals_one_made_particle_by_particle(discrete):
    settings = Particles(count=4, rollout=6, horizon=4, hidden=(3,), gamma=0.9, discrete=discrete)
    random = np.random.default_rng(0)
    with seeded(0):
        swarm = Swarm(settings, 2)
    walk, rewards = swarm.walk(random), random.normal(size=(4, 6))
    actors, critics = swarm.actors.rows.detach().clone(), swarm.critics.rows.detach().clone()
    swarm.learn(walk, rewards)
    assert 0 < walk.goes_on.mean() < 1

    policy_gradients, critic_gradients = [], []
    for n in range(4):
        actor, critic = unstacked(actors[n], 4 if discrete else 2), unstacked(critics[n], 1)
        log_std, inputs = torch.zeros(2, requires_grad=True), torch.tensor(2 * walk.points[n] - 1)
        values, gain, loss = critic(inputs.float())[:, 0], 0, 0
        later = values[-1].item()
        for t in reversed(range(6)):
            later = rewards[n, t] + (0.9 * later if walk.goes_on[n, t] else 0)
            out, action = actor(inputs[t].float()), torch.tensor(walk.actions[n, t])
            if discrete:
                likelihood = out.log_softmax(0)[int(action)]
            else:
                likelihood = (-(((action - out) / log_std.exp()) ** 2) / 2 - log_std).sum()
            gain += likelihood * (later - values[t].item()) / 6
            loss += (later - values[t]) ** 2 / 12
        learned = [*actor.parameters(), *[log_std] * (not discrete)]
        policy_gradients.append(nn.utils.parameters_to_vector(torch.autograd.grad(gain, learned)))
        critic_gradients.append(
            nn.utils.parameters_to_vector(torch.autograd.grad(loss, list(critic.parameters())))
        )
    direction = by_the_paper(actors, torch.stack(policy_gradients), settings.temperature)
    torch.testing.assert_close(-swarm.actors.rows.grad, direction)
    torch.testing.assert_close(swarm.critics.rows.grad, torch.stack(critic_gradients))
    # Adam's first step is the learning rate, with the sign of the ascent.
    torch.testing.assert_close(swarm.actors.rows.detach(), actors + 3e-4 * direction.sign())


@given(st.integers(1, 3), st.booleans(), st.integers(0, 1000))
def test_a_walk_stays_in_the_cube_and_moves_by_strides_until_it_is_redrawn(size, discrete, seed):
    with seeded(seed):
        swarm = Swarm(Particles(count=3, horizon=7, hidden=(2,), discrete=discrete), size)
    random = np.random.default_rng(seed)
    first, second = swarm.walk(random), swarm.walk(random)
    np.testing.assert_array_equal(first.points[:, -1], second.points[:, 0])
    points = np.concatenate([first.points, second.points[:, 1:]], axis=1)
    goes_on, moves = np.hstack([first.goes_on, second.goes_on]), np.diff(points, axis=1)
    lengths = np.linalg.norm(moves, axis=2)
    assert ((points >= 0) & (points <= 1)).all()
    assert ((lengths > 0) & (lengths < 0.05 + 1e-12))[goes_on].all()
    assert not np.lib.stride_tricks.sliding_window_view(goes_on, 7, axis=1).all(axis=2).any()
    inside = goes_on & (points[:, 1:] % 1 > 0).all(axis=2)
    if discrete or size > 1:
        np.testing.assert_allclose(lengths[inside], 0.05)
    if discrete:
        assert ((moves[inside] != 0).sum(axis=1) == 1).all()


def test_the_spread_warm_up_gives_each_particle_its_own_stretch():
    swarm = Swarm(Particles(count=4, rollout=100, hidden=(2,), warm_up_draw="spread"), 3)
    points = swarm.scatter(np.random.default_rng(0)).points
    np.testing.assert_allclose(points.mean(axis=(1, 2)), [1 / 8, 3 / 8, 5 / 8, 7 / 8], atol=0.01)
    np.testing.assert_allclose(points.std(axis=(1, 2)), 1 / 24, rtol=0.15)


def test_the_discriminator_learns_from_every_row_and_pays_by_its_belief():
    random = np.random.default_rng(0)
    reference, randomised, usual, odd = random.normal(size=(4, 400, 5)).astype(np.float32)
    randomised[200:, 3] += 8  # the first rows alone would teach it nothing
    odd[:, 3] += 8
    with seeded(0):
        discriminator = Discriminator(
            DiscriminatorSettings(hidden=(8,), learning_rate=0.03, reward_scale=2), SEAT
        )
        assert discriminator.reward(odd) == pytest.approx(0, abs=0.2)
        discriminator.fit(randomised, reference, 100, random)
    # By Bayes' rule, D is 1 where only randomised steps occur, and 1/3 where half of them do.
    assert discriminator.reward(odd) == pytest.approx(2 * math.log(2), abs=0.05)
    assert discriminator.belief(usual) == pytest.approx(1 / 3, abs=0.05)
    assert discriminator.reward(odd[:0]) == pytest.approx(0, abs=1e-6)


def test_a_walk_is_learned_from_once_all_its_episodes_are_back_in_whatever_order():
    settings = Randomisation(
        space={"x": {"range": [0, 1]}},
        particles={"count": 2, "rollout": 3, "hidden": [2], "warm_up": 1},
    )
    curriculum, lessons = Curriculum(settings, SEAT, seed=0, games=6), []
    curriculum.discriminator.reward = lambda transitions: float(transitions[0, 0])
    curriculum.swarm.learn = lambda walk, rewards: lessons.append((walk, rewards))
    offered = curriculum.waiting()
    played = [(ticket, np.full((1, 5), point[0])) for ticket, point in offered]
    assert len(played) == 12

    curriculum.learn([Returns(played[:1:-1][:9], in_play=[2, 0])], 9)
    assert curriculum.waiting()[0][0] == 1  # it was lost, and so is offered again
    assert {0, 2}.isdisjoint(ticket for ticket, _ in curriculum.waiting())
    curriculum.learn([Returns(played[:3])], 3)
    ((walk, rewards),) = lessons  # the first walk was the warm-up
    np.testing.assert_array_equal(rewards, walk.points[:, :-1, 0])
