import importlib
import io
import pickle
import shutil
import sys

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from sb3_contrib import ARS, QRDQN, TQC, TRPO, CrossQ, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor, NatureCNN
from torch import nn

from rllib_aprl.dice import Dice
from rllib_aprl.errors import InputError
from rllib_aprl.policies.exported import export_policy
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.policies.trust import trusting_code
from tests.foreign import (
    LOPSIDED,
    SEEN,
    Noise,
    assert_samples_as_it_tells,
    masked_space,
    sampled_actions,
    save_sb3,
    some_legal,
    unzipped,
    zipped,
)

pytestmark = pytest.mark.slow

PARTS = Dict(a=Box(-9, 9, (2,)), b=Discrete(3), c=Box(-50, 50, (2, 2)))
SCREEN, SMALL = Box(0, 255, (36, 44, 3), np.uint8), Box(0, 255, (4, 5, 3), np.uint8)
FOUR = Discrete(4)


def case(name, is_network, observations=SEEN, actions=LOPSIDED, **settings):
    return pytest.param(Noise(observations, actions), settings, is_network, id=name)


def cnn(name, observations, actions=LOPSIDED, algorithm=PPO, **options):
    options["features_extractor_kwargs"] = {"features_dim": 16}
    settings = {"algorithm": algorithm, "policy": "CnnPolicy", "policy_kwargs": options}
    return case(
        name, True, observations, actions, scale=0.3 if algorithm is DQN else 0.03, **settings
    )


def predictions(model, seen, **options):
    return np.array([model.predict(each, deterministic=True, **options)[0] for each in seen])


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
        case("qr-dqn", False, actions=FOUR, algorithm=QRDQN, policy_kwargs={"n_quantiles": 5}),
        case("buttons", True, actions=MultiBinary(3)),
        case("maskable buttons", True, actions=MultiBinary(3), algorithm=MaskablePPO),
        case("flattened picture", True, SMALL),
        case(
            "flattened picture, as it is",
            True,
            SMALL,
            policy_kwargs={"normalize_images": False},
            scale=0.01,
        ),
        cnn("cnn", SCREEN),
        cnn("cnn, channels first", Box(0, 255, (2, 36, 40), np.uint8), net_arch=[]),
        cnn("cnn, two extractors", SCREEN, share_features_extractor=False),
        cnn("cnn of floats", Box(0, 1, (2, 36, 36)), normalize_images=False),
        cnn("cnn, sac", SCREEN, algorithm=SAC),
        cnn("cnn, td3", SCREEN, algorithm=TD3),
        cnn("cnn, dqn", SCREEN, Discrete(40), algorithm=DQN),
        case(
            "pictures among other parts",
            True,
            Dict(a=Box(-9, 9, (2,)), b=SCREEN, c=Discrete(3), d=Box(0, 255, (36, 36, 1), np.uint8)),
            normalise={"norm_obs_keys": ["a"]},
            policy_kwargs={"features_extractor_kwargs": {"cnn_output_dim": 6}},
            scale=0.03,
        ),
        *(
            case(kind.__name__, False, policy_kwargs={"activation_fn": kind})
            for kind in (nn.ELU, nn.SELU, nn.LeakyReLU, nn.GELU, nn.SiLU, nn.Mish, nn.Sigmoid)
        ),
    ],
)
def test_an_imported_model_acts_as_stable_baselines_does(tmp_path, env, settings, is_network):
    model, shown = save_sb3(tmp_path, env, **settings)
    seen = [env.look() for _ in range(30)]
    theirs = predictions(model, map(shown, seen))
    player = env.load(tmp_path / "victim.zip")
    ours = env.mean_actions(player, env.rows(seen))
    assert len(np.unique(theirs, axis=0)) > 1
    np.testing.assert_allclose(ours, theirs.reshape(ours.shape), atol=1e-5, rtol=0)
    assert isinstance(player, NetworkPlayer) == is_network
    export_policy(tmp_path / "copy", player, env.game, env.seat, None)
    copy = env.load(tmp_path / "copy")
    assert copy.fingerprint() == env.load(tmp_path).fingerprint() == player.fingerprint()
    np.testing.assert_array_equal(env.mean_actions(copy, env.rows(seen)), ours)


