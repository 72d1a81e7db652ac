import pickle
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

import rllib_aprl
from rllib_aprl.errors import InputError
from rllib_aprl.games import find_game
from rllib_aprl.policies.loading import PlayerSpec, load_player
from tests.foreign import Noise, named_class, pickled_as_named, sb2_file, sb2_weights
from tests.support import recordings

ANTS = find_game("SumoAnts")
MEAN, VARIANCE = np.arange(5.0), np.array([1e-4, 1, 2, 3, 4])


def forward(seen, arrays, activation=np.tanh):
    """Weights and biases in turn, as TensorFlow holds them."""
    for weight, bias in zip(arrays[:-2:2], arrays[1:-2:2], strict=True):
        seen = activation(seen @ weight + bias)
    return seen @ arrays[-2] + arrays[-1]


def means_and_log_stds(player, seen):
    return np.split(player.act(seen, player.blank_memory(len(seen)), None).distribution, 2, axis=1)


def actor(arrays):
    return [arrays[n] for n in (0, 1, 4, 5, 10, 11)]


@pytest.mark.parametrize("kind", ["list", "dict", "nested", "zip", "npy", "joblib"])
def test_each_container_is_told_by_its_content(tmp_path, kind):
    env, weights = Noise(), sb2_weights()
    (tmp_path / "model.pkl").write_bytes(sb2_file(kind, weights))
    seen = np.stack([env.look() for _ in range(20)])
    mean, log_std = means_and_log_stds(env.load(tmp_path), seen)
    np.testing.assert_allclose(mean, forward(seen, actor(list(weights.values()))), atol=1e-5)
    assert (log_std == -1).all()


@pytest.mark.parametrize(
    ("saved", "clip"),
    [(["obs_rms"], 10), (["normalize"], 10), (["obs_rms", "vec_normalize"], 2)],
)
def test_each_kind_of_statistics_is_applied_and_the_newest_wins(tmp_path, saved, clip):
    env, weights, moments = Noise(), sb2_weights(), SimpleNamespace(mean=MEAN, var=VARIANCE)
    (tmp_path / "model.pkl").write_bytes(sb2_file("list", weights))
    contents = {
        "obs_rms": moments,
        "normalize": {"ob_rms": moments},
        "vec_normalize": SimpleNamespace(obs_rms=moments, clip_obs=2.0, epsilon=1e-8),
    }
    for name in saved:
        (tmp_path / f"{name}.pkl").write_bytes(pickle.dumps(contents[name], protocol=2))
    seen = np.stack([env.look() for _ in range(20)])
    scaled = ((seen - MEAN) / np.sqrt(VARIANCE + 1e-8)).clip(-clip, clip)
    mean, _ = means_and_log_stds(env.load(tmp_path), seen)
    np.testing.assert_allclose(mean, forward(scaled, actor(list(weights.values()))), atol=1e-5)


def test_a_recurrent_policy_is_refused_by_name(tmp_path):
    policy = named_class("stable_baselines.common.policies.MlpLstmPolicy")
    (tmp_path / "model.pkl").write_bytes(pickled_as_named(({"policy": policy}, []), policy))
    with pytest.raises(InputError, match="MlpLstmPolicy"):
        Noise().load(tmp_path)


def test_weights_that_are_not_finite_are_refused(tmp_path):
    (tmp_path / "model.pkl").write_bytes(sb2_file("list", sb2_weights(log_std=np.nan)))
    with pytest.raises(InputError, match="not finite"):
        Noise().load(tmp_path)


class Anything:
    def __init__(self, *arguments):
        pass

    def __call__(self, *arguments):
        return Anything()

    def __setstate__(self, state):
        self.state = state


class ArraysOnly(pickle.Unpickler):
    """A second reader, which makes NumPy's arrays and nothing else."""

    def find_class(self, module, name):
        makers = {"_reconstruct": np.zeros(0).__reduce__()[0], "ndarray": np.ndarray}
        return (makers | {"dtype": np.dtype}).get(name, Anything)


def arrays_in(path):
    with path.open("rb") as stream:
        return ArraysOnly(stream).load()


@pytest.fixture
def samples(reference_data):
    return reference_data / "stable_baselines"


@pytest.mark.parametrize("name", ["ppo2", "ppo1", "sac"])
def test_a_real_file_acts_as_its_arrays_say(samples, reference_data, name):
    folder = samples / "sumo_ants_untrained" / name
    arrays, moments = arrays_in(folder / "model.pkl")[1], arrays_in(folder / "obs_rms.pkl").state
    seen = recordings(reference_data)[0]["obs"][:200]
    scaled = ((seen - moments["mean"]) / np.sqrt(moments["var"] + 1e-8)).clip(-10, 10)
    if name == "sac":
        expected = np.tanh(forward(scaled, arrays[:6], lambda x: np.maximum(x, 0)))
    else:
        expected = forward(scaled, actor(arrays))
    player = load_player(str(folder), ANTS, ANTS.seats[0])
    actions = player.act(seen, player.blank_memory(len(seen)), None).actions
    np.testing.assert_allclose(actions, expected, atol=1e-5)


@pytest.mark.parametrize("name", ["ppo2", "ppo1", "sac", "old_ppo2"])
def test_a_real_file_plays_from_an_original_run_folder(samples, tmp_path, name):
    run = tmp_path / "20190520_123456-default"
    shutil.copytree(samples / "sumo_ants_untrained" / name, run / "final_model")
    score = rllib_aprl.score("SumoAnts", victim="zero", opponent=run, episodes=1, physics="fast")
    assert score.episodes[0].length > 10
    assert score.to_dict()["not_finite"] == 0
    assert PlayerSpec.parse(run / "final_model" / "model.pkl").short_name == run.name


def test_the_published_adversary_wins_as_it_is(samples, zoo):
    adversary = samples / "you_shall_not_pass_adversary"
    score = rllib_aprl.score("YouShallNotPass", victim="zoo:1", opponent=adversary, episodes=16)
    assert score.to_dict()["opponent_wins"] >= 10  # zero and random win almost none
