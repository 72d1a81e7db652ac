"""Seats and the parts of observations keep one order, whatever Python's hash seed."""

import pytest

from rllib_aprl.errors import InputError
from rllib_aprl.games import find_game
from rllib_aprl.games.own import order
from rllib_aprl.games.own.adapters import ParallelAdapter
from tests.ordered_games import MADE_HERE, NAMES, Compass
from tests.support import no_actions, started

GAMES = "tests.ordered_games"


def test_a_list_from_a_set_is_sorted_and_a_deliberate_order_beside_it_stays():
    game = find_game(f"{GAMES}:Compass(kind=from_set)")
    assert game.seat_names == tuple(sorted(NAMES))
    assert "".join(game.seats[0].observation_parts) == "zyxwvuts"
    batch = started(game.name)
    paid = batch.step(no_actions(batch)).terms
    assert [paid[seat]["reward"][0] for seat in game.seat_names] == [0, 1, 2, 3]


def test_keys_from_a_set_are_sorted_and_two_agents_in_a_deliberate_order_stay():
    game = find_game(f"{GAMES}:Compass(keys=from_set, size=2)")
    assert game.seat_names == ("north", "east")
    assert "".join(game.seats[0].observation_parts) == "stuvwxyz"


@pytest.mark.parametrize(
    ("name", "seats"), [("Plain", "white black red green blue"), ("wrapped", "a b c d e f g h")]
)
def test_an_order_that_is_written_out_or_wrapped_needs_no_second_process(monkeypatch, name, seats):
    monkeypatch.delattr(order, "subprocess")
    assert find_game(f"{GAMES}:{name}").seat_names == tuple(seats.split())


def test_a_set_itself_is_sorted():
    assert list(ParallelAdapter.spaces_of(Compass(kind="set"))) == sorted(NAMES)


def test_a_doubtful_order_is_refused_if_the_game_cannot_be_made_again():
    MADE_HERE.append(Compass())
    with pytest.raises(InputError, match=r"may come from a set.*pop from empty list.*Sort them"):
        find_game(f"{GAMES}:only_here")