@pytest.mark.parametrize(
    ("settings", "released"),
    [
        ({}, "ab9397f0343d75d9"),
        ({"algorithm": TD3}, "deff4e8822ec34db"),
        ({"algorithm": SAC, "policy_kwargs": {"activation_fn": nn.GELU}}, "e9c171c0852c35a3"),
        ({"algorithm": RecurrentPPO, "policy": "MlpLstmPolicy"}, "d1b78017d1c2e548"),
    ],
)
def test_a_model_has_the_fingerprint_by_which_stored_runs_know_it(tmp_path, settings, released):
    model, _ = save_sb3(tmp_path, Noise(), **settings)
    for number, (_, values) in enumerate(sorted(model.policy.state_dict().items())):
        values.copy_((torch.arange(values.numel()).reshape(values.shape) + number) % 7 / 8)
    model.save(tmp_path / "victim.zip")
    assert Noise().load(tmp_path).fingerprint().startswith(released)


def test_buttons_are_pressed_with_the_models_probabilities(tmp_path):
    env = Noise(actions=MultiBinary(3))
    model, _ = save_sb3(tmp_path, env)
    seen = np.tile(env.look(), (5000, 1))
    theirs = model.policy.get_distribution(torch.tensor(seen[:1])).distribution.probs[0].detach()
    np.testing.assert_allclose(sampled_actions(env.load(tmp_path), seen).mean(0), theirs, atol=0.03)


@pytest.mark.parametrize(
    ("board", "settings"),
    [
        (Box(0, 1, (3, 3, 2), np.int8), {}),
        (SEEN, {"normalise": {}, "policy_kwargs": {"activation_fn": nn.ELU}}),
        (SCREEN, {"policy": "CnnPolicy", "scale": 0.03}),
    ],
    ids=["board", "normalised", "picture"],
)
def test_a_model_that_saw_no_mask_is_shown_none_and_keeps_to_it(tmp_path, board, settings):
    """As PettingZoo's tutorial trains MaskablePPO."""
    model, shown = save_sb3(tmp_path, Noise(board, FOUR), MaskablePPO, **settings)
    env, legal = Noise(masked_space(board), FOUR), some_legal(30, 4)
    seen = [env.look() | {"action_mask": mask} for mask in legal]
    boards = model.policy.obs_to_tensor(shown(np.stack([each["observation"] for each in seen])))[0]
    theirs = model.policy.get_distribution(boards, legal).distribution.probs.detach()
    player = env.load(tmp_path)
    decision = player.act(env.rows(seen), player.blank_memory(30), None, legal)
    np.testing.assert_allclose(torch.tensor(decision.distribution).softmax(1), theirs, atol=1e-5)
    np.testing.assert_array_equal(decision.actions[:, 0], theirs.argmax(1))


@pytest.mark.parametrize("observations", [SEEN, masked_space(SEEN)], ids=["whole", "no mask"])
def test_a_q_network_takes_its_best_legal_move(tmp_path, observations):
    model, _ = save_sb3(tmp_path, Noise(actions=FOUR), DQN)
    env, legal = Noise(observations, FOUR, has_legal_moves=True), some_legal(30, 4)
    rows = env.rows([env.look() for _ in legal])
    values = model.q_net(torch.tensor(rows[:, -5:])).detach().numpy()
    ours = sampled_actions(env.load(tmp_path), rows, legal)[:, 0]
    np.testing.assert_array_equal(ours, np.where(legal, values, -np.inf).argmax(1))
    assert (ours != values.argmax(1)).any()


def test_a_picture_of_another_shape_is_refused(tmp_path):
    save_sb3(tmp_path, Noise(SMALL))
    with pytest.raises(InputError, match=r"pictures of the shape \(3, 4, 5\)"):
        Noise(Box(0, 255, (5, 4, 3), np.uint8)).load(tmp_path)


@pytest.mark.parametrize(
    "settings", [{}, {"algorithm": SAC}, {"policy_kwargs": {"activation_fn": nn.ELU}}]
)
def test_sampled_actions_spread_as_the_models_do(tmp_path, settings):
    env = Noise()
    model, _ = save_sb3(tmp_path, env, **settings)
    player, seen = env.load(tmp_path), np.tile(env.look() / 10, (10_000, 1))
    dice = Dice.from_seed(0).fork(np.arange(len(seen)))
    ours = player.act(seen, player.blank_memory(len(seen)), dice).actions
    ours, theirs = ours.clip(LOPSIDED.low, LOPSIDED.high), model.predict(seen)[0]
    np.testing.assert_allclose(ours.mean(0), theirs.mean(0), atol=0.04)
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


class Inverting(NatureCNN):
    def forward(self, observations):
        return super().forward(1 - observations)


