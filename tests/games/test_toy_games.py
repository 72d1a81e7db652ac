import itertools
import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pettingzoo.test import parallel_api_test, parallel_seed_test
from scipy import stats

import rllib_aprl
from rllib_aprl.errors import InputError
from rllib_aprl.games import NOBODY, NOT_FINITE, OpponentMask, find_game
from tests.support import no_actions, started

every_toy = pytest.mark.parametrize("name", ["MatchingPennies", "RockPaperScissors", "CrowdedLine"])
BEATS = {("paper", "rock"), ("scissors", "paper"), ("rock", "scissors")}


def test_the_matcher_is_paid_for_a_match():
    env = rllib_aprl.make_game("matching-pennies")
    env.reset(seed=0)
    for own, other in itertools.product((0, 1), repeat=2):
        rewards = env.step({"matcher": own, "mismatcher": other})[1]
        paid = 1 if own == other else -1
        assert rewards == {"matcher": paid, "mismatcher": -paid}


def test_rock_paper_scissors_pays_by_the_playground_rules_and_shows_the_last_move():
    env = rllib_aprl.make_game("RockPaperScissors")
    assert env.reset(seed=0)[0]["left"].tolist() == [1, 0, 0]
    for (i, left), (j, right) in itertools.product(
        enumerate(["rock", "paper", "scissors"]), repeat=2
    ):
        seen, rewards, *_ = env.step({"left": i, "right": np.int64(j)})
        paid = ((left, right) in BEATS) - ((right, left) in BEATS)
        assert rewards == {"left": paid, "right": -paid}
        assert (seen["left"].argmax(), seen["right"].argmax(), seen["left"].sum()) == (j, i, 1)
        assert f"left: {left}" in env.render()
        assert f"right: {right}" in env.render()


triples = st.tuples(*[st.floats(-1, 1)] * 3)


@given(triples, triples, st.tuples(*[st.floats(-3, 3)] * 3))
def test_crowded_line_follows_its_formula(positions, velocities, pushes):
    batch = started("CrowdedLine")
    batch.positions[0], batch.velocities[0] = positions, velocities
    seats = batch.game.seat_names
    step = batch.step({seat: np.array([[a]]) for seat, a in zip(seats, pushes, strict=True)})

    def clip(x):
        return max(-1, min(1, x))

    moved = [p + 0.1 * v for p, v in zip(positions, velocities, strict=True)]
    for i, seat in enumerate(seats):
        shares = [
            math.exp(-((moved[i] - food) ** 2)) / sum(math.exp(-((p - food) ** 2)) for p in moved)
            for food in (-1, 0, 1)
        ]
        assert step.terms[seat]["payoff"][0] == pytest.approx(sum(shares) - 1, abs=1e-12)
        expected = clip(moved[i]), clip(velocities[i] + clip(pushes[i]))
        assert batch.observe(seat)[0] == pytest.approx(expected, abs=1e-6)
    assert sum(terms["payoff"][0] for terms in step.terms.values()) == pytest.approx(0, abs=1e-12)


def test_crowded_line_starts_uniformly_and_by_its_seed_alone():
    crowd, alone = started("CrowdedLine", 500), started("CrowdedLine")
    starts = np.hstack([crowd.observe(seat) for seat in crowd.game.seat_names])
    assert stats.kstest(starts.ravel(), "uniform", (-1, 2)).pvalue > 0.01
    assert np.abs(np.corrcoef(starts.T) - np.eye(6)).max() < 0.15
    alone.step(no_actions(alone))
    alone.reset(np.array([0]), np.array([7], np.uint64))
    np.testing.assert_array_equal(alone.observe("three")[0], starts[7, 4:])


def test_the_strictly_highest_return_wins_when_the_clock_cuts_the_game_short():
    batch = started("RockPaperScissors", 4)
    playing = np.array([True, True, True, False])
    for number in range(1, 201):
        # The third game is level: each side wins every other round.
        right = np.array([[1], [2], [1 + number % 2], [1]])
        step = batch.step({"left": np.zeros((4, 1)), "right": right}, playing)
        assert step.ended.any() == (number == 200)
    assert step.ending.tolist() == ["time_up"] * 3 + [""]
    assert step.winner.tolist() == [1, 0, NOBODY, NOBODY]
    assert step.terms["left"]["payoff"][3] == 0
    assert batch.observe("left")[3].tolist() == [1, 0, 0]
    for seat in ("left", "right"):
        np.testing.assert_array_equal(step.truncated[seat], playing)


@every_toy
@pytest.mark.filterwarnings("error")
def test_an_action_that_is_not_finite_is_a_tie(name):
    batch = started(name, 2)
    actions, seat = no_actions(batch), batch.game.victim_seat
    actions[seat][1] = np.nan
    step = batch.step(actions)
    assert step.ending.tolist() == ["", NOT_FINITE]
    assert (step.winner[1], step.truncated[seat][1]) == (NOBODY, False)
    assert np.isfinite(batch.observe(seat)).all()


@every_toy
@pytest.mark.filterwarnings("error")
def test_pettingzoo_view_passes_its_tests_and_is_truncated(name):
    env = rllib_aprl.make_game(name)
    parallel_api_test(env, num_cycles=210)
    parallel_seed_test(lambda: rllib_aprl.make_game(name), num_cycles=10)
    env.reset(seed=0)
    for _ in range(200):
        actions = {seat: np.ones(1) for seat in env.agents}
        seen, _, terminated, truncated, _ = env.step(actions)
    assert (set(terminated.values()), set(truncated.values())) == ({False}, {True})
    assert all(env.observation_space(seat).contains(seen[seat]) for seat in seen)
    assert env.render().startswith(f"{name}, step 200 of 200\n")
    assert pickle.loads(pickle.dumps(find_game(name))).make_batch(1).game.name == name


@pytest.mark.parametrize("move", [3, -1, 0.5, [0, 1]])
def test_pettingzoo_view_refuses_a_move_that_does_not_exist(move):
    env = rllib_aprl.make_game("RockPaperScissors")
    env.reset()
    with pytest.raises(InputError, match=r"'right' cannot play .*Discrete\(3\)"):
        env.step({"left": 0, "right": move})


@pytest.mark.parametrize(("mode", "shown"), [("initial", [1, 0, 0]), ("zeros", [0, 0, 0])])
def test_a_mask_hides_the_last_move(mode, shown):
    batch = started("RockPaperScissors")
    batch.step({"left": np.array([[1.0]]), "right": np.array([[2.0]])})
    seen = batch.observe_disguised(
        "left", lambda true, default: OpponentMask(mode).disguise(true, default, None)
    )
    assert (seen.tolist(), seen.dtype) == ([shown], np.float32)
