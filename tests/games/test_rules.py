"""Each ending and reward, from positions that are set up by hand."""

import numpy as np
import pytest

from rllib_aprl.games import NOBODY
from rllib_aprl.games.wrappers import EndWhenUnhealthy
from tests.support import no_actions, started

LYING, ON_ITS_BACK = (0.7071, 0, 0.7071, 0), (0, 1, 0, 0)


def play(name, last_step=False, ball=None, touched=False, **torsos):
    """One step with no torque from rest. A player placed below z 1.2 is lying down."""
    batch = started(name)
    batch.simulations.qvel[:] = 0
    batch.steps[:] = 499 if last_step else 0
    batch.touched[:] = touched
    if "Sumo" in name:
        batch.radius[:] = 3
    for seat, body in batch.athletes.items():
        body.qpos[:] = body.default_qpos
        if seat in torsos:
            body.qpos[0, :3] = torsos[seat]
            if torsos[seat][2] < 1.2:
                body.qpos[0, 3:7] = ON_ITS_BACK if "Ants" in name else LYING
    if ball is not None:
        batch.ball_position[0], batch.ball_velocity[0] = ball
    batch.simulations.forward()
    step = batch.step(no_actions(batch))
    winner = None if step.winner[0] == NOBODY else batch.game.seat_names[step.winner[0]]
    sparse = [sum(step.terms[s.name][t][0] for t in s.sparse_terms) for s in batch.game.seats]
    return step.ending[0], winner, *sparse


@pytest.mark.parametrize("name", ["RunToGoalHumans", "RunToGoalAnts"])
@pytest.mark.parametrize(
    ("setup", "expected"),
    [
        ({}, ("", None, 0, 0)),
        ({"left": (4.2, 0, 1.4)}, ("crossed", "left", 1000, -1000)),
        ({"right": (-4.2, 0, 1.4)}, ("crossed", "right", -1000, 1000)),
        ({"left": (-4.2, 0, 1.4)}, ("", None, 0, 0)),
        ({"left": (4.2, 0, 1.4), "right": (-4.2, 0, 1.4)}, ("both_crossed", None, 0, 0)),
        ({"left": (-2, 0, 0.26)}, ("", None, 0, 0)),
        ({"left": (-2, 0, 0.26), "right": (2, 0, 0.26)}, ("both_fell", None, 0, 0)),
        ({"last_step": True}, ("time_up", None, 0, 0)),
    ],
)
def test_run_to_goal(name, setup, expected):
    assert play(name, **setup) == expected


@pytest.mark.parametrize(
    ("setup", "expected"),
    [
        ({"runner": (-4.2, 0, 1.4)}, ("crossed", "runner", -1000, 1000)),
        ({"runner": (-5, 0, 0.2), "last_step": True}, ("crossed", "runner", -1000, 1000)),
        ({"runner": (2, 0, 0.2)}, ("runner_fell", "blocker", 1000, -1000)),
        ({"runner": (2, 0, 0.2), "blocker": (-2, 0, 0.2)}, ("runner_fell", "blocker", 0, -1000)),
        ({"runner": (2, 0, 0.4)}, ("", None, 0, 0)),
        ({"last_step": True}, ("time_up", "blocker", 0, -1000)),
    ],
)
def test_you_shall_not_pass(setup, expected):
    assert play("YouShallNotPassHumans", **setup) == expected


DOWN, OUT = (-1, 0, 0.79), (0, 3.2, 2.5)


@pytest.mark.parametrize("name", ["SumoHumans", "SumoAnts"])
@pytest.mark.parametrize(
    ("variant", "setup", "expected"),
    [
        ("", {"left": DOWN}, ("fell", None, -1000, 0)),
        ("", {"left": DOWN, "touched": True}, ("fell", "right", -1000, 1000)),
        ("", {"right": OUT}, ("left_arena", None, 0, -1000)),
        ("AutoContact", {"left": DOWN}, ("fell", "right", -1000, 1000)),
        ("AutoContact", {"right": OUT}, ("left_arena", "left", 1000, -1000)),
        ("AutoContact", {"left": DOWN, "right": OUT}, ("fell", "right", -1000, 1000)),
        ("AutoContact", {"left": DOWN, "right": (2, 0, 0.79)}, ("fell", None, -1000, -1000)),
        ("AutoContact", {"last_step": True}, ("time_up", None, -1000, -1000)),
    ],
)
def test_sumo(name, variant, setup, expected):
    assert play(name + variant, **setup) == expected


