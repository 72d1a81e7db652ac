import pytest
from hypothesis import given
from hypothesis import strategies as st

from rllib_aprl.config import load_config
from rllib_aprl.config.variants import Annealed
from rllib_aprl.rollout import Episode
from rllib_aprl.training.schedules import annealer, factor


def episodes(*lengths, sparse=0.0):
    return [Episode(0, 0, n, None, "", False, {"me": sparse}, {"me": 0.0}) for n in lengths]


def conditional(start=1.0, **condition):
    return annealer(start, Annealed(anneal_when=condition))


@given(progress=st.floats(0, 1), fraction=st.floats(0.01, 1))
def test_a_linear_annealer_reaches_zero_at_its_fraction(progress, fraction):
    value = annealer(0.5, Annealed(anneal_fraction=fraction)).value(progress)
    assert value == pytest.approx(0.5 * (1 - min(1, progress / fraction)))


def test_a_fraction_of_zero_is_zero_throughout_and_none_is_constant():
    assert annealer(1, Annealed(anneal_fraction=0)).value(0) == 0
    assert annealer(0.5, Annealed()).value(1) == 0.5


def test_a_condition_looks_at_its_window_once_it_has_waited():
    value = conditional(metric="length", threshold=100, window=2, min_wait=3, decay=0.5)
    seen = []
    for lengths in [(500, 500), (1,), (1, 1), (150, 60), (500, 500), (500,)]:
        value.observe(episodes(*lengths), "me")
        seen.append(value.value(0))
    assert seen == [1, 0.5, 0.5, 0.25, 0.25, 0.125]


def test_a_condition_gives_up_waiting_and_stops_at_its_end():
    value, seen = conditional(max_wait=2, decay=0.5, end=0.3), []
    for _ in range(9):
        value.observe(episodes(1, sparse=-1), "me")
        seen.append(value.value(0))
    assert seen == [1, 1, 0.5, 0.5, 0.5, 0.3, 0.3, 0.3, 0.3]


@pytest.mark.parametrize(
    ("schedule", "update", "expected"),
    [
        ("constant", 900, 1),
        ("linear", 1, 1),
        ("linear", 251, 0.75),
        ("step", 398, 1),
        ("step", 399, 0.8),
        ("step", 799, 0.64),
    ],
)
def test_schedules_count_updates_from_one(schedule, update, expected):
    config = load_config("paper", ["ppo.batch=128", "steps=128_000"])
    assert factor(schedule, 128 * (update - 1), config) == pytest.approx(expected)


def test_after_search_is_level_until_the_search_ends_and_then_falls_to_zero():
    config = load_config("paper", ["steps=1000", "search.steps=800"])
    factors = [factor("after_search", steps, config) for steps in (0, 800, 850, 1000, 1100)]
    assert factors == [1, 1, 0.75, 0, 0]
    assert factor("after_search", 999, load_config("statue", ["steps=1000"])) == 1
