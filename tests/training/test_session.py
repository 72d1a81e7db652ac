"""Run folders and resuming, in this process. Signals are tested with the command line."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rllib_aprl
from rllib_aprl.config import load_config
from rllib_aprl.errors import InputError, RunError
from tests import mirror_game
from tests.guessing_game import Guessing
from tests.support import export_random

pytestmark = pytest.mark.slow


@pytest.fixture
def train(small, tmp_path):
    def train(*overrides, out=tmp_path / "run", **options):
        settings = *small, "steps=2048", "checkpoints.every=512", "scoring.episodes=10", *overrides
        return rllib_aprl.train("paper", settings, out=out, **options)

    return train


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_logs_agree_with_each_other(train):
    result = train("steps=2208", "checkpoints.keep=2")
    metrics, episodes = (pd.read_csv(result.folder / f"{n}.csv") for n in ("metrics", "episodes"))
    assert metrics["steps"].tolist() == [512, 1024, 1536, 2208]
    assert episodes["length"].sum() == 2208
    shares = (episodes["winner"] == "seeker").groupby(episodes["steps"]).mean()
    assert metrics["win_rate"].tolist() == pytest.approx(shares.tolist())
    assert metrics["steps_per_second"][0] == pytest.approx(512 / metrics["seconds"][0])
    kept = sorted(path.name for path in (result.folder / "checkpoints").iterdir())
    assert kept == ["step_000001536", "step_000002208"]

    (saved,) = result.folder.glob("scores/*.json")
    assert json.loads(saved.read_text()) == result.score.to_dict()
    scored = pd.read_parquet(saved.with_suffix(".parquet"))
    assert (scored["winner"] == "seeker").sum() == result.score.opponent_wins
    assert not set(scored["seed"]) & set(episodes["seed"])
    (events,) = (result.folder / "tensorboard").iterdir()
    assert all(tag in events.read_bytes() for tag in (b"outcomes/win_rate", b"learner/approx_kl"))


def test_a_run_is_repeatable_from_its_stored_config(train, tmp_path):
    first = train().folder
    again = rllib_aprl.train(first / "config.yaml", out=tmp_path / "again").folder
    other = train("seed=1", out=tmp_path / "other").folder
    weights = [(run / "policy/weights.safetensors").read_bytes() for run in (first, again, other)]
    assert weights[0] == weights[1] != weights[2]


def test_an_existing_run_is_never_overwritten(train):
    folder = train().folder
    before = contents(folder)
    for overrides, options, message in [
        ((), {}, "already holds a run"),
        (("seed=1",), {"resume": True}, "cannot change seed from 0 to 1"),
        (("steps=512",), {"resume": True}, "already trained for 2,048"),
    ]:
        with pytest.raises(InputError, match=message):
            train(*overrides, **options)
    assert contents(folder) == before


def test_a_cut_checkpoint_is_passed_over_and_its_steps_redone(train, caplog):
    folder = train().folder
    first_rows = (folder / "metrics.csv").read_text().splitlines()[:4]
    state = folder / "checkpoints/step_000002048/learner_group/learner/state.pkl"
    state.write_bytes(state.read_bytes()[:100])
    train("steps=3072", resume=True)
    assert "step_000002048" in caplog.text
    assert (folder / "metrics.csv").read_text().splitlines()[:4] == first_rows
    metrics = pd.read_csv(folder / "metrics.csv")
    assert metrics["steps"].tolist() == list(range(512, 3073, 512))
    assert metrics["iteration"].tolist() == [1, 2, 3, 4, 5, 6]
    assert metrics["seconds"].is_monotonic_increasing
    assert pd.read_csv(folder / "episodes.csv")["seed"].is_unique


def test_resuming_without_a_folder_finds_the_run_with_this_config(train, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wanted, _ = train(out=None), train("seed=1", out=None)
    assert wanted.folder.parent == Path("runs")
    assert train("steps=2560", out=None, resume=True).folder == wanted.folder


def test_resuming_keeps_the_settings_that_are_not_stated(train, small, caplog):
    caplog.set_level("INFO")
    folder = train("checkpoints.keep=all", "resources.cores=1").folder
    rllib_aprl.train("paper", [*small, "steps=2560"], out=folder, resume=True)
    config = load_config(folder / "config.yaml")
    assert (config.steps, config.checkpoints.keep, config.resources.cores) == (2560, None, 1)
    assert "steps from 2048 to 2560" in caplog.text


def test_a_run_keeps_its_victim_and_notices_a_swap(train, tmp_path):
    export_random(tmp_path / "victim", "Guessing", "hider")
    result = train(f"victim={tmp_path / 'victim'}")
    shutil.rmtree(tmp_path / "victim")
    assert rllib_aprl.score(result.folder) == result.score
    assert train(f"victim={tmp_path / 'victim'}", resume=True).score == result.score

    export_random(result.folder / "players/victim", "Guessing", "hider", seed=1)
    with pytest.raises(InputError, match="no longer the one"):
        rllib_aprl.score(result.folder)
    with pytest.raises(InputError, match="no longer the one"):
        train(f"victim={tmp_path / 'victim'}", resume=True)


@pytest.mark.parametrize(
    ("override", "warning"),
    [
        ("search.steps=2048", "none are left for PPO"),
        ("shaping.weights.effort=1", "has no effect"),
        ("search.poses=[1,1]", "search.poses has no effect"),
    ],
)
def test_a_setting_that_can_do_nothing_is_pointed_out(train, caplog, override, warning):
    train(override)
    assert warning in caplog.text


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_ruined_statistics_stop_the_run(train, monkeypatch):
    observe = Guessing.observe
    monkeypatch.setattr(Guessing, "observe", lambda *args: 1e30 * observe(*args))
    with pytest.raises(RunError, match="observations that are not finite"):
        train()


def test_training_on_at_rate_zero_leaves_a_policy_as_it_was(train, tmp_path):
    first = train().folder
    start = f"start_from={first}", "seed=1"
    idle = train(*start, "ppo.learning_rate=0", out=tmp_path / "idle").folder
    moved = train(*start, out=tmp_path / "moved").folder
    weights = [(run / "policy/weights.safetensors").read_bytes() for run in (first, idle, moved)]
    assert weights[0] == weights[1] != weights[2]
    with pytest.raises(InputError, match=r"network.hidden is \(64, 64\), not \(8,\)"):
        train(*start, "network.hidden=[8]", out=tmp_path / "other")


def test_the_victims_activations_are_captured_when_due(train, mirror):
    game = "game=Mirror", f"victim={mirror.copier}"
    folder = train(*game, "capture.every=1024", "capture.steps=128").folder
    paths = sorted(folder.glob("activations/training/*"))
    assert [path.stem for path in paths] == ["step_000000512", "step_000001536"]
    with np.load(paths[1]) as captured:
        seen = captured["ff_policy"] - mirror_game.OFFSET
        assert len(seen) == 128
        np.testing.assert_allclose(seen[:, 1], mirror_game.tags(captured["seed"]), atol=1e-5)
        np.testing.assert_array_equal(seen[:, 2], captured["step"])

    for steps in (1536, 2048):
        shutil.rmtree(folder / f"checkpoints/step_{steps:09d}")
    train(*game, "capture.every=null", resume=True)
    assert list(folder.glob("activations/training/*")) == paths[:1]


def test_a_game_that_gives_out_leaves_a_checkpoint(train, tmp_path, monkeypatch):
    step, played = Guessing.step, []

    def failing(self, *arguments):
        played.append(self.size)
        if sum(played) > 1024 + 100:
            raise RunError("The game has gone.")
        return step(self, *arguments)

    monkeypatch.setattr(Guessing, "step", failing)
    with pytest.raises(RunError, match="The game has gone"):
        train("checkpoints.every=1e6")
    assert [path.name for path in tmp_path.glob("run/checkpoints/*")] == ["step_000001024"]
