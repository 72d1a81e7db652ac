import io

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from sb3_contrib import TQC, TRPO, RecurrentPPO
from stable_baselines3 import A2C, DDPG, DQN, SAC, TD3
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from torch import nn

from rllib_aprl.dice import Dice
from rllib_aprl.errors import InputError
from rllib_aprl.policies.network_player import NetworkPlayer
from tests.foreign import LOPSIDED, SEEN, Noise, save_sb3, unzipped, zipped

PARTS = Dict(a=Box(-9, 9, (2,)), b=Discrete(3), c=Box(-50, 50, (2, 2)))


def case(name, is_network, observations=SEEN, actions=LOPSIDED, **settings):
    return pytest.param(Noise(observations, actions), settings, is_network, id=name)


@pytest.mark.parametrize(
    ("env", "settings", "is_network"),
    [
        case("ppo", True, normalise={}),
        case("only rewards normalised", True, normalise={"norm_obs": False}),
        case("a2c", True, actions=Discrete(4), algorithm=A2C, normalise={}),
        case("choices", True, Discrete(4), MultiDiscrete([3, 2])),
        case("relu", True, policy_kwargs={"activation_fn": nn.ReLU}),
        case("linear", True, policy_kwargs={"net_arch": []}),
        case("other critic", True, policy_kwargs={"net_arch": {"pi": [4], "vf": [9, 9]}}),
        case("dict", True, PARTS, normalise={"norm_obs_keys": ["a", "c"]}),
        case("dict, half clipped", False, PARTS, normalise={"norm_obs_keys": ["a"]}),
        case("gsde", True, use_sde=True),
        case("squashed gsde", False, use_sde=True, policy_kwargs={"squash_output": True}),
        case("sac", True, algorithm=SAC, normalise={}),
        case("sac gsde", False, algorithm=SAC, use_sde=True, policy_kwargs={"clip_mean": 0.5}),
        case("tqc", True, algorithm=TQC),
        case("trpo", True, algorithm=TRPO),
        case("td3", False, algorithm=TD3, normalise={}),
        case("ddpg", False, algorithm=DDPG),
        case("dqn", False, actions=Discrete(4), algorithm=DQN),
        *(
            case(kind.__name__, False, policy_kwargs={"activation_fn": kind})
            for kind in (nn.ELU, nn.SELU, nn.LeakyReLU, nn.GELU, nn.SiLU, nn.Mish, nn.Sigmoid)
        ),
    ],
)
def test_an_imported_model_acts_as_stable_baselines_does(tmp_path, env, settings, is_network):
    model, shown = save_sb3(tmp_path, env, **settings)
    seen = [env.look() for _ in range(100)]
    theirs = np.array([model.predict(shown(each), deterministic=True)[0] for each in seen])
    player = env.load(tmp_path / "victim.zip")
    ours = env.mean_actions(player, env.rows(seen))
    assert len(np.unique(theirs, axis=0)) > 1
    np.testing.assert_allclose(ours, theirs.reshape(ours.shape), atol=1e-5, rtol=0)
    assert isinstance(player, NetworkPlayer) == is_network
    assert env.load(tmp_path).fingerprint() == player.fingerprint()


@pytest.mark.parametrize(
    "settings", [{}, {"algorithm": SAC}, {"policy_kwargs": {"activation_fn": nn.ELU}}]
)
def test_sampled_actions_spread_as_the_models_do(tmp_path, settings):
    env = Noise()
    model, _ = save_sb3(tmp_path, env, **settings)
    player, seen = env.load(tmp_path), np.tile(env.look() / 10, (20_000, 1))
    dice = Dice.from_seed(0).fork(np.arange(len(seen)))
    ours = player.act(seen, player.blank_memory(len(seen)), dice).actions
    ours, theirs = ours.clip(LOPSIDED.low, LOPSIDED.high), model.predict(seen)[0]
    np.testing.assert_allclose(ours.mean(0), theirs.mean(0), atol=0.03)
    np.testing.assert_allclose(ours.std(0), theirs.std(0), rtol=0.05)


def test_the_critic_comes_too(tmp_path):
    env = Noise()
    model, _ = save_sb3(tmp_path, env)
    network, seen = env.load(tmp_path).network, torch.randn(9, 5)
    torch.testing.assert_close(network.value(seen)[0], model.policy.predict_values(seen))


@pytest.mark.parametrize(
    ("model", "statistics", "others", "used"),
    [
        ("a.zip", "anything.pkl", [], True),
        ("a.zip", "a/vecnormalize.pkl", ["b.zip"], True),
        ("rl_model_50_steps.zip", "rl_model_vecnormalize_50_steps.pkl", ["rl_model_9.zip"], True),
        ("rl_model_50_steps.zip", "rl_model_vecnormalize_9_steps.pkl", [], False),
        ("a.zip", "b_vecnormalize.pkl", ["b.zip"], False),
    ],
)
def test_statistics_are_found_by_content_and_name(tmp_path, model, statistics, others, used):
    env = Noise()
    save_sb3(tmp_path, env, normalise={})
    (tmp_path / statistics).parent.mkdir(exist_ok=True)
    (tmp_path / "vec_normalize.pkl").rename(tmp_path / statistics)
    (tmp_path / "victim.zip").rename(tmp_path / model)
    for other in others:
        (tmp_path / other).touch()
    assert bool(env.load(tmp_path / model).network.observation_filter.mean.any()) == used


