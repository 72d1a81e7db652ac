"""A model that has been trained on here is loaded by its own library, and acts there as ours."""

import copy
import pickle
import zipfile

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from sb3_contrib import MaskablePPO
from stable_baselines3 import A2C, DQN, PPO, SAC

from rllib_aprl import files
from rllib_aprl.errors import InputError
from rllib_aprl.policies.exported import export_policy
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.policies.sb3_export import origin_of, sb3_files
from tests.foreign import SEEN, Noise, masked_space, save_sb3, shake, some_legal
from tests.policies.importers.test_sb3 import FOUR, PARTS, SCREEN, SMALL, case, cnn, predictions

pytestmark = pytest.mark.slow


def trained_on(folder, env, scale=0.1):
    """As `defend` leaves it: other weights, the same statistics, and the original beside them."""
    original = str(folder / "victim.zip")
    player = NetworkPlayer(copy.deepcopy(env.load(original).network))
    shake(player.network, scale)
    origin = origin_of(original, player, env.game, env.seat)
    export_policy(folder / "policy", player, env.game, env.seat, 1, None, origin)
    return player


def exported(folder, env):
    name, out = str(folder / "policy"), folder / "out" / "hardened.zip"
    for path, content in sb3_files(name, env.load(name), env.game, env.seat, out).items():
        files.write_bytes(path, content)
    return out


@pytest.mark.parametrize(
    ("env", "settings", "_"),
    [
        case("ppo", True, normalise={}),
        case("a2c", True, actions=FOUR, algorithm=A2C),
        case("choices", True, Discrete(4), MultiDiscrete([3, 2])),
        case("linear", True, policy_kwargs={"net_arch": []}),
        case("other critic", True, policy_kwargs={"net_arch": {"pi": [4], "vf": [9, 9]}}),
        case("dict", True, PARTS, normalise={"norm_obs_keys": ["a", "c"]}),
        case("gsde", True, use_sde=True),
        case("sac", True, algorithm=SAC, normalise={}),
        case("buttons", True, actions=MultiBinary(3)),
        case("flattened picture", True, SMALL, scale=0.01),
        cnn("cnn", SCREEN),
        cnn("cnn, two extractors", SCREEN, share_features_extractor=False),
        cnn("cnn, sac", SCREEN, algorithm=SAC),
        case(
            "pictures among other parts",
            True,
            Dict(a=Box(-9, 9, (2,)), b=SCREEN, c=Discrete(3)),
            policy_kwargs={"features_extractor_kwargs": {"cnn_output_dim": 6}},
            scale=0.03,
        ),
    ],
)
def test_its_library_loads_it_and_acts_as_we_do(tmp_path, env, settings, _):
    original, _ = save_sb3(tmp_path, env, **settings)
    player = trained_on(tmp_path, env, settings.get("scale", 0.3))
    for path in (tmp_path / "victim.zip", *tmp_path.glob("*.pkl")):
        path.unlink()  # the policy's folder is all that it needs
    model, seen = type(original).load(out := exported(tmp_path, env)), []
    seen = shown = [env.look() for _ in range(30)]
    if "normalise" in settings:
        statistics = pickle.loads(out.with_name("hardened_vecnormalize.pkl").read_bytes())
        shown = list(map(statistics.normalize_obs, seen))
    theirs, ours = predictions(model, shown), env.mean_actions(player, env.rows(seen))
    np.testing.assert_allclose(ours, theirs.reshape(ours.shape), atol=1e-5, rtol=0)
    assert not np.allclose(theirs, predictions(original, shown), atol=1e-3)
    np.testing.assert_allclose(env.mean_actions(env.load(out), env.rows(seen)), ours, atol=1e-5)


def test_a_gaussian_has_our_deviations_and_the_owner_s_critic_and_trains_on(tmp_path):
    original, _ = save_sb3(tmp_path, env := Noise())
    player = trained_on(tmp_path, env)
    model = PPO.load(exported(tmp_path, env), env=env, n_steps=64)
    assert torch.equal(model.policy.log_std, player.network.log_std)
    assert torch.equal(model.policy.value_net.weight, original.policy.value_net.weight)
    model.learn(64)
    assert not torch.equal(model.policy.log_std, player.network.log_std)


@pytest.mark.parametrize("whole", [True, False], ids=["with its mask", "on the observation alone"])
def test_a_maskable_ppo_gives_our_probabilities(tmp_path, whole):
    env = Noise(masked_space(SEEN), FOUR)
    save_sb3(tmp_path, env if whole else Noise(SEEN, FOUR), algorithm=MaskablePPO)
    player, legal = trained_on(tmp_path, env), some_legal(30, 4)
    policy = MaskablePPO.load(exported(tmp_path, env)).policy
    seen = [env.look() | {"action_mask": np.int8(mask)} for mask in legal]
    shown = (policy.obs_to_tensor(each if whole else each["observation"])[0] for each in seen)
    odds = (policy.get_distribution(*each).distribution.probs for each in zip(shown, legal))  # noqa: B905
    ours = player.probabilities(env.rows(seen), player.blank_memory(30), legal)
    np.testing.assert_allclose(ours, torch.cat(list(odds)).detach(), atol=1e-5, rtol=0)


def test_all_but_the_weights_goes_back_as_it_came(tmp_path):
    save_sb3(tmp_path, env := Noise())
    trained_on(tmp_path, env)
    old, new = map(zipfile.ZipFile, (tmp_path / "victim.zip", exported(tmp_path, env)))
    assert [name for name in old.namelist() if old.read(name) != new.read(name)] == ["policy.pth"]


def test_a_model_that_has_been_replaced_or_cannot_be_trained_is_no_origin(tmp_path):
    save_sb3(tmp_path, env := Noise(actions=FOUR), normalise={})
    player, name = trained_on(tmp_path, env), str(tmp_path / "victim.zip")
    assert sorted(origin_of(name, player, env.game, env.seat)) == ["model.zip", "vec_normalize.pkl"]
    for other in ({"normalise": {"epsilon": 1.0}}, {"algorithm": DQN}):
        save_sb3(tmp_path, env, **other)
        with pytest.raises(InputError, match="Export it as"):
            sb3_files(name, player, env.game, env.seat, tmp_path / "out.zip")


def test_a_stranger_s_policy_cannot_have_a_file_of_ours_written_out(tmp_path):
    save_sb3(tmp_path, env := Noise())
    trained_on(tmp_path, env)
    (tmp_path / "secret").write_text("a key")
    (tmp_path / "policy/origin/vec_normalize.pkl").symlink_to(tmp_path / "secret")
    assert list(exported(tmp_path, env).parent.iterdir()) == [tmp_path / "out/hardened.zip"]
