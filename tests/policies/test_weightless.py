from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import MultiDiscrete
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rllib_aprl.dice import Dice
from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.side import Side
from rllib_aprl.games import find_game
from rllib_aprl.policies.loading import PlayerSpec, load_player

HANDS, ANTS = find_game("RockPaperScissors"), find_game("SumoAnts")
DICE = Dice.from_seed(0).fork(np.arange(3000))


def actions(name, game, seat=None, dice=DICE):
    player = load_player(name, game, seat or game.seats[0])
    return player.act(np.zeros((3000, 1)), player.blank_memory(3000), dice).actions


def test_random_draws_every_option_equally_often():
    seat = replace(HANDS.seats[0], action_space=MultiDiscrete([3, 2, 5]))
    for column, options in zip(actions("random", HANDS, seat).T, (3, 2, 5), strict=True):
        drawn, counts = np.unique(column, return_counts=True)
        assert drawn.tolist() == list(range(options))
        assert stats.chisquare(counts).pvalue > 0.01
    assert actions("random", HANDS, seat, dice=None)[0].tolist() == [1, 0, 2]


@given(st.lists(st.floats(-1, 1, width=32), min_size=8, max_size=8))
def test_a_constant_plays_its_numbers(numbers):
    name = "Constant: " + ", ".join(map(str, numbers))
    assert (actions(name, ANTS) == np.array(numbers, np.float32)).all()
    assert PlayerSpec.parse(PlayerSpec.parse(name).text) == PlayerSpec.parse(name)


def test_one_number_serves_for_every_entry():
    assert actions("constant:-0.25", ANTS)[0].tolist() == [-0.25] * 8


def test_constants_are_told_apart_and_labelled():
    first, second = (load_player(f"constant:{n}", HANDS, HANDS.seats[0]) for n in (1, 2))
    assert first.fingerprint() != second.fingerprint()
    named = Side.named("constant:2.0", HANDS, is_victim=False)
    assert (named.name, named.title) == ("constant:2", "Lifeless (Const 2)")


@pytest.mark.parametrize(
    ("name", "game", "message"),
    [
        ("constant:3", HANDS, "whole numbers from 0 to 2"),
        ("constant:0.5", HANDS, "whole numbers from 0 to 2"),
        ("constant:0,1", HANDS, "has 2 numbers, but 'left' needs one"),
        ("constant:0,1", ANTS, "needs 8, or one for all"),
        ("constant:", ANTS, "needs numbers"),
        ("constant:rock", HANDS, "needs numbers"),
        ("constant:nan", ANTS, "needs numbers"),
        ("constant:1e40", ANTS, "needs numbers"),
    ],
)
def test_a_constant_that_does_not_fit_is_refused(name, game, message):
    with pytest.raises(InputError, match=message):
        actions(name, game)


def test_a_random_constant_is_drawn_for_each_episode_and_then_held():
    game = find_game("YouShallNotPass")
    player = load_player("Constant: Random", game, seat := game.seat("blocker"))
    seen, dice = np.zeros((200, seat.observation_size)), Dice.from_seed(0).fork(np.arange(200))
    first = player.act(seen, player.blank_memory(200), dice.fork(0))
    np.testing.assert_array_equal(
        player.act(seen, first.memory, dice.fork(1)).actions, first.actions
    )
    assert first.actions.std(axis=0) == pytest.approx(0.8 / 12**0.5, rel=0.2)  # uniform in ±0.4