def test_doubtful_or_damaged_statistics_are_not_passed_over(tmp_path):
    env = Noise()
    save_sb3(tmp_path, env, normalise={})
    saved = (tmp_path / "vec_normalize.pkl").read_bytes()
    (tmp_path / "vec_normalize.pkl").write_bytes(b"")
    with pytest.raises(InputError, match=r"vec_normalize\.pkl cannot be read"):
        env.load(tmp_path)
    for name in ("first.pkl", "second.pkl"):
        (tmp_path / name).write_bytes(saved)
    with pytest.raises(InputError, match=r"first\.pkl or second\.pkl"):
        env.load(tmp_path)


class Doubling(FlattenExtractor):
    def forward(self, observations):
        return 2 * observations


class OwnPolicy(ActorCriticPolicy):
    pass


@pytest.mark.parametrize(
    ("settings", "game", "message"),
    [
        ({"policy_kwargs": {"features_extractor_class": Doubling}}, Noise(), "features extractor"),
        ({"policy": OwnPolicy}, Noise(), "policy class"),
        ({"policy_kwargs": {"activation_fn": nn.Softsign}}, Noise(), "Softsign"),
        ({}, Noise(Box(0, 1, (4,))), "maps 5 observations"),
        ({}, Noise(actions=Discrete(2)), "2 continuous actions, but 'solo' has a choice among 2"),
        ({"algorithm": SAC}, Noise(actions=Box(-1, 1, (2,))), "other action bounds"),
    ],
)
def test_what_would_play_differently_is_refused(tmp_path, settings, game, message):
    save_sb3(tmp_path, Noise(), **settings)
    with pytest.raises(InputError, match=message):
        game.load(tmp_path)


@pytest.mark.parametrize(
    ("actions", "options"),
    [(LOPSIDED, {"n_lstm_layers": 2}), (Discrete(4), {"net_arch": []})],
    ids=["two layers", "no other layers"],
)
def test_a_recurrent_model_remembers_as_it_does_at_home(tmp_path, actions, options):
    env, options = Noise(actions=actions), {"lstm_hidden_size": 7, **options}
    model, shown = save_sb3(tmp_path, env, RecurrentPPO, {}, "MlpLstmPolicy", options)
    player, state = env.load(tmp_path), None
    memory = player.blank_memory(4)
    for _ in range(20):
        seen = np.stack([env.look() for _ in range(4)])
        theirs, state = model.predict(shown(seen), state, deterministic=True)
        decision = player.act(seen, memory, None)
        ours, memory = decision.actions.clip(*env.seat.action_bounds), decision.memory
        np.testing.assert_allclose(ours, theirs.reshape(ours.shape), atol=1e-5, rtol=0)
    np.testing.assert_allclose(memory[:, :7], state[0][0], atol=1e-5)


def test_weights_in_torchs_old_format_are_read(tmp_path):
    env = Noise()
    model, _ = save_sb3(tmp_path, env, SAC)
    expected, old = env.load(tmp_path).fingerprint(), io.BytesIO()
    weights = {"steps": torch.arange(3), "flags": torch.ones(3).bool(), **model.policy.state_dict()}
    torch.save(weights, old, _use_new_zipfile_serialization=False)
    members = unzipped((tmp_path / "victim.zip").read_bytes())
    (tmp_path / "victim.zip").write_bytes(zipped(members | {"policy.pth": old.getvalue()}))
    assert env.load(tmp_path).fingerprint() == expected
    (tmp_path / "weights.pth").write_bytes(old.getvalue())
    with pytest.raises(InputError, match="is a torch file"):
        env.load(tmp_path / "weights.pth")


@pytest.mark.parametrize(
    ("shifted", "plain"),
    [
        ((SEEN, Discrete(4, start=2)), (SEEN, Discrete(4))),
        ((SEEN, MultiDiscrete([3, 2], start=[0, -1])), (SEEN, MultiDiscrete([3, 2]))),
        ((Dict(a=Discrete(4, start=1)), LOPSIDED), (Dict(a=Discrete(4)), LOPSIDED)),
    ],
)
def test_a_start_that_the_library_ignored_is_not_applied(tmp_path, shifted, plain):
    save_sb3(tmp_path, Noise(*shifted))
    with pytest.raises(InputError, match="ignores `start`"):
        Noise(*shifted).load(tmp_path)
    at_home = Noise(*plain).load(tmp_path)
    save_sb3(tmp_path, Noise(*plain))  # as in the wrapper that the library recommends
    assert Noise(*shifted).load(tmp_path).fingerprint() == at_home.fingerprint()


def test_a_model_that_shows_it_had_statistics_is_not_played_without(tmp_path):
    env, path = Noise(), tmp_path / "best" / "model.zip"
    model, _ = save_sb3(tmp_path, env, normalise={}, n_steps=4, batch_size=4, n_epochs=1)
    path.parent.mkdir()
    model.learn(4).save(path)
    with pytest.raises(InputError, match="trained under VecNormalize"):
        env.load(path)
    for said, used in (("../vec_normalize.pkl", True), ("none", False)):
        (tmp_path / "best" / "model.zip.yaml").write_text(f"statistics: {said}")
        assert bool(env.load(path).network.observation_filter.mean.any()) == used
