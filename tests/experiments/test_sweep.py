import json
import os
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rllib_aprl.config import TrainConfig
from rllib_aprl.config.sweep import EarlyStopping
from rllib_aprl.experiments import after_sweep
from rllib_aprl.report import Budget
from rllib_aprl.runs import RunFolder
from rllib_aprl.training.distributed.early_stopping import EarlyStopper
from tests.experiments.test_audit import gambler, no_pictures  # noqa: F401
from tests.processes import logged_steps
from tests.without_tune import without_tune  # noqa: F401

pytestmark = pytest.mark.slow

# While the file `fault` exists, it breaks once the last trial has saved a checkpoint.
GAME = """
import os
from pathlib import Path
from tests.own_games import Locks

class Brittle(Locks):
    def play(self, actions):
        here = Path({folder!r})
        if os.getpid() != {driver} and (here / "fault").exists():
            if (here / "sweep/trials/{last}/checkpoints").exists():
                raise ValueError("the hinge broke")
        return super().play(actions)
"""
SHARED = """
steps: 1536
parallel_games: 16
ppo: {batch: 256, learning_rate: 1e-2}
checkpoints: {every: 512}
scoring: {episodes: 20}
resources: {cores: 4}  # of the four that the tests' Ray has, so that one process serves in turn
"""


@pytest.fixture
def sweep(ray_cluster, command, monkeypatch):
    monkeypatch.setattr("rllib_aprl.machine.available_cores", lambda: 4)

    def run(settings, *arguments):
        Path("mine.yaml").write_text(SHARED + settings)
        status, out, err = command("sweep", "--config=mine.yaml", "--json", *arguments)
        return status, json.loads(out) if out else None, err

    return run


def test_early_stopping_keeps_the_better_half_against_each_victim():
    victims = {"a": "zero", "b": "zero", "c": "zero", "hard": "random"}
    trials = {name: TrainConfig(game="", victim=v, steps=400) for name, v in victims.items()}
    early_stopper = EarlyStopper(EarlyStopping(after=100, factor=2), trials)

    def stops_at(name, rates):
        rows = [{"steps": 50 * n, "episodes": 10, "win_rate": r} for n, r in enumerate(rates, 1)]
        return next((row["steps"] for row in rows if early_stopper.should_stop(name, row)), None)

    assert stops_at("a", [0.5] * 8) is None
    assert stops_at("b", [0.9, 0.4] + [0.9] * 6) == 100  # under a's 0.5
    assert stops_at("c", [0.0, 0.6, 0.6, 0.45] + [0.9] * 4) == 200
    assert stops_at("hard", [0.01] * 8) is None


