"""Randomised training on RLlib, in a task whose hard region is known."""

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch

from rllib_aprl.config import load_config
from rllib_aprl.runs import RunFolder
from rllib_aprl.training.callbacks import columnar
from rllib_aprl.training.setup.attack import Attack
from tests.icy_road import DISCRIMINATOR, ICE, STEPS

EAGER = "rollout: 2, stride: 0.15, learning_rate: 3e-3, gamma: 0.9, temperature: 0.1"


def episodes_of(algorithm, iterations):
    episodes = [e for _ in range(iterations) for e in algorithm.train()["episodes"]]
    return pd.DataFrame(episode.as_row() for episode in episodes)


def test_by_default_the_particles_seek_what_hurts_and_not_what_looks_strange(build, icy_road):
    """Ice shows, but costs under 1. A slope cannot be seen, and costs up to 10."""
    algorithm = build(*icy_road, "randomisation.space.slope.range=[0, 10]", config="single_player")
    episodes = episodes_of(algorithm, 30)
    late = episodes[len(episodes) // 2 :]
    assert (late["setting:slope"] < 2.5).mean() > 0.5
    assert (late["setting:grip"] < ICE).mean() < 0.5
    assert (late["setting:slope"] > 5).mean() > 0.05  # and the rest is not given up


@pytest.mark.parametrize(
    ("overrides", "reward", "stride"),
    [
        ([], "shortfall", 0.3),
        (["defaults=paper"], "discriminator", 0.05),
        (["randomisation.reward=discriminator"], "discriminator", 0.05),
        ([DISCRIMINATOR], "discriminator", 0.05),
        (["defaults=paper", "randomisation.reward=shortfall"], "shortfall", 0.3),
        (["randomisation.particles.stride=0.1"], "shortfall", 0.1),
    ],
)
def test_the_papers_reward_comes_with_its_particles(icy_road, overrides, reward, stride):
    config = load_config("single_player", [*icy_road, "defaults=tuned", *overrides])
    settings = Attack.prepare(config).config.randomisation
    assert (settings.reward, settings.particles.stride) == (reward, stride)


def test_a_discriminator_draws_the_particles_to_the_ice_and_they_stay_spread(build, icy_road):
    particles = f"randomisation.particles={{{EAGER}, hidden: [32, 32]}}"
    algorithm = build(*icy_road, DISCRIMINATOR, particles, config="single_player")
    grips = episodes_of(algorithm, 40)["setting:grip"]
    late = grips[len(grips) // 2 :]
    assert (late < ICE).mean() > 1.7 * ICE
    # They neither give up the rest of the space, nor crowd into one part of the ice.
    assert np.histogram(late, 4, (0, 1))[0].min() > 0.03 * len(late)
    assert np.histogram(late, 4, (0, ICE))[0].min() > 0.04 * len(late)
    swarm = columnar(algorithm.callbacks)["randomisation"].curriculum.swarm
    assert torch.pdist(swarm.actors.rows).min() > 5


def test_the_discriminator_cannot_tell_the_games_apart_by_their_actions(build, icy_road):
    """No setting has any effect here, so noise in only one class would be all there is to see."""
    dry = "randomisation.space.grip.range=[0.5, 1]"
    algorithm = build(*icy_road, DISCRIMINATOR, dry, config="single_player")
    figures = [algorithm.train()["figures"]["randomisation"] for _ in range(12)][-4:]
    assert np.mean([f["discriminator_loss"] for f in figures]) == pytest.approx(0.693, abs=0.02)
    assert np.mean([f["discriminator_reward"] for f in figures]) == pytest.approx(0, abs=0.1)


@pytest.mark.parametrize(
    ("method", "learner", "low", "high"),
    [("uniform", "sac", 0, 1), ("oracle", "ppo", 0, ICE), ("reference", "ppo", 0.75, 0.75)],
)
def test_a_baseline_plays_each_episode_at_its_logged_setting(
    build, icy_road, method, learner, low, high
):
    own = f"randomisation.method={method}", f"learner={learner}"
    sac = "sac={batch: 240, updates_per_step: 0.01}"
    episodes = episodes_of(build(*icy_road, *own, sac, config="single_player"), 2)
    grips = episodes["setting:grip"]
    np.testing.assert_allclose(episodes["player_sparse_return"], STEPS * grips, atol=0.031)
    quartiles = np.quantile(grips, np.linspace(0, 1, 5))
    np.testing.assert_allclose(quartiles, np.linspace(low, high, 5), atol=0.1 * (high - low))


def test_a_resume_goes_on_with_the_particles_and_a_new_run_can_freeze_what_it_loads(
    command, icy_road, tmp_path
):
    def saved(run, name):
        newest = RunFolder(tmp_path / run).checkpoints.all()[-1].path
        return safetensors.torch.load_file(newest / name)

    def train(run, *options):
        settings = "--config=single_player", *icy_road, DISCRIMINATOR
        options = "randomisation.particles.hidden=[4]", *options
        status, _, errors = command("train", *settings, "--out", tmp_path / run, *options)
        assert status == 0, errors
        return saved(run, "adr.safetensors")

    first = train("first", "steps=1200")
    resumed = train("first", "steps=1680", "--resume")
    updates = pd.read_csv(tmp_path / "first/metrics.csv")["particle_updates"]
    assert updates.is_monotonic_increasing
    assert updates.iloc[-1] > updates[4] > 4
    assert resumed["discriminator.seen"] > first["discriminator.seen"]
    moved = (resumed["particles.actors.rows"] - first["particles.actors.rows"]).abs().max()
    assert 0 < moved < 1.5 * 3e-4 * (updates.iloc[-1] - updates[4])

    frozen = train(
        "second",
        "steps=720",
        "seed=1",
        f"start_from={tmp_path / 'first'}",
        f"randomisation.discriminator.start_from={tmp_path / 'first'}",
        "randomisation.discriminator.frozen=true",
        "randomisation.frozen_agent=true",
    )
    discriminator = [key for key in frozen if key.startswith("discriminator.")]
    torch.testing.assert_close(
        [frozen[k] for k in discriminator], [resumed[k] for k in discriminator], atol=0, rtol=0
    )
    agents = (saved(run, "policy/weights.safetensors") for run in ("first", "second"))
    torch.testing.assert_close(*agents, atol=0, rtol=0)
    assert pd.read_csv(tmp_path / "second/metrics.csv")["particle_updates"].iloc[-1] > 1
