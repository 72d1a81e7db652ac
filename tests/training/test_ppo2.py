"""The update against PPO2's definition, written out again here in double precision."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from rllib_aprl.training.methods import returns
from tests.support import keep_batches


def advantages_by_definition(rewards, values, ended, gamma, decay):
    """The sum of each step's later TD errors, up to its episode's end."""
    result = np.zeros(rewards.shape)
    for first, game in np.ndindex(rewards.shape):
        for t in range(first, len(rewards)):
            following = 0 if ended[t, game] else values[t + 1, game]
            error = rewards[t, game] + gamma * following - values[t, game]
            result[first, game] += (gamma * decay) ** (t - first) * error
            if ended[t, game]:
                break
    return result


def numbers(*shape):
    return arrays(float, shape, elements=st.floats(-10, 10))


@given(numbers(7, 3), numbers(8, 3), arrays(bool, (7, 3)), st.floats(0, 1), st.floats(0, 1))
def test_advantages_equal_their_definition(rewards, values, ended, gamma, decay):
    moves = returns.Moves.of(rewards, np.ones_like(ended), ended, ended)
    ours = moves.advantages(values, 0 * rewards, np.zeros_like(ended), gamma, decay)
    expected = advantages_by_definition(rewards, values, ended, gamma, decay)
    np.testing.assert_allclose(ours, expected, atol=1e-9)


def test_an_unresolved_move_keeps_its_value():
    rewards, values = np.ones((3, 1)), np.array([[4.0], [10.0], [0.0], [6.0]])
    second_step = np.array([[False], [True], [False]])
    moves = returns.Moves.of(rewards, np.ones((3, 1), bool), second_step, second_step)
    ours = moves.advantages(values, 0 * rewards, second_step, gamma=0.5, decay=1)
    assert ours[:, 0].tolist() == [1 + 5 - 4, 0, 1 + 3 - 0]


def forward(weights, branch, x):
    for layer in (0, 1):
        name = f"{branch}.layers.{layer}"
        x = torch.tanh(x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"])
    return x @ weights[f"{branch}.head.weight"].T + weights[f"{branch}.head.bias"]


def log_probability(weights, observations, actions):
    log_std = weights["log_std"]
    z = (actions - forward(weights, "policy", observations)) / log_std.exp()
    return (-(z**2) / 2 - log_std - np.log(2 * np.pi) / 2).sum(1)


def ppo2_losses(weights, observations, actions, old_log_probability, old_values, targets):
    advantage = targets - old_values
    advantage = advantage - advantage.mean()
    advantage = advantage / ((advantage**2).mean().sqrt() + 1e-8)
    ratio = (log_probability(weights, observations, actions) - old_log_probability).exp()
    values = forward(weights, "value", observations)[:, 0]
    near = old_values + (values - old_values).clip(-0.2, 0.2)
    return {
        "policy_loss": torch.max(-advantage * ratio, -advantage * ratio.clip(0.8, 1.2)).mean(),
        "value_loss": 0.5 * torch.max((values - targets) ** 2, (near - targets) ** 2).mean(),
        "entropy": (weights["log_std"] + np.log(2 * np.pi * np.e) / 2).sum(),
        "clip_fraction": ((ratio - 1).abs() > 0.2).double().mean(),
        "values_clipped": ((values - old_values).abs() > 0.2).double().mean(),
    }


def test_an_iteration_equals_ppo2_from_raw_rewards_to_new_weights(build, small):
    rate, entropy_weight = 0.01, 0.01
    algorithm = build(*small, f"ppo.learning_rate={rate}", f"ppo.entropy_weight={entropy_weight}")
    fragments = keep_batches(algorithm)
    algorithm.train()
    weights = {
        k: v.detach().double().requires_grad_() for k, v in algorithm.network.named_parameters()
    }
    scale = copy.deepcopy(algorithm.network.observation_filter)
    reported = algorithm.train()["learners"]["adversary"]

    # Rewards are scaled by the deviation of all running returns so far.
    rewards = 0.01 * np.concatenate([fragment.terms["outcome"] for fragment in fragments])
    ended = np.concatenate([fragment.ended for fragment in fragments])
    running, seen = np.zeros(32), []
    for reward, end in zip(rewards, ended, strict=True):
        seen.append(0.99 * running + reward)
        running = seen[-1] * ~end
    scaled = np.clip(rewards[16:] / np.sqrt(np.var(seen) + 1e-8), -10, 10)

    batch = fragments[1]
    assert not batch.ended[-1].any(), "the batch should cut episodes, so that they bootstrap"
    observations = scale(torch.tensor(batch.observations[:-1].reshape(512, 2))).double()
    actions = torch.tensor(batch.actions.reshape(512, 2)).double()
    assert actions.abs().max() > 1, "the loss should see unclipped actions"
    with torch.no_grad():
        values = forward(weights, "value", observations)[:, 0]
        upcoming = torch.tensor(algorithm.env_runner._match.observe("seeker"))
        last = forward(weights, "value", scale(upcoming).double()).T
        all_values = np.concatenate([values.reshape(16, 32), last])
        advantages = advantages_by_definition(scaled, all_values, batch.ended, 0.99, 0.95)
        columns = observations, actions, log_probability(weights, observations, actions), values
        columns += (values + torch.tensor(advantages).flatten(),)

    shuffler, history = np.random.default_rng([0, 512]), []
    first, second = (dict.fromkeys(weights, 0) for _ in range(2))
    minibatches = [rows for _ in range(4) for rows in shuffler.permutation(512).reshape(4, -1)]
    for t, rows in enumerate(minibatches, start=1):
        losses = ppo2_losses(weights, *(column[rows] for column in columns))
        loss = (
            losses["policy_loss"] + 0.5 * losses["value_loss"] - entropy_weight * losses["entropy"]
        )
        gradients = torch.autograd.grad(loss, list(weights.values()))
        norm = sum((gradient**2).sum() for gradient in gradients).sqrt()
        history.append({k: v.item() for k, v in losses.items()} | {"norm": norm.item()})
        for (name, weight), gradient in zip(weights.items(), gradients, strict=True):
            gradient = gradient * min(1, 0.5 / norm)
            first[name] = 0.9 * first[name] + 0.1 * gradient
            second[name] = 0.999 * second[name] + 0.001 * gradient**2
            spread = (second[name] / (1 - 0.999**t)).sqrt() + 1e-5
            weight.data -= rate * first[name] / (1 - 0.9**t) / spread

    for limit, threshold in (("clip_fraction", 0.05), ("values_clipped", 0.05), ("norm", 0.5)):
        assert max(step[limit] for step in history) > threshold, f"{limit} was never exercised"
    for name in ("policy_loss", "value_loss", "entropy", "clip_fraction"):
        assert reported[name] == pytest.approx(np.mean([h[name] for h in history]), abs=1e-4)
    for name, weight in algorithm.network.named_parameters():
        np.testing.assert_allclose(weight.detach(), weights[name].detach(), atol=1e-4, err_msg=name)


def test_the_network_starts_as_ppo2s_does(build, small):
    network = build(*small).network
    gains = {
        "policy.layers.1": 2**0.5,
        "value.layers.0": 2**0.5,
        "policy.head": 0.01,
        "value.head": 1,
    }
    for name, gain in gains.items():
        layer = network.get_submodule(name)
        np.testing.assert_allclose(torch.linalg.svdvals(layer.weight.detach()), gain, rtol=1e-4)
        assert not layer.bias.any()
    assert not network.log_std.any()


def test_observation_statistics_are_those_of_everything_seen(build, small):
    algorithm = build(*small, "normalise.uncentred=[1]")
    seen, observe = [], algorithm.env_runner._games.observe
    algorithm.env_runner._games.observe = lambda seat: seen.append(observe(seat)) or seen[-1]
    for _ in range(3):
        algorithm.train()
    # Each iteration is 16 turns of two observations, and one more to bootstrap from.
    acted_on = np.array(seen, float).reshape(3, 33, 32, 2)[:, 1:32:2].reshape(-1, 2)
    with_prior = np.sqrt(acted_on.var(0) + 1e-4 / len(acted_on) * (1 + acted_on.mean(0) ** 2))
    statistics = algorithm.network.observation_filter
    np.testing.assert_allclose(statistics.mean, [acted_on[:, 0].mean(), 0], rtol=1e-5)
    np.testing.assert_allclose(statistics.std, with_prior, rtol=1e-4)
