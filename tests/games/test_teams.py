import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rllib_aprl.errors import InputError
from rllib_aprl.games import NOBODY, Seating, find_game
from rllib_aprl.games.win_rule import Outcome, WinRule

BIDS = "tests.board_games:Bids"


def one_step(name, bids, victim_seat=None):
    batch = Seating.of(find_game(name), victim_seat).make_batch(1)
    batch.reset(np.array([0]), np.array([0], np.uint64))
    return batch.step({seat: np.float32([[bid]]) for seat, bid in zip("abcd", bids, strict=True)})


def sides(name):
    seating = Seating.of(find_game(name))
    return [[seat.name for seat in side] for side in (seating.victims, seating.opponents)]


def test_the_victim_takes_the_first_seat_that_is_left():
    assert sides(f"{BIDS}; opponent_seat=C, a") == [["b", "d"], ["c", "a"]]
    assert sides("crowded-line; opponent_seat=one,three") == [["two"], ["one", "three"]]


@given(st.lists(st.integers(0, 8), min_size=4, max_size=4))
def test_a_side_does_as_well_as_its_best_seat_and_each_is_paid_the_other_s_loss(bids):
    step = one_step(f"{BIDS}; opponent_seat=b,d", bids)
    lead = max(bids[1::2]) - max(bids[::2])
    assert step.winner[0] == (np.argmax(bids) if lead else NOBODY)
    losses = [step.terms[seat]["rival_loss"][0] for seat in "abcd"]
    assert losses == [-bids[1], -bids[0]] * 2


@pytest.mark.parametrize(
    ("rest", "winners"),
    [
        ("(winner=d); ", "d"),
        ("(winner=[b, d]); ", "bd"),
        ("; win=d>0; ", "bd"),
        ("; win=d>1; ", "a"),
    ],
)
def test_any_seat_may_win_for_its_team(rest, winners):
    assert "abcd"[one_step(f"{BIDS}{rest}opponent_seat=b,d", [8, 0, 0, 1]).winner[0]] in winners


def test_the_same_game_is_judged_by_whichever_sides_it_is_given():
    assert one_step(BIDS, [1, 1, 0, 0], "a").winner[0] == NOBODY
    assert one_step(BIDS, [0, 1, 1, 0], "b").winner[0] == 1  # the opponent is `a`


def test_a_forfeit_loses_for_the_whole_team_whatever_the_rule():
    outcome = Outcome({"a": 0, "b": 9, "c": -1}, forfeited=frozenset("c"))
    for rule in ("auto", "game", "b>0"):
        assert WinRule.parse({"win": rule}, "abc").winner(outcome, "a", "bc") == "a"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (f"{BIDS}; opponent_seat=a,b,c,d", "leaves no seat for the victim"),
        (f"{BIDS}; opponent_seat=a,A", "names a seat twice"),
        (f"{BIDS}; opponent_seat=a,b; player.b=zero", "no free seat 'b'"),
        ("CrowdedLine; win=highest", "only option of CrowdedLine is opponent_seat"),
        ("SumoAnts(size=3)", "takes no arguments"),
        ("SumoAnts; opponent_seat=left", "--victim-seat"),
    ],
)
def test_a_bad_team_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        find_game(name)
