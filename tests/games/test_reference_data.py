"""The games against recordings made on MuJoCo 1.31."""

import json

import numpy as np
import pytest

from tests.support import recordings, started


@pytest.mark.parametrize(("species", "game"), [("humanoid", "SumoHumans"), ("ant", "SumoAnts")])
def test_bodies_have_the_legacy_inertia(reference_data, species, game):
    expected = json.loads((reference_data / "body_inertia.json").read_text())[species] * 2
    model = started(game).simulations.model
    np.testing.assert_allclose(model.body_mass[1:], [body["mass"] for body in expected], rtol=1e-5)
    np.testing.assert_allclose(
        np.sort(model.body_inertia[1:]), [body["principal_moments"] for body in expected], rtol=1e-5
    )


@pytest.fixture(scope="module")
def replay(reference_data):
    """Every recorded step that does not end its episode, played again from the recorded state."""
    seats = dict(zip(("left", "right"), recordings(reference_data), strict=True))
    rows = np.flatnonzero(~seats["left"]["episode_starts"][1:])
    batch = started("SumoAnts", len(rows), threads=2)
    for seat, recorded in seats.items():
        batch.athletes[seat].qpos[:] = recorded["obs"][rows, :15]
        batch.athletes[seat].qvel[:] = recorded["obs"][rows, 15:29]
    batch.radius[:] = seats["left"]["obs"][rows, 133]
    batch.steps[:] = 500 - seats["left"]["obs"][rows, 136]
    step = batch.step({seat: recorded["actions"][rows] for seat, recorded in seats.items()})
    return {
        "step": step,
        "airborne": np.all([r["obs"][rows, 2] > 1.6 for r in seats.values()], axis=0),
        "observed": np.stack([batch.observe(seat) for seat in seats]),
        "recorded": np.stack([r["obs"][rows + 1] for r in seats.values()]),
        "rewards": np.stack([batch.game.seat(seat).reward(step.terms[seat]) for seat in seats]),
        "recorded_rewards": np.stack([r["rewards"][rows] for r in seats.values()]),
    }


def test_one_step_reaches_the_recorded_velocities(replay):
    error = np.abs(replay["observed"] - replay["recorded"])[..., 15:29].max(axis=(0, 2))
    # With today's capsule inertia these are 1e-3 and 4e-3.
    assert np.median(error[replay["airborne"]]) < 1e-6
    assert np.median(error[~replay["airborne"]]) < 1e-3


def test_every_observation_entry_matches_the_recording(replay):
    error = np.abs(replay["observed"] - replay["recorded"])
    assert np.delete(np.quantile(error, 0.9, axis=(0, 1)), np.s_[15:107]).max() < 5e-3
    touching = replay["recorded"][..., 29:107] != 0
    assert touching.mean() > 0.02
    assert np.median(error[..., 29:107][touching]) < 0.02


def test_dense_rewards_match_the_recording(replay):
    error = np.abs(replay["rewards"] - replay["recorded_rewards"])
    assert np.median(error) < 1e-5
    assert np.quantile(error, 0.99) < 0.01


def test_no_episode_ends_before_the_recorded_one(replay):
    assert replay["step"].ended.mean() < 0.001
