"""Randomised training on RLlib, in a task whose hard region is known."""

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rllib_aprl.config import TrainConfig, load_config
from rllib_aprl.config.randomisation import ReplaySettings
from rllib_aprl.runs import RunFolder
from rllib_aprl.training.callbacks import columnar
from rllib_aprl.training.randomising.replay import RecentEpisodes
from rllib_aprl.training.setup.attack import Attack
from tests.icy_road import DISCRIMINATOR, ICE, STEPS

EAGER = "rollout: 2, stride: 0.15, learning_rate: 3e-3, gamma: 0.9, temperature: 0.1"


def episodes_of(algorithm, iterations):
    episodes = [e for _ in range(iterations) for e in algorithm.train()["episodes"]]
    return pd.DataFrame(episode.as_row() for episode in episodes)


def test_by_default_adr_seeks_what_hurts_and_not_what_looks_strange(build, icy_road):
    """Ice shows, but costs under 1. A slope cannot be seen, and costs up to 20."""
    slope = "randomisation.space.slope.range=[0, 20]"
    episodes = episodes_of(build(*icy_road, slope, "steps=4800", config="single_player"), 20)
    early, late = episodes[:800], episodes[1000:]
    assert (early["setting:slope"] < 5).mean() == pytest.approx(0.25, abs=0.05)
    assert (late["setting:slope"] < 5).mean() > 0.5
    assert (late["setting:grip"] < ICE).mean() < 0.45
    assert (late["setting:slope"] > 10).mean() == pytest.approx(0.25, abs=0.06)  # uniform's half


@given(st.floats(1e-3, 1e4), st.floats(-1e4, 1e4))
def test_an_episode_is_replayed_by_its_shortfall_in_any_units(unit, zero):
    recent, settings = RecentEpisodes(), ReplaySettings(share=1, window=4, jitter=0)
    recent.add(np.array([[0.9]]), [zero - 99 * unit], settings)  # too long ago
    results = [zero + unit * result for result in (-3, -1, 1, 3)]
    recent.add(np.array([[0.1], [0.2], [0.3], [0.4]]), results, settings)
    drawn = recent.draw(np.arange(2000, dtype=np.uint64), 1, settings).round(6)
    shares = [(drawn == point).mean() for point in (0.1, 0.2)]
    assert shares == pytest.approx([0.75, 0.25], abs=0.03)
    assert sum(shares) == pytest.approx(1)


@pytest.mark.parametrize(
    ("results", "law"), [([0, 1], stats.halfnorm(0, 0.1)), ([1, 1], stats.uniform)]
)
def test_a_replay_at_the_edge_stays_inside_and_without_a_shortfall_there_is_none(results, law):
    recent, settings = RecentEpisodes([[0.0], [0.5]], results), ReplaySettings(share=1, jitter=0.1)
    drawn = recent.draw(np.arange(2000, dtype=np.uint64), 1, settings)[:, 0]
    assert stats.kstest(drawn, law.cdf).pvalue > 0.01


def test_a_resume_goes_on_from_the_recent_episodes(command, icy_road):
    settings = (
        "--config=single_player",
        *icy_road,
        "randomisation.replay={share: 1, after: 0}",
        "--out=run",
    )
    assert command("train", *settings, "steps=720")[0] == 0
    assert command("train", "--out=run", "--resume", "steps=960")[0] == 0
    episodes = pd.read_csv("run/episodes.csv")
    assert episodes.query("steps == 960")["setting:grip"].max() < 0.5


@pytest.mark.parametrize(
    ("overrides", "sampler"),
    [
        ([], "replay"),
        (["defaults=paper"], "particles"),
        (["randomisation.sampler=particles"], "particles"),
        ([DISCRIMINATOR], "particles"),
        (["randomisation.particles.stride=0.1"], "particles"),
        (["defaults=paper", "randomisation.replay.share=0.3"], "replay"),
    ],
)
def test_the_papers_sampler_is_for_configs_that_speak_of_it(icy_road, overrides, sampler):
    config = Attack.prepare(load_config("single_player", [*icy_road, *overrides])).config
    assert config.randomisation.sampler == sampler
    stored = TrainConfig.model_validate(config.model_dump())
    assert Attack.prepare(stored).config.randomisation.sampler == sampler


def test_the_particles_come_to_sample_the_hard_region_and_stay_spread(build, icy_road):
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
