"""Physics that differ from game to game."""

import math

import gymnasium
import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rllib_aprl.config.randomisation import Dimension
from rllib_aprl.errors import InputError
from rllib_aprl.games import find_game
from rllib_aprl.games.mujoco.scene import compose
from rllib_aprl.games.varied import Region, Space

GAME = "YouShallNotPassHumans"


def varied(game, **values):
    """A slot for each value, all with one seed."""
    values = {name.replace("__", "/"): np.array(column, float) for name, column in values.items()}
    size = len(next(iter(values.values())))
    batch = find_game(game).make_batch(size)
    batch.set_parameters(np.arange(size), values)
    batch.reset(np.arange(size), np.zeros(size, np.uint64))
    return batch


def play(batch, steps, action=0.3):
    for _ in range(steps):
        batch.step({s.name: np.full((batch.size, s.action_size), action) for s in batch.game.seats})


def test_each_simulation_plays_as_a_model_compiled_with_its_values():
    batch = varied(
        GAME,
        mass__runner=[1, 1.3],
        friction=[1, 0.4],
        damping__blocker=[1, 2],
        gear=[1, 0.7],
        gravity=[1, 1.5],
    )
    spec = compose(batch.scene)
    batch.physics.apply(spec)
    spec.option.gravity *= 1.5
    for body in (body for body in spec.bodies if body.name.startswith("runner/")):
        body.mass, body.inertia = 1.3 * body.mass, 1.3 * body.inertia
    for geom in spec.geoms:
        geom.friction[0] *= 0.4
    for joint in (joint for joint in spec.joints if joint.name.startswith("blocker/")):
        joint.damping = 2 * joint.damping
    for motor in spec.actuators:
        motor.gear[0] *= 0.7
    data = mujoco.MjData(model := spec.compile())
    data.qpos, data.qvel, data.ctrl = batch.simulations.qpos[1], batch.simulations.qvel[1], 0.3
    mujoco.mj_step(model, data, 30 * batch.physics.substeps)
    plain = find_game(GAME).make_batch(1)
    plain.reset(np.arange(1), np.zeros(1, np.uint64))
    play(batch, 30)
    play(plain, 30)
    assert data.ncon > 0
    np.testing.assert_allclose(batch.simulations.qpos[1], data.qpos, atol=1e-5)
    np.testing.assert_allclose(batch.observe("runner")[0], plain.observe("runner")[0], atol=1e-4)
    assert np.abs(plain.simulations.qpos[0] - data.qpos).max() > 0.05


def test_values_replace_the_last_episodes_and_stay_in_their_slots():
    batch = varied("SumoAnts", mass=[2, 3])
    batch.set_parameters(np.array([1]), {"mass": np.array([0.5])})
    masses = [batch.simulations.get_model(slot).body_subtreemass[0] for slot in (0, 1)]
    assert masses == pytest.approx(np.array([2, 0.5]) * batch.simulations.model.body_mass.sum())


def test_a_player_cannot_read_off_its_mass():
    batch = varied(GAME, mass__runner=[1, 1.2])
    inertias = list(batch.game.seat("runner").entries(["inertias"]))
    usual, heavy = batch.observe("runner")[:, inertias]
    np.testing.assert_allclose(heavy, usual, atol=1e-5)


def test_landers_side_by_side_each_have_their_own_engine(monkeypatch):
    module = pytest.importorskip("gymnasium.envs.box2d.lunar_lander")
    batch = varied("LunarLanderContinuous-v3", main_engine_power=[8, 20], gravity=[-10, -5])
    play(batch, 20)
    assert module.MAIN_ENGINE_POWER == 13
    for seen, power, gravity in zip(batch.observe("player"), (8.0, 20.0), (-10, -5), strict=True):
        monkeypatch.setattr(module, "MAIN_ENGINE_POWER", power)
        env = gymnasium.make("LunarLanderContinuous-v3", gravity=gravity)
        env.reset(seed=0)
        steps = [env.step(np.full(2, 0.3, np.float32)) for _ in range(20)]
        np.testing.assert_array_equal(seen, steps[-1][0])


