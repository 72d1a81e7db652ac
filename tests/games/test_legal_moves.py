import numpy as np
import pytest
from gymnasium.spaces import Discrete, MultiBinary, MultiDiscrete
from hypothesis import given
from hypothesis import strategies as st

import rllib_aprl
from rllib_aprl.errors import InputError, RunError
from rllib_aprl.games import find_game
from rllib_aprl.games.legal_moves import read_mask
from rllib_aprl.games.own import describing
from rllib_aprl.games.spaces import are_legal, plain_seat
from tests.board_games import Doors
from tests.support import started

DOORS = "tests.board_games:Doors"


def mean_return(game):
    result = rllib_aprl.score(game, victim="random", opponent="random", episodes=12)
    return np.mean([episode.sparse_returns["p"] for episode in result.episodes])


def allowed(actions, mask):
    return read_mask(plain_seat("", "", Discrete(1), actions), mask).astype(int).tolist()


@pytest.mark.parametrize("moves", ["one", "side by side", "tuple"])
@pytest.mark.parametrize("place", ["observation", "nested", "info"])
def test_random_keeps_to_a_mask_wherever_it_is(place, moves):
    name = f"{DOORS}(place={place}, moves={moves!r})"
    assert mean_return(name) == 6
    batch = started(name)
    if (entries := batch.game.seat("p").legal_entries) is not None:
        np.testing.assert_array_equal(batch.observe("p")[:, entries], batch.legal("p"))
    assert (entries is None) == (place == "info")


def test_another_key_may_be_named_and_a_mask_may_be_ignored():
    assert mean_return(f"{DOORS}(key=action_masks)") == 6
    assert mean_return(f"{DOORS}(key=Open, place=info); action_mask=Open") == 6
    assert mean_return(f"{DOORS}(key=Open, place=info)") < 3
    assert mean_return(f"{DOORS}; action_mask=none") < 3


@pytest.mark.parametrize("calm_steps", [0, 3])
@pytest.mark.parametrize(("key", "is_found"), [("Open", False), ("action_mask", True)])
def test_a_game_that_fails_without_a_mask_is_asked_for_its_key(
    key, is_found, calm_steps, monkeypatch
):
    step = Doors.step

    def refuse(game, actions):
        game.calls = getattr(game, "calls", 0) + 1
        if game.calls > calm_steps:
            raise ValueError("That door is shut.")
        return step(game, actions)

    monkeypatch.setattr(Doors, "step", refuse)
    with pytest.raises(rllib_aprl.AprlError, match="That door is shut") as raised:
        mean_return(f"{DOORS}(key={key}, place=info)")
    assert ("; action_mask=KEY" in str(raised.value)) != is_found


def test_a_mask_that_comes_late_is_found_or_else_asked_for(monkeypatch):
    batch = started(f"{DOORS}(place=info, after=4)")
    counts = []
    for _ in range(6):
        counts.append(batch.legal("q").sum())
        batch.step(dict.fromkeys("pq", np.zeros((1, 1))))
    assert counts == [4, 4, 4, 4, 1, 1]
    monkeypatch.setattr(describing, "_STEPS_TO_FIND_A_MASK", 1)
    with pytest.raises(RunError, match=r"step 5 .* Add '; action_mask=action_mask'"):
        mean_return(f"{DOORS}(place=info, after=5)")
    assert (
        find_game(f"{DOORS}(place=info, after=5); action_mask=action_mask").seats[0].has_legal_moves
    )


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        ([1, 1, 0], "3 entries, for 4 options"),
        ([0, 2, 3, 1], "more than 0s and 1s"),
        ("x", "not an array"),
    ],
)
def test_a_mask_that_does_not_fit_is_refused(mask, message):
    with pytest.raises(InputError, match=f"'p' a bad action mask: .*{message}.*action_mask=none"):
        find_game(f"{DOORS}(place=info, mask={mask!r})")


def test_where_nothing_is_allowed_anything_is():
    assert allowed(Discrete(3), [0, 0, 0]) == [1, 1, 1]
    assert allowed(MultiDiscrete([2, 3]), ([0, 0], [0, 1, 0])) == [1, 1, 0, 1, 0]


def test_buttons_take_a_mask_in_each_usual_form():
    assert allowed(MultiBinary(3), [0, 1, 2]) == [1, 0, 0, 1, 1, 1]  # Gymnasium's
    assert allowed(MultiBinary(2), [1, 0, 0, 1]) == [1, 0, 0, 1]  # MaskablePPO's
    assert allowed(MultiBinary(2), [True, False]) == [1, 1, 1, 0]


@given(st.lists(st.lists(st.booleans(), min_size=1).filter(any), min_size=1, max_size=4))
def test_what_gymnasium_samples_under_a_mask_is_legal(entries):
    space, mask = (
        MultiDiscrete([len(each) for each in entries], seed=0),
        tuple(map(np.int8, entries)),
    )
    legal = np.array([allowed(space, mask)], bool)
    assert legal.sum() == sum(map(sum, entries))
    assert are_legal(np.float32([space.sample(mask)]), legal, tuple(space.nvec))