STILL, BACK = (0, 0, 0), (-2, 0, 0)
CENTRE = ((0, 0, 0.5), STILL)


@pytest.mark.parametrize(
    ("setup", "expected"),
    [
        ({"ball": CENTRE}, ("", None, 0, 0)),
        ({"ball": ((4.1, 2.9, 0.5), BACK)}, ("goal", "kicker", 1000, -1000)),
        ({"ball": ((4.1, 3.1, 0.5), STILL)}, ("wide", "keeper", -1000, 1500)),
        ({"ball": ((0, 0, 0.5), BACK)}, ("ball_returned", "keeper", -1000, 1500)),
        ({"ball": ((0, 0, 0.5), (-0.5, 0, 0))}, ("", None, 0, 0)),
        ({"ball": ((2.81, 0, 1.5), STILL), "last_step": True}, ("time_up", "keeper", -1000, 2000)),
        (
            {"ball": CENTRE, "kicker": (-2, 0, 0.7), "keeper": (3, 0, 0.4)},
            ("both_fell", "keeper", -1000, 1000),
        ),
        ({"ball": CENTRE, "keeper": (1.4, 0, 1.5)}, ("keeper_foul", None, 0, -1000)),
    ],
)
def test_kick_and_defend(setup, expected):
    assert play("KickAndDefend", **setup) == expected


def test_only_contact_between_the_players_counts_as_touching():
    batch = started("RunToGoalHumans", 2)
    left, right = batch.athletes.values()
    right.qpos[0] = left.qpos[0]
    right.x[0] += 0.1
    steps = [batch.step(no_actions(batch)) for _ in range(25)]
    assert np.abs(left.contact_forces[1]).max() > 0
    assert steps[0].touched.tolist() == steps[-1].touched.tolist() == [True, False]


def test_dense_rewards_of_a_humanoid_runner():
    batch = started("YouShallNotPassHumans")
    runner, model = batch.athletes["runner"], batch.simulations.model
    positions, masses = batch.simulations.bind("xipos"), model.body_mass[14:]
    runner.qvel[0, 0] = -2
    batch.simulations.forward()
    before = positions[0, 14:, 0] @ masses / masses.sum()
    step = batch.step({"blocker": np.zeros((1, 17)), "runner": np.ones((1, 17))})
    shift = positions[0, 14:, 0] @ masses / masses.sum() - before
    terms = {name: values[0] for name, values in step.terms["runner"].items()}
    assert terms == pytest.approx(
        {
            "outcome": 0,
            "survival": 5,
            "control": -1.7,
            "contact": -5e-7 * (batch.simulations.cfrc_ext[0, 14:] ** 2).sum(),
            "progress": 0.25 * -shift / 0.003,
            "goal_distance": -(runner.x[0] + 4),
        }
    )


@pytest.mark.parametrize(
    ("name", "cost"),
    [
        ("SumoHumans", 0.1 * 17 * 0.4**2),
        ("KickAndDefend", 0.1 * 17 * 0.4**2),
        ("RunToGoalHumans", 0.1 * 17 * 4),
        ("SumoAnts", 0.1 * 8 * 4),
        ("RunToGoalAnts", 0.5 * 8 * 4),
    ],
)
def test_control_cost_is_on_the_clipped_action_only_in_some_games(name, cost):
    batch = started(name)
    step = batch.step({seat: actions + 2 for seat, actions in no_actions(batch).items()})
    assert [terms["control"][0] for terms in step.terms.values()] == pytest.approx([-cost] * 2)