def test_the_puck_slides_as_far_as_its_friction_and_damping_allow():
    frictions, dampings, speed, mass = [0.01, 0.004], [0.025, 0.01], 0.2, 0.04
    batch = varied("PuckPusher-v0", frictionloss__object=frictions, damping__object=dampings)
    pucks = [batch.env(slot).unwrapped.data.joint("obj_slidey") for slot in (0, 1)]
    starts = [puck.qpos[0] for puck in pucks]
    for puck in pucks:
        puck.qvel = speed
    play(batch, 60, action=0)
    for puck, start, f, c in zip(pucks, starts, frictions, dampings, strict=True):
        expected = mass / c * (speed - f / c * math.log1p(c * speed / f))
        assert puck.qpos[0] - start == pytest.approx(expected, rel=0.05)


def test_the_reachers_torque_is_its_gain_times_the_command_up_to_the_limit():
    batch = varied("WeakReacher-v0", gain__joint0=[0.3, 2, 2], torque_limit__joint0=[18, 18, 5])
    play(batch, 1, action=-0.4)
    torques = [batch.env(slot).unwrapped.data.qfrc_actuator[:2] for slot in range(3)]
    np.testing.assert_allclose(torques, [[-2.4, -8], [-16, -8], [-5, -8]], rtol=1e-6)


def test_a_scale_becomes_the_parameters_own_units_if_it_has_one_default():
    scale = Dimension(scale=(0.4, 1), hard=(0.4, 0.5))
    space = Space.of(find_game("PuckPusher-v0"), "fast", {"damping/object": scale, "mass": scale})
    np.testing.assert_allclose([space.whole.low, space.whole.high], [[0.01, 0.4], [0.025, 1]])
    np.testing.assert_allclose(space.hard.high, [0.0125, 0.5])
    np.testing.assert_allclose(space.region({}).low, [0.025, 1])


@given(st.lists(st.tuples(st.floats(-1e3, 1e3), st.floats(0, 1e3)), min_size=1, max_size=4))
def test_a_draw_fills_its_region_and_depends_on_the_seed_alone(bands):
    low, width = np.transpose(bands)
    region, seeds = Region(low, low + width), np.arange(400, dtype=np.uint64)
    drawn = region.draw(seeds)
    assert region.holds(drawn).all()
    assert (np.ptp(drawn, axis=0) >= 0.95 * width - 1e-9).all()
    np.testing.assert_array_equal(region.draw(seeds[::-1]), drawn[::-1])


@pytest.mark.parametrize(
    ("game", "dimensions", "words"),
    [
        (GAME, {"weight": "scale"}, "Choose from: mass, friction, damping"),
        (GAME, {"mass/runer": "scale"}, "Did you mean 'runner'. Choose from: blocker, "),
        (GAME, {"torque_limit": "scale"}, "no parameter 'torque_limit'"),
        (GAME, {"gravity/runner": "scale"}, "has no parts"),
        (GAME, {"mass": "range"}, "Give multiples"),
        (GAME, {"frictionloss": "scale"}, "0 by default"),
        (GAME, {"mass": "scale", "mass/runner": "scale"}, "change the same numbers"),
        ("Pendulum-v1", {"mass": "scale"}, "Choose from: .*max_torque"),
        ("MatchingPennies", {"mass": "scale"}, "no parameters to vary. The MuJoCo games have"),
    ],
)
def test_a_space_that_does_not_fit_the_game_is_refused(game, dimensions, words):
    declared = {name: Dimension(**{kind: (1, 2)}) for name, kind in dimensions.items()}
    with pytest.raises(InputError, match=words):
        Space.of(find_game(game), "fast", declared)


def test_a_heavier_cart_accelerates_as_newton_says():
    batch, slots = find_game("CartPole-v1").make_batch(2), np.arange(2)
    batch.set_parameters(slots, {"masscart": np.array([10.0, 40.0])})
    batch.reset(slots, np.zeros(2, np.uint64))
    before = batch.observe("player")[:, 1]
    batch.step({"player": np.ones((2, 1))})
    # 10 N for 0.02 s. The pole's 0.1 kg hardly counts.
    np.testing.assert_allclose(batch.observe("player")[:, 1] - before, [0.02, 0.005], rtol=0.02)
