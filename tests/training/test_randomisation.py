"""Randomised training on RLlib, in a task whose hard region is known."""

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch

from rllib_aprl.runs import RunFolder
from rllib_aprl.training.callbacks import columnar
from tests.icy_road import ICE, STEPS

EAGER = "rollout: 2, stride: 0.15, learning_rate: 3e-3, gamma: 0.9, temperature: 0.1"


def episodes_of(algorithm, iterations):
    episodes = [e for _ in range(iterations) for e in algorithm.train()["episodes"]]
    return pd.DataFrame(episode.as_row() for episode in episodes)


def test_the_particles_come_to_sample_the_hard_region_and_stay_spread(build, icy_road):
    algorithm = build(
        *icy_road, f"randomisation.particles={{{EAGER}, hidden: [32, 32]}}", config="single_player"
    )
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
    algorithm = build(*icy_road, "randomisation.space.grip.range=[0.5, 1]", config="single_player")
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
        settings = "--config=single_player", *icy_road, "randomisation.particles.hidden=[4]"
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