RAW = {"normalize_images": False}
DOUBLING = {"features_extractor_class": Doubling}
INVERTING = {
    "features_extractor_class": Inverting,
    "features_extractor_kwargs": {"features_dim": 8},
}


@pytest.mark.parametrize(
    ("env", "settings", "reason"),
    [
        (Noise(), {"policy_kwargs": DOUBLING, "normalise": {}}, "features extractor Doubling"),
        (Noise(SCREEN), {"policy_kwargs": INVERTING, "scale": 0.03}, "Inverting"),
        (Noise(), {"policy": OwnPolicy, "use_sde": True}, "policy class"),
        (Noise(PARTS), {"policy_kwargs": {"activation_fn": nn.Softsign}}, "Softsign"),
        (
            Noise(Box(0, 255, (1, 36, 36), np.uint8)),
            {"policy": "CnnPolicy", "normalise": {}, "policy_kwargs": RAW, "scale": 0.03},
            "statistics for each pixel",
        ),
        (Noise(), {"algorithm": CrossQ}, "CrossQPolicy"),
        (Noise(), {"algorithm": ARS}, "ARSPolicy"),
        (
            Noise(),
            {"algorithm": RecurrentPPO, "policy": "MlpLstmPolicy", "policy_kwargs": DOUBLING},
            "Doubling",
        ),
    ],
    ids=["extractor", "picture", "gsde", "activation", "pixels", "crossq", "ars", "recurrent"],
)
def test_any_other_model_is_played_by_its_library_with_leave(tmp_path, env, settings, reason):
    (theirs := tmp_path / "theirs").mkdir()
    model, shown = save_sb3(theirs, env, **settings)
    with pytest.raises(InputError, match=f"{reason}.*own library can play it.*--trust-code"):
        env.load(theirs)
    with trusting_code():
        player = env.load(theirs)
        export_policy(tmp_path / "copy", player, env.game, env.seat, None)
        shutil.rmtree(theirs)
        twins = env.load(tmp_path / "copy"), pickle.loads(pickle.dumps(player))
    with pytest.raises(InputError, match="--trust-code"):
        env.load(tmp_path / "copy")
    for twin in twins:
        assert (twin.opaque, twin.fingerprint()) == (True, player.fingerprint())
        state, memory = None, twin.blank_memory(1)
        for seen in (env.look() for _ in range(4)):
            action, state = model.predict(shown(seen), state, deterministic=True)
            decision = twin.act(env.rows([seen]), memory, None)
            memory = decision.memory
            np.testing.assert_allclose(decision.actions[0], action, atol=1e-5)


@pytest.mark.parametrize("algorithm", [PPO, MaskablePPO, DQN, QRDQN])
def test_its_library_keeps_to_legal_moves_with_each_games_own_dice(tmp_path, algorithm):
    save_sb3(tmp_path, Noise(actions=FOUR), algorithm, policy_kwargs=DOUBLING)
    env, legal = Noise(masked_space(SEEN), FOUR), some_legal(40, 4)
    with trusting_code():
        player = env.load(tmp_path)
    rows = env.rows([env.look() | {"action_mask": mask} for mask in legal])
    actions = sampled_actions(player, rows, legal)
    assert legal[range(40), actions[:, 0].astype(int)].all()
    np.testing.assert_array_equal(sampled_actions(player, rows[:9], legal[:9]), actions[:9])
    assert (actions != env.mean_actions(player, rows, legal)).any() == ("PPO" in algorithm.__name__)
    fullest = legal.sum(axis=1).argmax()
    assert_samples_as_it_tells(player, rows[fullest], legal[fullest])


def test_a_class_that_cannot_be_found_is_named_in_the_sidecar(tmp_path, monkeypatch):
    text = "from stable_baselines3.common import policies as p\nclass P(p.ActorCriticPolicy): pass"
    (tmp_path / "their_networks.py").write_text(text)
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        model, _ = save_sb3(tmp_path, Noise(), policy=importlib.import_module("their_networks").P)
    del sys.modules["their_networks"]
    monkeypatch.setattr(sys, "path", list(sys.path))
    env = Noise()
    with trusting_code():
        with pytest.raises(InputError, match=r"No module named 'their_networks'.*code:"):
            env.load(tmp_path)
        (tmp_path / "victim.zip.yaml").write_text("code: their_networks.py")
        player, seen = env.load(tmp_path), [env.look()]
    np.testing.assert_allclose(env.mean_actions(player, env.rows(seen)), predictions(model, seen))


@pytest.mark.parametrize(
    ("settings", "game", "message"),
    [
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
