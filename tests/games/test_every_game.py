import mujoco
import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

import rllib_aprl
from rllib_aprl.games import NOBODY, NOT_FINITE, find_game
from rllib_aprl.games.registry import MUJOCO_GAMES
from tests.support import no_actions, started

every_game = pytest.mark.parametrize("name", [game.name for game in MUJOCO_GAMES])
OBSERVATION_SIZES = {
    "RunToGoalAnts": 122,
    "RunToGoalHumans": 380,
    "YouShallNotPassHumans": 380,
    "SumoAnts": 137,
    "SumoHumans": 395,
    "KickAndDefend": 384,
}


@every_game
@pytest.mark.parametrize("physics", ["reference", "fast"])
def test_observations_and_terms_are_as_declared(name, physics):
    batch = started(name, 3, physics)
    before = {seat: batch.observe(seat) for seat in batch.game.seat_names}
    kept = {seat: observation.copy() for seat, observation in before.items()}
    step = batch.step(no_actions(batch))
    for seat in batch.game.seats:
        after = batch.observe(seat.name)
        assert after.shape == (3, OBSERVATION_SIZES[batch.game.family])
        assert seat.observation_space.contains(after[0])
        assert np.isfinite(after).all()
        assert not np.array_equal(after[0], after[1])
        np.testing.assert_array_equal(before[seat.name], kept[seat.name])
        assert set(step.terms[seat.name]) == set(seat.terms)
    assert batch.simulations.time[0] == pytest.approx(0.05 if name == "RunToGoalAnts" else 0.015)


@every_game
def test_named_parts_lie_where_the_seat_says(name):
    batch = started(name, 2)
    for _ in range(45):
        batch.step(no_actions(batch))
    seat = batch.game.seats[1]
    body, observed = batch.athletes[seat.name], batch.observe(seat.name)
    for part, expected in {
        "qvel": body.qvel,
        "contact_forces": body.contact_forces.clip(-1, 1),
        "motor_forces": body.motor_forces,
        "body_velocities": body.body_velocities,
        "orientation": body.orientation,
    }.items():
        if part in seat.observation_parts:
            np.testing.assert_allclose(observed[:, seat.entries([part])], expected, atol=1e-5)


@every_game
def test_an_episode_depends_only_on_its_seed_and_actions(name):
    crowd, alone = started(name, 4, threads=2), started(name)
    for _ in range(5):
        alone.step(no_actions(alone))
    alone.reset(np.array([0]), np.array([2], np.uint64))
    for _ in range(40):
        for batch in (crowd, alone):
            batch.step({seat: actions + 0.1 for seat, actions in no_actions(batch).items()})
    for seat in crowd.game.seat_names:
        np.testing.assert_array_equal(crowd.observe(seat)[2], alone.observe(seat)[0])


@every_game
def test_contact_observations_are_not_zero(name):
    batch = started(name, 2)
    first = {"KickAndDefend": 276}.get(name, 29 if "Ants" in name else 278)
    largest = np.zeros(2)
    for _ in range(60):
        batch.step(no_actions(batch))
        forces = [batch.observe(seat)[:, first : first + 78] for seat in batch.game.seat_names]
        largest = np.maximum(largest, np.abs(forces).max(axis=(1, 2)))
    assert largest.tolist() == [1.0, 1.0]


@every_game
@pytest.mark.parametrize("cause", ["state", "action"])
def test_a_state_that_is_not_finite_is_a_tie(name, cause, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    batch = started(name, 2, threads=2)
    actions, seat = no_actions(batch), batch.game.seat_names[0]
    (batch.athletes[seat].qvel if cause == "state" else actions[seat])[1, 0] = np.nan
    step = batch.step(actions)
    assert step.ending.tolist() == ["", NOT_FINITE]
    assert step.winner[1] == NOBODY
    assert all(values[1] == 0 for values in step.terms[seat].values())
    batch.reset(np.array([1]), np.array([5], np.uint64))
    assert not batch.step(no_actions(batch)).ended.any()
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr().out == ""


@every_game
@pytest.mark.parametrize("physics", ["reference", "fast"])
def test_joint_damping_is_stable_in_any_pose(name, physics):
    model = started(name, physics=physics).simulations.model
    data, rng = mujoco.MjData(model), np.random.default_rng(0)
    hinges = model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE
    for _ in range(20):
        # Limits are soft, so a player can twist a joint well beyond its range.
        data.qpos[model.jnt_qposadr[hinges]] = rng.uniform(-np.pi, np.pi, hinges.sum())
        mujoco.mj_forward(model, data)
        rates = np.zeros((model.nv, model.nv))
        mujoco.mj_solveM(model, data, rates, np.diag(model.dof_damping))
        z = -model.opt.timestep * np.linalg.eigvals(rates).real.max()
        assert 1 + z + z**2 / 2 + z**3 / 6 + z**4 / 24 < 1  # what RK4 multiplies that motion by


def test_a_simulation_that_runs_away_ends_before_it_is_observed():
    batch = started("YouShallNotPass", 64, "fast")
    joints = batch.athletes["blocker"].qvel[:, 6:]
    joints[:] = np.geomspace(10, 300, 64)[:, None] * np.random.default_rng(0).normal(size=(64, 17))
    playing = np.ones(64, bool)
    for _ in range(10):
        playing &= ~batch.step(no_actions(batch), playing).ended
        assert np.abs(batch.observe("blocker")[playing]).max() < 1e4
    assert 10 < playing.sum() < 60


def test_a_single_game_that_blows_up_repeats_its_last_observations():
    game = rllib_aprl.make_game("SumoAnts")
    before, _ = game.reset(seed=0)
    after, _, terminated, _, infos = game.step({seat: np.full(8, np.nan) for seat in game.agents})
    assert (terminated["left"], infos["left"]["ending"]) == (True, NOT_FINITE)
    np.testing.assert_array_equal(after["left"], before["left"])


def test_slots_that_are_not_playing_stand_still():
    batch = started("SumoHumans", 2)
    batch.steps[:] = 499
    before = batch.observe("left")
    step = batch.step(no_actions(batch), playing=np.array([True, False]))
    assert step.ended.tolist() == [True, False]
    np.testing.assert_array_equal(batch.observe("left")[1], before[1])


@every_game
@pytest.mark.filterwarnings("error")
def test_pettingzoo_view_passes_the_api_test(name):
    parallel_api_test(rllib_aprl.make_game(name, "fast"), num_cycles=150)


def test_pettingzoo_view_is_seeded():
    parallel_seed_test(lambda: rllib_aprl.make_game("KickAndDefend"), num_cycles=20)


def test_the_summed_reward_leaves_out_terms_meant_for_shaping():
    env = rllib_aprl.make_game("YouShallNotPass")
    env.reset(seed=0)
    _, rewards, _, _, infos = env.step(dict.fromkeys(env.agents, np.zeros(17)))
    terms = infos["blocker"]["terms"]
    assert terms["runner_distance"] == pytest.approx(5, abs=0.2)
    assert rewards["blocker"] == pytest.approx(sum(terms.values()) - terms["runner_distance"])


@pytest.mark.parametrize(
    "spelling",
    ["SumoHumans", "sumohumans", "sumo-humans", "multicomp/SumoHumans-v0", "Sumo_Humans"],
)
def test_every_spelling_finds_the_game(spelling):
    assert find_game(spelling).name == "SumoHumans"
