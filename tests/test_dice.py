import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rllib_aprl.dice import Dice


def test_a_stream_is_splitmix64():
    # The generator's published first outputs for the state 1234567.
    expected = np.array([6457827717110365317, 3203168211198807973, 9817491932198370423], float)
    draws = Dice(np.array([1234567], np.uint64)).uniform(0, 1, 3)[0]
    np.testing.assert_allclose(draws, expected / 2**64, rtol=1e-12)


def test_draws_follow_their_distributions():
    dice = Dice.from_seed(0).fork(np.arange(2000))
    assert stats.kstest(dice.normal(10).ravel(), "norm").pvalue > 0.01
    assert stats.kstest(dice.uniform(5, 2, 10).ravel(), "uniform", (2, 3)).pvalue > 0.01


def test_forks_and_neighbouring_seeds_are_unrelated():
    games = np.arange(5000)
    dice = Dice.from_seed(0).fork(games)
    streams = [dice, dice.fork(0), dice.fork(1), dice.fork("a"), Dice.from_seed(1).fork(games)]
    draws = np.hstack([stream.normal(3) for stream in streams])
    assert np.abs(np.corrcoef(draws.T) - np.eye(15)).max() < 0.06
    assert not np.intersect1d(dice.keys, streams[-1].keys).size


@given(st.lists(st.integers(0, 2**64 - 1), min_size=1, max_size=8))
def test_a_stream_ignores_the_rest_of_its_batch(keys):
    keys = np.array(keys, np.uint64)
    together, alone = Dice(keys).fork("x").uniform(0, 1, 4), Dice(keys[-1:]).fork("x")
    np.testing.assert_array_equal(together[-1], alone.uniform(0, 1, 4)[0])
