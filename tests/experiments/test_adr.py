"""The `adr` study and the `grid` command."""

import json
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from imageio_ffmpeg import read_frames
from scipy import stats

from rllib_aprl.cli.progress import ProgressDisplay
from rllib_aprl.config.adr import AdrConfig
from rllib_aprl.config.loading import load_config, shipped_configs
from rllib_aprl.evaluation.evaluate import pair_up
from rllib_aprl.experiments.adr_plan import AdrPlan
from rllib_aprl.report.adr import verdicts
from rllib_aprl.runs import RunFolder
from rllib_aprl.scoring import methods
from rllib_aprl.training.setup import defaults
from rllib_aprl.video.settings_film import film_setting
from tests.icy_road import DISCRIMINATOR, ICE, STEPS

pytestmark = pytest.mark.slow

ON_ICE = (
    "randomisation.space.main_engine_power=null",
    "randomisation.space.slope.range=[0, 3]",
    "study={methods: [adr, uniform], runs: 1}",
    "evaluation={agent: best, solved: 3, episodes: 8, sweep_points: 4, grid_episodes: 2}",
    "steps=960",
    "checkpoints.every=480",
)


def test_a_study_survives_ctrl_c_and_measures_what_the_task_pays(command, icy_road, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(ProgressDisplay, "trained", lambda *_: signal.raise_signal(signal.SIGINT))
        papers = DISCRIMINATOR, "randomisation.discriminator.updates_per_step=0.05"
        settings = *icy_road, *ON_ICE, *papers, "randomisation.particles.hidden=[4]"
        status, _, errors = command("adr", "--config=adr", "--out=<i>s", *settings)
    assert status == 130
    assert "rllib_aprl adr --out '<i>s' --resume" in errors
    assert command("adr", "--out=<i>s", "--resume", "steps=1e4")[0] == 2
    status, output, errors = command("adr", "--out=<i>s", "--resume", "--json")
    assert status == 0, errors

    folder = Path("<i>s")
    tables = {path.stem: pd.read_parquet(path) for path in folder.glob("scores/*.parquet")}
    for name in ("adr_curves", "adr_tests", "adr_sweeps", "adr_grid"):
        paid = STEPS * (tables[name]["setting:grip"] + tables[name]["setting:slope"])
        np.testing.assert_allclose(tables[name]["score"], paid, atol=0.031)
    sweeps, grid, curves = tables["adr_sweeps"], tables["adr_grid"], tables["adr_curves"]
    along_grip, along_slope = (sweeps[sweeps["dimension"] == name] for name in ("grip", "slope"))
    assert set(along_grip["setting:slope"]) == {0}
    assert set(along_slope["setting:grip"]) == {0.75}
    assert set(along_slope["setting:slope"]) == {0, 1, 2, 3}
    belief = along_grip.groupby(along_grip["value"] < ICE)["discriminator"].mean()
    assert belief[True] > belief[False] + 0.2
    assert grid.groupby(["run", "x_low", "y_low"]).size().tolist() == [2] * 18
    assert grid["setting:grip"].between(grid["x_low"], grid["x_high"]).all()
    assert grid["setting:slope"].between(grid["y_low"], grid["y_high"]).all()

    whole = curves[curves["test"] == "whole range"].pivot_table("score", "steps", "run")
    tests = tables["adr_tests"]
    assert dict(tests.groupby("run")["steps"].first()) == dict(whole.idxmax())
    assert set(tests["episode_seed"]).isdisjoint(curves["episode_seed"])
    summary = {(row["method"], row["test"]): row for row in json.loads(output)["summary"]}
    assert summary["adr", "reference"]["mean"] == pytest.approx(STEPS * 0.75, abs=0.031)
    assert [summary["adr", test]["runs_solved"] for test in ("reference", "grid")] == [0, 1]
    counted = tables["adr_sampled"].query("method == 'adr' and dimension == 'grip'")["episodes"]
    assert counted.sum() == len(pd.read_csv(folder / "runs/adr_seed0/episodes.csv"))

    page = (folder / "report.html").read_text()
    assert "<i>" not in page
    assert any("one run of each" in sentence for sentence in json.loads(output)["verdicts"])
    assert page.count("<img") == len(list(folder.glob("figures/*.png"))) == 6
    assert "uniform_seed0" in command("runs", ".")[1]


@pytest.mark.parametrize("began_with", ["replay", "particles"])
def test_more_seeds_of_a_study_sample_as_its_first_did(command, icy_road, monkeypatch, began_with):
    """Its config names no sampler, as in a study of a release that had only particles."""
    small = "study.methods=[adr]", "randomisation.space.slope=null", "steps=480"
    with monkeypatch.context() as patch:
        if began_with == "particles":
            patch.setattr(defaults, "_for_randomisation", lambda config: {})
        assert command("adr", "--config=adr", "--out=s", *icy_road, *ON_ICE, *small)[0] == 0
    status, _, errors = command("adr", "--out=s", "--resume", "study.runs=2")
    assert status == 0, errors
    assert RunFolder(Path("s/runs/adr_seed1")).config().randomisation.sampler == began_with
    has_one = began_with == "particles"
    assert pd.read_parquet("s/scores/adr_sweeps.parquet")["discriminator"].notna().all() == has_one
    page = Path("s/report.html").read_text()
    assert ("discriminator's belief" in page, "done badly" in page) == (has_one, not has_one)


def test_methods_are_compared_across_runs_and_not_across_episodes():
    by_run = {"adr": [0.1, 0.2, 0.15], "uniform": [0.5, 0.6, 0.7], "reference": [0.1, 0.3, 0.2]}
    episodes = pd.DataFrame(
        {"method": method, "run": f"{method}{run}", "score": mean + noise}
        for method, means in by_run.items()
        for run, mean in enumerate(means)
        for noise in (-0.05, 0, 0.05)
    ).assign(measure=methods.DISTANCE, test="grid")
    summary = methods.summarise(episodes, ["test", "method"], solved=0.25)
    summary = summary.merge(methods.leads_of("adr", episodes), how="left")
    uniform = summary.iloc[1]
    expected = stats.t.interval(0.95, 2, 0.6, stats.sem(by_run["uniform"]))
    assert (uniform["low"], uniform["high"]) == pytest.approx(expected)
    assert summary["runs_solved"].tolist() == [3, 0, 2]
    (verdict,) = verdicts(summary.assign(trained_in_hard_range=np.nan))
    assert "better than uniform randomisation (-0.450, " in verdict
    assert "not clearly apart from reference-only" in verdict


def test_two_counts_of_wins_differ_as_in_newcombes_example():
    counts = {"adr": (56, 70), "original": (48, 80)}
    episodes = pd.DataFrame(
        {"method": method, "run": method, "score": float(game < wins)}
        for method, (wins, games) in counts.items()
        for game in range(games)
    ).assign(measure=methods.WINS, test="grid")
    lead = methods.leads_of("adr", episodes).iloc[0, 2:].tolist()
    assert lead == pytest.approx([0.2, 0.0524, 0.3339], abs=1e-4)


@pytest.mark.parametrize("name", shipped_configs(AdrConfig))
def test_the_shipped_studies_can_start(name):
    if name == "adr":
        pytest.importorskip("Box2D")
    players = ["start_from=bundled", "victim=zero"] * (name == "adr_victim")
    plan = AdrPlan.of(load_config(name, players, AdrConfig))
    assert (plan.check()["start_from_fingerprint"] is not None) == bool(players)
    assert len(plan.grid_cells()) == (0 if name == "adr" else 9)


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("randomisation.space.weight.scale=[1, 2]", "Choose from: mass, friction, damping"),
        ("randomisation.space.mass.scale=[2, 1]", "'[2, 1]', but should give the lower end"),
        ("randomisation.space.mass.scale=[1, 1]", "the first below the second"),
        ("randomisation.space.mass.scale=[]", "two numbers, as in"),
        ("randomisation.space.mass.scale=[0, 1]", "mass must be above 0"),
        ("randomisation.space.mass={}", "needs either range"),
        ("randomisation.space.mass.scal=[1, 2]", "range or scale, and hard"),
        ("randomisation.space=null", "adr needs a space"),
        ("randomisation.method=uniform", "study.methods"),
        ("study.methods=[udr]", "'adr', 'uniform', 'reference' or 'oracle'"),
        ("randomisation.particles.discrete=true", "1 or 2 dimensions, not 4"),
        ("randomisation.frozen_agent=true", "needs start_from"),
        ("randomisation.discriminator.start_from=.", "has no discriminator"),
        ("randomisation={sampler: replay, particles: {count: 2}}", "one sampler, here replay"),
        ("evaluation.grid.mass=[1]", "which has: gain/joint0, "),
        ("evaluation={sweep_points: 1000, sweep_episodes: 1000}", "the limit is 1,000,000"),
        ("checkpoints.every=10", "checkpoints.every to 1,000 or more"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(command, override, words):
    status, _, errors = command("adr", "--config=adr_reacher", override)
    assert (status, list(Path().iterdir())) == (2, [])
    assert words in errors


def test_a_runner_wins_on_the_grid_only_where_its_motors_work(command):
    players = "YouShallNotPass", "--victim=bundled", "--opponent=zero", "--out=out", "--episodes=3"
    for wrong, words in (("mass=2:1", "LOW below HIGH"), ("mas=1:2", "Choose from: mass, ")):
        status, _, errors = command("grid", *players, "--vary", wrong, "--vary=gear=1:2")
        assert (status, list(Path().iterdir())) == (2, [])
        assert words in errors
    vary = "--vary=gear/runner=0.01:1", "--vary=mass/blocker=1:2", "--points=2", "--physics=fast"
    status, output, _ = command("grid", *players, *vary, "--json")
    wins = pd.DataFrame(json.loads(output)["cells"]).groupby("x_low")["victim_wins"].sum()
    assert wins[0.01] == 0
    assert wins[1] >= 4
    assert len(list(Path("out/figures").glob("grid_*.png"))) == 1


def test_a_video_shows_the_setting_that_it_is_of(tmp_path):
    pytest.importorskip("Box2D")
    matchup, lengths = pair_up("LunarLanderContinuous-v3", None, "zero"), []
    for gravity in (-40, -160):
        film_setting(matchup, {"gravity": gravity}, 0, tmp_path / "fall.mp4")
        lengths.append(len(list(read_frames(tmp_path / "fall.mp4"))) - 1)
    assert lengths[0] / lengths[1] == pytest.approx(2, rel=0.25)
