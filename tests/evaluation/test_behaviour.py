"""Code that leaves things to unseeded chance is judged by how its answers are distributed."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rllib_aprl.evaluation.behaviour import has_changed

EPISODES = np.repeat(np.arange(128), 5)


def tries(rng, chances, episodes=EPISODES):
    """Each episode has a mood of its own, so that its steps are not independent."""

    def attempt():
        moods = rng.normal(size=128)[episodes]
        return np.column_stack([rng.choice(3, len(episodes), p=chances), moods])

    return attempt


@given(st.integers(0, 2**32), st.floats(0, 1), st.integers(1, len(EPISODES)))
def test_chance_is_not_taken_for_a_change(seed, share, rows):
    episodes = EPISODES[:rows]
    attempt = tries(np.random.default_rng(seed), [share, 1 - share, 0], episodes)
    assert not has_changed(np.stack([attempt(), attempt()]), attempt, episodes)


@given(st.integers(0, 2**32))
def test_other_odds_are_noticed_through_the_noise(seed):
    rng = np.random.default_rng(seed)
    before, after = tries(rng, [1 / 3] * 3), tries(rng, [0.95, 0.05, 0])
    assert has_changed(np.stack([before(), before()]), after, EPISODES)


@given(st.integers(0, len(EPISODES) - 1))
def test_in_repeatable_code_one_step_counts_and_rounding_does_not(row):
    then = np.random.default_rng(0).normal(size=(len(EPISODES), 2))
    now = then.astype(np.float32) * (1 + 1e-6)
    assert not has_changed(np.stack([then, then]), lambda: now, EPISODES)
    now[row, 1] += 0.1
    assert has_changed(np.stack([then, then]), lambda: now, EPISODES)
