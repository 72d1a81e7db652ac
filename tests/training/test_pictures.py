"""Pictures stay bytes until a minibatch of them goes through convolutions."""

import numpy as np
import pytest
import torch

import rllib_aprl
from rllib_aprl.config import TrainConfig
from rllib_aprl.errors import InputError
from rllib_aprl.games import find_game
from rllib_aprl.policies.encoders import Convolution, EncoderSpec, PictureSpec
from rllib_aprl.policies.exported import export_policy
from rllib_aprl.policies.loading import load_player
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.policies.networks import ActorCritic, NetworkSpec
from rllib_aprl.training.methods import experience
from rllib_aprl.training.setup.attack import Attack
from tests.support import keep_batches

SPOT = "tests.training.small_games:Spot({})".format
SMALL = "victim=zero", "parallel_games=4", "resources.cores=1"
TINY = *SMALL, "ppo={batch: 16, epochs: 1}", "sac={batch: 16, starts_after: 0, minibatch: 4}"


@pytest.fixture
def silent(tmp_path):
    """A config that says nothing."""
    (path := tmp_path / "silent.yaml").write_text("seed: 0")
    return path


def test_by_default_a_convolutional_attacker_learns_from_bytes(build, silent, monkeypatch):
    algorithm = build(*SMALL, f"game={SPOT('')}", "ppo.batch=64", config=silent)
    shown, update = [], algorithm.update
    algorithm.update = lambda parts: update(shown.append(p["adversary"]["obs"]) or p for p in parts)
    batches = keep_batches(algorithm)
    earned = [algorithm.train()["outcomes"]["sparse_return"] for _ in range(6)]
    assert earned[0] < 0.7 and earned[-1] > 1.5  # noqa: PT018
    assert {(rows.dtype, len(rows)) for rows in shown} == {(torch.uint8, 16)}
    assert batches[0].observations.dtype == batches[0].last_seen.dtype == np.uint8
    assert not algorithm.network.observation_filter.mean.numel()

    whole = algorithm.experience.columns(batches[0], 0)["adversary"]
    monkeypatch.setattr(experience, "_ENTRIES_AT_ONCE", 3 * 36 * 36 * 4)
    torch.testing.assert_close(algorithm.experience.columns(batches[0], 0)["adversary"], whole)


def test_beside_a_picture_only_the_other_entries_have_statistics(build, silent):
    algorithm = build(
        *TINY, f"game={SPOT('clock=True')}", "network.victim_inputs=all", config=silent
    )
    for _ in range(2):
        algorithm.train()
    assert algorithm.network.observation_filter.mean.tolist() == pytest.approx([50.5], abs=0.01)
    assert algorithm.network.architecture.context_size == 1


@pytest.mark.parametrize(
    "settings",
    [
        "learner=sac sac.updates_per_step=0.1",
        "learner=trpo trpo.solver_steps=1",
        "network.lstm=4 value_difference.enabled=true",
        "noise_ball.epsilon=0.5 noise_ball.base=zero",
        "imitation.trajectories=seen.npz imitation.every=1",
    ],
)
def test_every_method_trains_the_convolutions(build, silent, settings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    game, players = SPOT("steers=True"), {"victim": "zero", "opponent": "random"}
    rllib_aprl.score(game, **players, episodes=2, trajectories="seen.npz", record="opponent")
    algorithm = build(*TINY, f"game={game}", *settings.split(), config=silent)
    first = algorithm.network.policy.encoder.pictures[0].convolutions[0].weight
    before = first.clone()
    algorithm.train()
    assert first.isfinite().all()
    assert not torch.equal(first, before)


@pytest.mark.parametrize("size", [84, 168, 500])
def test_the_default_batch_and_buffer_go_by_the_size_of_a_picture(size):
    config = Attack.prepare(TrainConfig(game=SPOT(f"size={size}"), victim="zero")).config
    assert config.ppo.batch * size * size * 4 <= 256 << 20
    assert 2 * config.sac.buffer * size * size * 4 <= 1 << 30
    assert TrainConfig.model_validate(config.model_dump()) == config


def test_a_batch_that_cannot_fit_is_refused():
    config = TrainConfig(game=SPOT("size=500"), victim="zero", ppo={"batch": 32768})
    with pytest.raises(InputError, match=r"1,000,000 bytes, ppo\.batch would take 31 GiB"):
        Attack.prepare(config)


def test_a_run_from_before_there_were_convolutions_keeps_its_flat_network():
    stored = TrainConfig(game=SPOT(""), victim="zero").model_dump()
    del stored["network"]["encoder"]
    assert Attack.prepare(TrainConfig.model_validate(stored)).architecture.encoder is None


def test_a_start_s_own_convolutions_are_kept_across_a_resume(silent, tmp_path):
    game, start, run = find_game(SPOT("")), tmp_path / "start", tmp_path / "run"
    only = Convolution(channels=2, kernel=(9, 9), stride=(9, 9))
    encoder = EncoderSpec(pictures=[PictureSpec(start=0, shape=(36, 36, 4), convolutions=[only])])
    sizes = {"observation_size": 36 * 36 * 4, "action_size": 1, "choices": (2,), "hidden": (3,)}
    network = ActorCritic(NetworkSpec(encoder=encoder, observation_clip=None, **sizes))
    export_policy(start, NetworkPlayer(network), game, game.seat("seer"), steps=0)
    settings = *TINY, f"game={game.name}", f"start_from={start}", "scoring.episodes=1"
    rllib_aprl.train(silent, (*settings, "steps=16"), out=run)
    start.rename(tmp_path / "gone")
    rllib_aprl.train(run / "config.yaml", ["steps=32"], out=run, resume=True)
    assert load_player(str(run), game, game.seat("seer")).network.architecture.encoder == encoder
