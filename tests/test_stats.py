import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import binomtest

from rllib_aprl.stats import Moments, clustered_mean, wilson_interval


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
