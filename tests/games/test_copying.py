import numpy as np
import pytest

from rllib_aprl.errors import InputError
from rllib_aprl.games import GAMES, find_game
from rllib_aprl.games.wrappers import BatchWrapper
from tests.support import no_actions, started


def random_actions(batch, rng):
    return {
        seat.name: rng.uniform(*seat.action_bounds, (batch.size, seat.action_size))
        for seat in batch.game.seats
    }


def elsewhere(name, size, physics="fast"):
    batch = find_game(name).make_batch(size, physics)
    batch.reset(np.arange(size), np.arange(size, dtype=np.uint64) + 99)
    batch.step(no_actions(batch))
    return batch


def assert_same_view(first, second):
    for seat in first.game.seat_names:
        np.testing.assert_array_equal(first.observe(seat), second.observe(seat))


@pytest.mark.parametrize("name", GAMES)
def test_a_copy_goes_on_exactly_as_the_original(name):
    original, copy, rng = started(name, 2, "fast"), elsewhere(name, 2), np.random.default_rng(0)
    for _ in range(45):  # long enough to land, so that contact forces are observed
        original.step(random_actions(original, rng))
    original.steps[0] = 490 if original.game.seats[0].dense_terms else 190
    copy.copy_from(original)
    assert_same_view(original, copy)
    for _ in range(10):
        actions = random_actions(original, rng)
        expected, step = original.step(actions), copy.step(actions)
        np.testing.assert_equal(vars(step), vars(expected))
        assert_same_view(original, copy)
    assert step.ended[0]


@pytest.mark.parametrize("name", ["SumoAnts", "CrowdedLine"])
def test_a_copy_shares_nothing_with_the_original(name):
    original, copy = started(name, 2, "fast"), elsewhere(name, 2)
    copy.copy_from(original)
    copy.step(no_actions(copy))
    assert_same_view(original, started(name, 2, "fast"))


def test_a_copy_remembers_that_the_wrestlers_touched():
    original, copy = started("SumoAnts", 2, "fast"), elsewhere("SumoAnts", 2)
    original.touched[:] = True, False
    original.athletes["left"].x[:] = 10
    copy.copy_from(original)
    assert copy.step(no_actions(copy)).winner.tolist() == [1, -1]


def test_a_copy_remembers_that_the_keeper_touched_the_ball():
    original, copy = started("KickAndDefend", 2, "fast"), elsewhere("KickAndDefend", 2)
    original.ball_position[0] = original.athletes["keeper"].qpos[0, :3] + (-0.2, 0, 0)
    original.step(no_actions(original))
    original.ball_position[:] = 5, 4.5, 1
    copy.copy_from(original)
    assert copy.step(no_actions(copy)).terms["keeper"]["touch_bonus"].tolist() == [500, 0]


def test_a_copy_forgets_that_it_had_blown_up():
    copy = elsewhere("SumoAnts", 1)
    assert copy.step({seat: a + np.nan for seat, a in no_actions(copy).items()}).ended[0]
    copy.copy_from(started("SumoAnts", 1, "fast"))
    assert not copy.step(no_actions(copy)).ended[0]


@pytest.mark.parametrize(("ours", "theirs"), [(0, 1), (1, 0), (2, 1)])
def test_wrappers_on_either_side_are_seen_through(ours, theirs):
    copy, original = elsewhere("CrowdedLine", 2), started("CrowdedLine", 2)
    for _ in range(ours):
        copy = BatchWrapper(copy)
    for _ in range(theirs):
        original = BatchWrapper(original)
    copy.copy_from(original)
    assert_same_view(original, copy)


@pytest.mark.parametrize(("name", "size"), [("MatchingPennies", 1), ("RockPaperScissors", 2)])
def test_an_unequal_batch_is_refused(name, size):
    with pytest.raises(InputError, match=f"{size} of {name}"):
        started("MatchingPennies", 2).copy_from(started(name, size))
