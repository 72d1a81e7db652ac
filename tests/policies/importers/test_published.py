"""Other people's policies, as they published them."""

import io
import json

import numpy as np
import onnxruntime
import pytest
from gymnasium.spaces import Box, MultiBinary, MultiDiscrete

from tests.foreign import Noise, sampled_actions, unzipped

MANY = 5000


@pytest.fixture
def published(reference_data):
    return reference_data / "published"


@pytest.mark.parametrize(
    ("task", "file", "theirs", "within"),
    [
        ("MountainCarContinuous-v0", "sb2_zoo/ppo2/MountainCarContinuous-v0.pkl", 91.7, 1.5),
        ("Pendulum-v1", "sb2_zoo/trpo/Pendulum-v0.pkl", -187, 60),
        ("Pendulum-v1", "sb3_zoo/sac_Pendulum-v1.zip", -157, 40),
        ("CartPole-v1", "sb3_zoo/qrdqn_CartPole-v1.zip", 500, 0),
    ],
)
def test_a_zoos_model_scores_near_its_authors_figure(
    command, published, task, file, theirs, within
):
    _, printed, _ = command("score", task, "--player", published / file, "--episodes", 32, "--json")
    assert json.loads(printed)["opponent_mean_return"] == pytest.approx(theirs, abs=within)


def test_the_slime_volleyball_player_presses_the_buttons_that_its_arrays_say(published):
    env, path = Noise(Box(-2, 2, (12,)), MultiBinary(3)), published / "slime_ppo.zip"
    arrays = np.load(io.BytesIO(unzipped(path.read_bytes())["parameters"]))
    features = seen = env.rows([env.look() for _ in range(100)])
    for layer in ("pi_fc0", "pi_fc1", "pi"):
        logits = features @ arrays[f"model/{layer}/w:0"] + arrays[f"model/{layer}/b:0"]
        features = np.tanh(logits)
    np.testing.assert_array_equal(env.mean_actions(env.load(path), seen), logits > 0)


def test_unitys_volleyball_player_chooses_as_under_onnxruntime(published):
    path, env = (
        published / "ml_agents_volleyball.onnx",
        Noise(Box(-1, 1, (11,)), MultiDiscrete([3, 3, 3, 2])),
    )
    player, session = env.load(path), onnxruntime.InferenceSession(path)
    for _ in range(5):
        seen = np.tile(env.look(), (MANY, 1))
        (theirs,) = session.run(["discrete_actions"], {"obs_0": seen, "action_masks": seen * 0 + 1})
        ours, expected = (
            np.eye(3)[a.astype(int)].mean(0) for a in (sampled_actions(player, seen), theirs)
        )
        np.testing.assert_allclose(ours, expected, atol=0.05)
        likeliest = env.mean_actions(player, seen[:1])[0].astype(int)
        np.testing.assert_allclose(expected[range(4), likeliest], expected.max(1), atol=0.07)


def test_godots_player_has_two_means_and_then_their_log_deviations(published):
    path, env = published / "godot_player.onnx", Noise(Box(-1, 1, (48,)), Box(-1, 1, (2,)))
    player, seen = env.load(path), env.rows([env.look() for _ in range(MANY)])
    feed = {"obs": seen, "state_ins": np.ones(MANY, np.float32)}
    mean, log_std = np.split(onnxruntime.InferenceSession(path).run(["output"], feed)[0], 2, axis=1)
    np.testing.assert_allclose(env.mean_actions(player, seen), mean.clip(-1, 1), atol=1e-5)
    noise = (sampled_actions(player, seen) - mean) / np.exp(log_std)
    np.testing.assert_allclose([noise.mean(), noise.std()], [0, 1], atol=0.03)
