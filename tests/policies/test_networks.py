import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import softmax
from scipy.stats import entropy
from torch.distributions import kl_divergence

from rllib_aprl.games import Seat
from rllib_aprl.games.base import Picture
from rllib_aprl.policies.distributions import density, legal_in, masked
from rllib_aprl.policies.encoders import EncoderSpec
from rllib_aprl.policies.networks import ActorCritic, NetworkSpec, _recur


def seeing(shape, before=0, after=0, channels_first=False, parts=None, **options):
    sizes = {"before": before, "screen": int(np.prod(shape)), "after": after}
    size = sum(sizes.values())
    pictures = (Picture(before, shape, channels_first),)
    seat = Seat("a", Box(0, 255, (size,)), Discrete(3), (), (), (), sizes, pictures=pictures)
    torch.manual_seed(0)
    usual = {"action_size": 1, "choices": (3,), "hidden": (16,), "observation_clip": 5}
    encoder = EncoderSpec.default(seat, parts)
    return ActorCritic(NetworkSpec(observation_size=size, encoder=encoder, **usual | options))


def rows_for(network, *games):
    size = network.architecture.observation_size
    return torch.randint(256, (*games, size), dtype=torch.uint8)


@settings(max_examples=25)
@given(st.integers(1, 170), st.integers(1, 170), st.integers(1, 4), st.booleans())
def test_the_default_convolutions_see_every_pixel_and_stay_small(height, width, colours, first):
    shape = (colours, height, width) if first else (height, width, colours)
    network = seeing(shape, channels_first=first)
    encoder = network.policy.encoder
    for weights in encoder.parameters():
        torch.nn.init.constant_(weights, 0.01)
    row = torch.ones(1, height * width * colours, requires_grad=True)
    features = encoder(row)
    features.sum().backward()
    assert (row.grad > 0).all()
    assert features.shape[1] <= 512


def test_bytes_stay_bytes_and_play_as_floats_do():
    network = seeing((20, 12, 3))
    rows = rows_for(network, 4)
    assert network.read(rows) is rows
    assert torch.equal(network.distribution(rows)[0], network.distribution(rows.float())[0])


def test_both_orders_of_axes_show_the_same_picture():
    last, first = seeing((20, 12, 3)), seeing((3, 20, 12), channels_first=True)
    rows = rows_for(last, 4)
    turned = rows.reshape(4, 20, 12, 3).permute(0, 3, 1, 2).flatten(1)
    torch.testing.assert_close(last.distribution(rows)[0], first.distribution(turned)[0])


@pytest.mark.parametrize(("parts", "others"), [(None, [0, 1, -1]), (["screen", "after"], [-1])])
def test_other_entries_are_scaled_and_join_after_the_convolutions(parts, others):
    network = seeing((10, 10, 1), before=2, after=1, parts=parts)
    network.observation_filter.std.fill_(100)
    rows = rows_for(network, 4)
    features = network.policy.encoder(network.read(rows))
    assert features.shape[1] == 32 * 3 * 3 + len(others)
    torch.testing.assert_close(features[:, -len(others) :], rows[:, others] / 100)


def test_a_sequence_of_pictures_is_played_as_its_steps_are():
    network = seeing((10, 10, 1), lstm=4)
    rows, memory = rows_for(network, 2, 3), torch.zeros(2, 8)
    together, _ = network.policy(rows, memory, torch.zeros(2, 3))
    for step in range(3):
        logits, memory = network.distribution(rows[:, step], memory)
        torch.testing.assert_close(logits, together[:, step])


@given(st.lists(st.booleans(), min_size=5, max_size=5).filter(any))
def test_illegal_options_leave_the_distribution_over_the_others(allowed):
    spec = NetworkSpec(
        hidden=(), observation_size=1, action_size=1, observation_clip=None, choices=(5,)
    )
    legal, logits = torch.tensor(allowed), torch.linspace(-1, 2, 5).requires_grad_()
    old = masked(torch.linspace(1, 0, 5), legal)
    policy = density(spec, logits, legal_in(old))
    p, q = (softmax(each.detach().numpy()[allowed]) for each in (logits, old))
    divergence = kl_divergence(density(spec, old), policy)
    assert policy.entropy().item() == pytest.approx(entropy(p), abs=1e-5)
    assert divergence.item() == pytest.approx(entropy(q, p), abs=1e-5)
    (policy.entropy() + divergence).backward()
    assert logits.grad.isfinite().all()
    assert not logits.grad[~legal].any()


@given(arrays(bool, (2, 3, 12), elements=st.sampled_from([False] * 9 + [True])))
def test_a_sequence_through_an_lstm_equals_its_steps_in_turn(flags):
    torch.manual_seed(0)
    starts, waits = torch.tensor(flags)
    lstm, features, first = torch.nn.LSTMCell(4, 5), torch.randn(3, 12, 4), torch.randn(3, 10)
    outputs, last = _recur(lstm, features, first, starts.float(), ~waits)

    memory, expected = first, []
    for step in range(12):
        memory = memory * ~starts[:, step, None]
        state = lstm(features[:, step], memory.chunk(2, dim=1))
        expected.append(state[0])
        memory = torch.where(waits[:, step, None], memory, torch.cat(state, dim=1))
    expected = torch.stack(expected, dim=1)
    torch.testing.assert_close((outputs, last), (expected, memory))
    slopes = (torch.autograd.grad(each.sum(), lstm.weight_hh) for each in (outputs, expected))
    torch.testing.assert_close(*slopes, atol=1e-4, rtol=1e-4)