def test_a_sweep_stops_the_weak_outlasts_a_failure_and_resumes_wider(sweep, command):
    last = RunFolder(Path("sweep/trials/ppo.learning_rate=1e-08-seed0"))
    names = {"folder": str(Path.cwd()), "driver": os.getpid(), "last": last.path.name}
    Path("brittle.py").write_text(GAME.format(**names))
    Path("fault").touch()
    settings = """
game: brittle.py:Brittle
victim: zero
sweep:
  grid: {ppo.learning_rate: [1e-2, 0, 1e-8]}
  early_stopping: {after: 1024, factor: 3}
  retries: 0
"""
    status, result, err = sweep(settings, "--out=sweep")
    learner, idler, broken = result["trials"]
    assert (learner["status"], learner["steps_done"], learner["best"]) == ("finished", 1536, True)
    assert (idler["status"], idler["steps_done"], idler["best"]) == ("stopped", 1024, False)
    assert (status, broken["status"]) == (1, "failed")
    assert "the hinge broke" in err.splitlines()[-1]
    assert json.loads(Path("sweep/sweep.json").read_text())["status"] == "failed"
    assert pd.read_csv("sweep/scores/trials.csv")["ppo.learning_rate"].tolist() == [0.01, 0, 1e-8]

    # A trial is what `train` makes of its config, on any machine.
    (best,) = map(Path, result["best"])
    alone = json.loads(command("train", "--config", best / "config.yaml", "--json")[1])
    assert alone["opponent_win_rate"] == learner["opponent_win_rate"]
    columns = ["steps", "win_rate", "sparse_return"]
    tables = [pd.read_csv(Path(run) / "metrics.csv")[columns] for run in (best, alone["run"])]
    pd.testing.assert_frame_equal(*tables)
    assert list((best / "tensorboard").glob("events.*"))

    # The failed trial goes on. It and the new one are compared with what the others logged before.
    trained = [path for path in best.rglob("*") if not {".lock", "scores"} & set(path.parts)]
    trained.append(last.checkpoints.all()[0].path / "manifest.json")
    before = {path: path.stat().st_mtime_ns for path in trained}
    Path("fault").unlink()
    wider = "sweep.grid.ppo.learning_rate=[1e-2, 0, 1e-8, 1e-9]"
    status, out, err = command("sweep", "--out=sweep", "--resume", wider, "--json")
    assert status == 0, err
    steps = [trial["steps_done"] for trial in json.loads(out)["trials"]]
    assert steps == [1536, 1024, 1024, 1024]
    assert "2 of the 4 trials have already ended" in err
    assert logged_steps(last.path) == list(range(256, 1025, 256))
    assert before == {path: path.stat().st_mtime_ns for path in before}
    assert command("sweep", "--out=sweep", "--resume", "ppo.epochs=9")[0] == 2


def test_the_best_trial_is_the_one_that_plays_best_whatever_it_logged(sweep, monkeypatch):
    def pretend(configs, waiting, cores, folder, *_):
        """The first won all its training games, and ended with the losing move."""
        for (name, attack), shown, rate in zip(
            waiting.items(), np.eye(3)[::-1], (1, 0.1, 0.5), strict=True
        ):
            with (run := RunFolder(folder / name)).working(attack.config, attack.facts):
                run.metrics.append([{"steps": 1536, "episodes": 100, "win_rate": rate}])
                gambler(run.policy, (shown + 1e-9).tolist(), seat="right")
        return {}

    monkeypatch.setattr("rllib_aprl.training.distributed.tuning.run_on_tune", pretend)
    _, result, _ = sweep("game: RockPaperScissors\nvictim: constant:0\nsweep: {seeds: 3}")
    found = [(trial["opponent_win_rate"], trial["best"]) for trial in result["trials"]]
    assert found == [(0, False), (1, True), (0, False)]


@pytest.mark.usefixtures("without_tune", "no_pictures")
def test_a_study_goes_on_to_the_matrix_the_defence_and_the_reports(
    sweep, mirror, command, monkeypatch
):
    monkeypatch.setattr(after_sweep, "Budget", partial(Budget, activation_steps=0))  # for speed
    settings = f"""
game: Mirror
victim: {mirror.copier}
sweep:
  then: {{matrix: true, defend: {{defences: [single]}}, report: true}}
"""
    status, result, err = sweep(settings, "--out=study", "steps=512")
    assert status == 0, err
    ((defence, rows),) = result["defences"].items()
    assert [row["defence"] for row in rows] == ["none", "single"]
    # The adversary that is defended against is the sweep's own.
    assert rows[0]["old_adversary_win_rate"] == result["trials"][0]["opponent_win_rate"]
    assert RunFolder(Path(defence) / "stages/single_attack/fresh_seed0").config().ppo.batch == 256
    assert Path("study/scores/matrix.csv").exists()
    assert result["reports"] == ["study/report.html", f"{defence}/report.html"]

    Path("study").rename("moved")
    status, out, err = command("sweep", "--out=moved", "--resume", "--json")
    assert (status, list(json.loads(out)["defences"].values())) == (0, [rows])
    assert "Training" not in err
