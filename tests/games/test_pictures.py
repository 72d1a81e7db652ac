import tracemalloc

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.spaces import Box, Discrete

import rllib_aprl
from rllib_aprl.errors import InputError
from rllib_aprl.games import find_game
from rllib_aprl.games.base import Picture
from rllib_aprl.games.spaces import observation_in, observation_row, plain_seat
from tests import board_games

SCREEN = "tests.board_games:Screen"


def seat_for(space):
    return plain_seat("'a'", "a", space, Discrete(2))


@pytest.mark.parametrize(
    ("shape", "pictures"),
    [
        ((168, 168, 4), [Picture(0, (168, 168, 4))]),
        ((4, 84, 84), [Picture(0, (4, 84, 84), channels_first=True)]),
        ((4, 84, 84, 1), [Picture(0, (4, 84, 84), channels_first=True)]),
        ((32, 20), [Picture(0, (32, 20, 1))]),
        ((2, 16, 16, 3), [Picture(0, (16, 16, 3)), Picture(768, (16, 16, 3))]),
        ((6, 7, 2), []),
        ((8, 8, 111), []),
        ((4096,), []),
    ],
)
def test_which_bytes_are_pictures(shape, pictures):
    seat = seat_for(Box(0, 255, shape, np.uint8))
    assert list(seat.pictures) == pictures
    assert seat.observation_space.dtype == (np.uint8 if pictures else np.float32)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32])
def test_a_large_board_is_not_a_picture(dtype):
    assert seat_for(Box(0, 1, (19, 19, 17), dtype)).pictures == ()


@pytest.mark.parametrize(
    ("beside", "start", "dtype"),
    [(None, 0, np.uint8), ("bytes", 3, np.uint8), ("floats", 3, np.float32)],
)
def test_a_row_holds_the_game_s_own_picture(beside, start, dtype):
    batch = find_game(f"{SCREEN}(beside={beside})").make_batch(1)
    batch.reset(np.array([0]), np.array([4], np.uint64))
    seat, (row,) = batch.game.seat("p"), batch.observe("p")
    space, seen = seat.original_spaces[0], board_games.Screen(beside=beside).reset(4)[0]["p"]
    assert (seat.pictures, row.dtype) == ((Picture(start, (20, 24, 3)),), dtype)
    np.testing.assert_array_equal(row, spaces.flatten(space, seen).astype(dtype))
    assert observation_in(space, row) in space


def test_a_picture_is_copied_once_as_bytes():
    space = Box(0, 255, (168, 168, 4), np.uint8)
    picture = space.sample().transpose(1, 0, 2)
    tracemalloc.start()
    row = observation_row(space, picture, np.uint8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * picture.size
    np.testing.assert_array_equal(row, picture.ravel())


def test_fractions_are_not_rounded_to_bytes_in_silence():
    with pytest.raises(ValueError, match="whole numbers from 0 to 255"):
        observation_row(Box(0, 255, (16, 16), np.uint8), np.full((16, 16), 0.5), np.uint8)


def test_the_limits_say_what_would_fit():
    with pytest.raises(InputError, match="pictures of 2,764,800 bytes, and the limit is 1,048,576"):
        seat_for(Box(0, 255, (720, 1280, 3), np.uint8))
    with pytest.raises(InputError, match=r"112,896 numbers.*Box\(0, 255, shape, np.uint8\)"):
        seat_for(Box(0, 1, (168, 168, 4)))


def test_buttons_are_choices_of_two():
    result = rllib_aprl.score(SCREEN, victim="constant:1,0,1,1", opponent="zero", episodes=2)
    assert result.episodes[0].sparse_returns == {"p": 3, "q": 0}
    seat = find_game(SCREEN).seat("p")
    assert (seat.choices, seat.layout.endswith("MultiBinary(2, 2) actions")) == ((2,) * 4, True)