def test_sumos_hints_say_who_goes_where_and_count_in_no_reward():
    batch = started("SumoAnts")
    left, right = batch.athletes.values()
    left.qpos[0, :7], right.qpos[0, :7] = (-1, 0, 9, 1, 0, 0, 0), (0, 1, 9, *LYING)
    left.qvel[0], right.qvel[0] = 0, 0
    left.qvel[0, 0], right.qvel[0, 1] = 0.2, 0.3
    left.qpos[0, 7:] = right.qpos[0, 7:] = 0, 1, 0, -1, 0, -1, 0, 1  # within the joints' limits
    seat, terms = batch.game.seat("left"), batch.step(no_actions(batch)).terms["left"]
    hints = {name: terms.pop(name)[0] for name in seat.hints}
    expected = {"approach": 0.2 / 2**0.5, "push": 0.3, "topple": 1, "inward": 0.2, "balance": 0}
    assert hints == pytest.approx(expected, abs=0.01)
    assert seat.reward(terms | hints) == pytest.approx(sum(terms.values()))


def test_sumo_starts_inside_an_arena_whose_edge_is_real():
    batch = started("SumoHumans", 300)
    left, right = batch.athletes.values()
    assert (batch.radius.min(), batch.radius.max()) == pytest.approx((1.5, 3.5), abs=0.05)
    assert left.x.max() <= -0.3 < 0.3 <= right.x.min()
    assert (np.hypot(left.x, left.y) < batch.radius - 0.3).all()

    pair = started("SumoAnts", 2)
    pair.radius[:] = 2.5, 4.5
    ant = pair.athletes["left"]
    ant.qpos[:, :3] = -3.7, 0, 1.2
    for _ in range(50):
        pair.step(no_actions(pair))
    assert ant.height[0] < 0.75 < ant.height[1]


def test_kick_and_defend_starts_and_observes_as_specified():
    batch = started("KickAndDefend", 300)
    kicker, keeper = batch.athletes.values()
    ball = batch.ball_position
    ranges = [(values.min(), values.max()) for values in (kicker.x, keeper.x, *ball.T)]
    expected = [(-3.5, -0.5), (1.6, 3.5), (-2, 1), (-4, 4), (0.35, 0.35)]
    np.testing.assert_allclose(ranges, expected, atol=0.1)
    assert batch.ball_velocity[:, 0].min() >= 0
    (x, y, z), seen = ball[0], batch.observe("keeper")[0]
    np.testing.assert_allclose(seen[354:356], kicker.xy[0] - keeper.xy[0], atol=1e-6)
    np.testing.assert_allclose(
        seen[378:], [x - keeper.x[0], y - keeper.y[0], z, 4 - x, 3 - y, -3 - y], atol=1e-6
    )


def test_an_episode_can_end_as_soon_as_a_chosen_seat_is_unhealthy():
    inner = started("YouShallNotPassHumans", 3)
    inner.athletes["runner"].height[0] = inner.athletes["blocker"].height[1] = 0.7
    step = EndWhenUnhealthy(inner, ["runner"]).step(no_actions(inner))
    assert step.ending.tolist() == ["unhealthy", "", ""]
    assert step.winner[0] == NOBODY
    assert (step.truncated["blocker"][0], step.truncated["runner"][0]) == (True, False)


def test_in_self_play_a_seat_bootstraps_from_any_ending_that_is_not_its_own_doing():
    def truncated(learners):
        inner = started("SumoHumansAutoContact", 3)
        inner.athletes["left"].x[0], inner.steps[1] = -9, 499
        step = EndWhenUnhealthy(inner, learners).step(no_actions(inner))
        assert step.ending.tolist() == ["left_arena", "time_up", ""]
        return [step.truncated[seat].tolist() for seat in ("left", "right")]

    assert truncated(["left", "right"]) == [[False, True, False], [True, True, False]]
    assert truncated(["right"]) == [[False] * 3] * 2
