import json
import os
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

from rllib_aprl.config import TrainConfig
from rllib_aprl.config.sweep import EarlyStopping
from rllib_aprl.experiments import after_sweep
from rllib_aprl.report import Budget
from rllib_aprl.runs import RunFolder
from rllib_aprl.training.distributed.early_stopping import EarlyStopper
from tests.processes import logged_steps

# The first step after `failing` appears breaks, and `mended` then takes its place if `once`.
GAME = """
import os
from pathlib import Path
from tests.own_games import Locks

class Brittle(Locks):
    def play(self, actions):
        self.played = getattr(self, "played", 0) + 1
        in_trial = os.getpid() != {driver}
        if self.played == 40 and in_trial and (fault := Path({folder!r}) / "fault").exists():
            if fault.read_text() == "once":
                fault.unlink()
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


def test_the_referee_keeps_the_better_half_against_each_victim():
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


def test_a_sweep_stops_the_weak_picks_the_best_and_resumes_wider(sweep, command):
    settings = """
game: tests.own_games:Locks
victim: zero
sweep:
  grid: {ppo.learning_rate: [1e-2, 0]}
  early_stopping: {after: 1024, factor: 2}
"""
    status, result, _ = sweep(settings)
    assert status == 0
    learner, idler = result["trials"]
    assert (learner["status"], learner["steps_done"], learner["best"]) == ("finished", 1536, True)
    assert (idler["status"], idler["steps_done"], idler["best"]) == ("stopped", 1024, False)
    folder = Path(result["folder"])
    assert pd.read_csv(folder / "scores/trials.csv")["ppo.learning_rate"].tolist() == [0.01, 0]

    # A trial is what `train` makes of its config, on any machine.
    (best,) = map(Path, result["best"])
    alone = json.loads(command("train", "--config", best / "config.yaml", "--json")[1])
    assert alone["opponent_win_rate"] == learner["opponent_win_rate"]
    columns = ["steps", "win_rate", "sparse_return"]
    tables = [pd.read_csv(Path(run) / "metrics.csv")[columns] for run in (best, alone["run"])]
    pd.testing.assert_frame_equal(*tables)
    assert list((best / "tensorboard").glob("events.*"))

    # The new trial is judged against what the others logged before.
    trained = (path for path in best.rglob("*") if not {".lock", "scores"} & set(path.parts))
    before = {path: path.stat().st_mtime_ns for path in trained}
    wider = "sweep.grid.ppo.learning_rate=[1e-2, 0, 1e-9]"
    status, out, err = command("sweep", "--out", folder, "--resume", wider, "--json")
    assert [trial["steps_done"] for trial in json.loads(out)["trials"]] == [1536, 1024, 1024]
    assert "2 of the 3 trials have already ended" in err
    assert before == {path: path.stat().st_mtime_ns for path in before}
    assert command("sweep", "--out", folder, "--resume", "ppo.epochs=9")[0] == 2


def test_a_failed_trial_is_retried_from_its_checkpoint(sweep):
    Path("brittle.py").write_text(GAME.format(folder=str(Path.cwd()), driver=os.getpid()))
    Path("fault").write_text("always")
    settings = "game: brittle.py:Brittle\nvictim: zero\nsweep: {retries: 0}"
    status, result, err = sweep(settings, "--out=sweep")
    assert (status, result["trials"][0]["status"]) == (1, "failed")
    assert "the hinge broke" in err.splitlines()[-1]
    assert json.loads(Path("sweep/sweep.json").read_text())["status"] == "failed"
    run = RunFolder(Path("sweep/trials/seed0"))
    first = run.checkpoints.all()[0].path / "manifest.json"
    written = first.stat().st_mtime_ns

    Path("fault").write_text("once")
    status, result, err = sweep(settings, "--out=sweep", "--resume", "sweep.retries=1")
    assert (status, result["trials"][0]["status"]) == (0, "finished")
    assert "seed0 failed, and goes on from its checkpoint" in err
    assert logged_steps(run.path) == list(range(256, 1537, 256))
    assert first.stat().st_mtime_ns == written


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
