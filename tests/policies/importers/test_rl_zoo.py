"""The folders of RL Baselines Zoo and RL Baselines3 Zoo."""

import pickle
from collections import OrderedDict
from types import SimpleNamespace

import boto3
import numpy as np
import pytest
import yaml
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from rllib_aprl.errors import InputError
from rllib_aprl.policies.exported import export_policy
from tests.foreign import Noise, follow_advice, save_sb3, sb2_file, sb2_weights, shake


def write_config(folder, **settings):
    folder.mkdir(exist_ok=True)
    (folder / "config.yml").write_text(yaml.dump(OrderedDict(n_timesteps=1e5, **settings)))


@pytest.mark.parametrize(
    ("settings", "clip"),
    [
        (None, 10),
        ({"normalize": True}, 10),
        ({"normalize": "{'norm_obs': True, 'clip_obs': 4}"}, 4),
        ({"normalize": "dict(norm_obs=False, norm_reward=True)"}, None),
        ({"normalize": {"norm_obs": False}}, None),
        ({}, None),
    ],
)
def test_statistics_in_a_models_folder_are_used_if_its_config_allows(tmp_path, settings, clip):
    (tmp_path / "Hop-v1.pkl").write_bytes(sb2_file("list", sb2_weights()))
    for name, mean in (("Hop-v1", 1.0), ("Skip-v1", 2.0)):
        (tmp_path / name).mkdir()
        moments = SimpleNamespace(mean=np.full(5, mean), var=np.ones(5))
        (tmp_path / name / "obs_rms.pkl").write_bytes(pickle.dumps(moments))
    if settings is not None:
        write_config(tmp_path / "Hop-v1", **settings)
    scaler = Noise().load(tmp_path / "Hop-v1.pkl").network.observation_filter
    assert (scaler.clip, scaler.mean.tolist()) == (clip, [float(bool(clip))] * 5)


@pytest.fixture
def run(tmp_path):
    """A training run's folder, and what a model in it does with and without its statistics."""
    env = Noise()
    model, shown = save_sb3(tmp_path, env, normalise={})
    write_config(tmp_path / "Hop-v1", normalize=True)
    (tmp_path / "vec_normalize.pkl").rename(tmp_path / "Hop-v1" / "vecnormalize.pkl")
    for name in ("Hop-v1", "best_model", "rl_model_500_steps"):
        model.save(tmp_path / f"{name}.zip")
    seen = np.stack([env.look() for _ in range(20)])

    def assert_plays(name, normalised=True):
        theirs = model.predict(shown(seen) if normalised else seen, deterministic=True)[0]
        ours = env.mean_actions(env.load(tmp_path / name), seen)
        np.testing.assert_allclose(ours, theirs, atol=1e-5)

    return assert_plays


def test_snapshots_share_the_runs_statistics_unless_they_have_their_own(tmp_path, run):
    for name in ("Hop-v1.zip", "best_model.zip", "rl_model_500_steps.zip"):
        run(name)
    run("victim.zip", normalised=False)
    own = VecNormalize(DummyVecEnv([Noise]), norm_obs=False)
    own.save(tmp_path / "rl_model_vecnormalize_500_steps.pkl")
    run("rl_model_500_steps.zip", normalised=False)
    run("best_model.zip")


def test_statistics_that_the_config_asks_for_must_be_there(tmp_path, run):
    (tmp_path / "Hop-v1" / "vecnormalize.pkl").unlink()
    with pytest.raises(InputError, match="no statistics lie beside it"):
        run("best_model.zip")


def test_a_snapshot_between_two_runs_must_be_told_which_is_its_own(tmp_path, run):
    (tmp_path / "Skip-v1").mkdir()
    VecNormalize(DummyVecEnv([Noise])).save(tmp_path / "Skip-v1" / "vecnormalize.pkl")
    with pytest.raises(InputError, match="could go with") as refusal:
        run("best_model.zip")
    follow_advice(refusal.value)
    run("best_model.zip")


def test_a_wrapper_that_changes_the_play_must_be_in_the_game(tmp_path, run):
    harmless = [{"rl_zoo3.wrappers.DelayedRewardWrapper": {"delay": 2}}]
    write_config(tmp_path / "Hop-v1", normalize=True, env_wrapper=harmless)
    run("best_model.zip")
    wrappers = [*harmless, "rl_zoo3.wrappers.MaskVelocityWrapper"]
    write_config(tmp_path / "Hop-v1", normalize=True, env_wrapper=wrappers)
    with pytest.raises(InputError, match="trained in MaskVelocityWrapper") as refusal:
        run("best_model.zip")
    follow_advice(refusal.value)
    run("best_model.zip")


def test_frames_are_stacked_as_in_training_and_by_a_runs_copy_too(tmp_path):
    env = Noise()
    scaler = VecNormalize(DummyVecEnv([lambda: env]))
    for _ in range(20):
        scaler.reset()
    scaler.training, games = False, VecFrameStack(scaler, 3)
    model = PPO("MlpPolicy", games, policy_kwargs={"net_arch": [8]})
    shake(model.policy, 0.1)
    model.save(tmp_path / "ppo-Hop-v1.zip")  # laid out as on the Hugging Face Hub
    scaler.save(tmp_path / "vec_normalize.pkl")
    write_config(tmp_path, normalize=True, frame_stack=3)
    original = env.load(tmp_path)
    export_policy(tmp_path / "copy", original, env.game, env.seat, None)
    for player in (original, env.load(tmp_path / "copy")):
        assert player.fingerprint() == original.fingerprint()
        stacked, memory = games.reset(), player.blank_memory(1)
        for _ in range(5):
            theirs = model.predict(stacked, deterministic=True)[0]
            decision = player.act(scaler.get_original_obs(), memory, None)
            ours, memory = decision.actions.clip(*env.seat.action_bounds), decision.memory
            np.testing.assert_allclose(ours, theirs, atol=1e-5)
            stacked = games.step(theirs)[0]


def test_a_model_on_s3_brings_its_folder(aws, tmp_path, run):
    client = boto3.client("s3")
    client.create_bucket(Bucket="lab")
    for name in ("Hop-v1.zip", "Hop-v1/config.yml", "Hop-v1/vecnormalize.pkl"):
        client.upload_file(str(tmp_path / name), "lab", f"ppo/{name}")
    expected = Noise().load(tmp_path / "Hop-v1.zip").fingerprint()
    assert Noise().load("s3://lab/ppo/Hop-v1.zip").fingerprint() == expected
