import pytest

import rllib_aprl
from rllib_aprl.games.names import read_arguments, values_of


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("(map=8x8, slippery=false)", {"map": "8x8", "slippery": False}),
        ("(a=1_000, b=0x1f, c=1e3, d=2e-1)", {"a": 1000, "b": 31, "c": 1e3, "d": 0.2}),
        ("(text='size=8x8', rate=1_0.5)", {"text": "size=8x8", "rate": 10.5}),
    ],
)
def test_a_word_may_begin_with_a_digit(text, values):
    assert values_of(read_arguments(text)[0]) == values


def test_an_object_is_not_taken_for_a_name():
    with pytest.raises(rllib_aprl.InputError, match="__main__:callable"):
        rllib_aprl.score(read_arguments, victim="zero", opponent="zero")
