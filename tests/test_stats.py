import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import binomtest

from rllib_aprl.stats import Moments, clustered_mean, paired_interval, wilson_interval


@given(st.integers(0, 1000), st.integers(0, 1000).map(lambda n: n or 1), st.booleans())
def test_wilson_interval_equals_scipys(some, others, swap):
    successes = others if swap else some
    expected = binomtest(successes, some + others).proportion_ci(method="wilson")
    assert wilson_interval(successes, some + others) == pytest.approx(tuple(expected), abs=1e-12)


@given(arrays(float, (12, 3), elements=st.floats(-1e3, 1e3)), st.integers(1, 11))
def test_pooled_moments_are_those_of_the_whole(rows, cut):
    pooled = Moments.of(rows[:cut]).pooled(Moments.of(rows[cut:]))
    assert pooled.count == 12
    np.testing.assert_allclose(pooled.mean, rows.mean(axis=0), atol=1e-9)
    np.testing.assert_allclose(pooled.variance, rows.var(axis=0), atol=1e-7)


def test_a_clustered_interval_is_students_over_equal_clusters():
    means = np.array([1.0, 2.0, 6.0, 3.0])
    values = np.repeat(means, 2) + np.tile([-5, 5], 4)
    interval = scipy.stats.ttest_1samp(means, 0).confidence_interval()
    assert clustered_mean(values, np.repeat([7, 3, 9, 1], 2)) == pytest.approx((3, *interval))
    assert np.isnan(clustered_mean(values, np.zeros(8, int))[1:]).all()


@pytest.mark.parametrize("count", [10, 30, 100, 1000])
@pytest.mark.parametrize(
    ("values", "chances", "reach"),
    [
        ([-1, 0, 1], [0.25, 0.5, 0.25], 1),  # two players' wins
        ([-1, 0, 1], [0.0, 0.98, 0.02], 1),  # where one wins rarely, and the other never
        ([-1, 0, 1], [0.01, 0.09, 0.9], 1),
        ([-9, -1, 1, 3], [0.05, 0.45, 0.3, 0.2], 0),  # chips, of which no bound is known
    ],
)
def test_a_paired_interval_covers_at_its_stated_rate(count, values, chances, reach):
    samples = np.random.default_rng(count).choice(np.float64(values), (1000, count), p=chances)
    low, high = np.transpose([paired_interval(sample, reach=reach) for sample in samples])
    truth = np.dot(values, chances)
    assert np.mean((low <= truth) & (truth <= high)) >= 0.935  # 0.95, less this test's own noise


def test_with_many_episodes_a_paired_interval_is_hardly_wider_than_students():
    differences = np.random.default_rng(0).normal(0.1, 1, 2000)
    students = scipy.stats.ttest_1samp(differences, 0).confidence_interval()
    assert paired_interval(differences) == pytest.approx(tuple(students), abs=0.002)
