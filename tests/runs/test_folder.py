import pytest
from hypothesis import given
from hypothesis import strategies as st

from rllib_aprl.config import TrainConfig
from rllib_aprl.errors import InputError
from rllib_aprl.runs import RunFolder
from rllib_aprl.runs.step_log import StepLog


def test_new_runs_get_folders_of_their_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len({RunFolder.claim(None, "sumo").path for _ in range(3)}) == 3


def test_a_folder_with_anything_in_it_is_not_claimed(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not empty"):
        RunFolder.claim(tmp_path, "x")
    with pytest.raises(InputError, match="Cannot make"):
        RunFolder.claim(tmp_path / "notes.txt", "x")


def test_a_run_is_running_only_while_it_is_locked(tmp_path):
    run = RunFolder.claim(tmp_path, "x")
    with run.working(TrainConfig(game="SumoAnts"), {}):
        with run.locked():
            assert run.status() == "running"
            with pytest.raises(InputError, match="Another process"), RunFolder(tmp_path).locked():
                pass
        assert run.status() == "interrupted"
    assert run.status() == "finished"


@given(cut=st.integers(0, 40), steps=st.integers(0, 60))
def test_a_log_cut_anywhere_rewinds_to_whole_rows(tmp_path_factory, cut, steps):
    log = StepLog(tmp_path_factory.mktemp("log") / "metrics.csv")
    log.append([{"steps": 10 * n, "x": 0.5} for n in range(1, 6)])
    whole_rows = max(log.path.read_text()[:cut].count("\n") - 1, 0)
    log.path.write_text(log.path.read_text()[:cut])
    log.rewind(steps)
    log.append([{"steps": 99, "x": float("nan")}])
    kept = [f"{10 * n},0.5" for n in range(1, min(whole_rows, steps // 10) + 1)]
    assert log.path.read_text().splitlines() == ["steps,x", *kept, "99,"]


@pytest.mark.parametrize("victim", ["state.pkl", "manifest.json"])
@pytest.mark.parametrize("harm", [lambda path: path.unlink(), lambda path: path.write_text("{")])
def test_a_damaged_checkpoint_is_passed_over_with_a_warning(tmp_path, caplog, victim, harm):
    store = RunFolder(tmp_path).checkpoints
    for steps in (5, 10, 20):
        with store.writing(steps) as folder:
            (folder / "state.pkl").write_text("{state}")
    store.prune(keep=2)
    assert [checkpoint.steps for checkpoint in store.all()] == [10, 20]
    harm(store.newest_sound().path / victim)
    assert store.newest_sound().steps == 10
    assert victim in caplog.text


def test_only_what_a_killed_start_left_is_cleared_away(tmp_path):
    (tmp_path / "config.yaml").write_text("game: Sumo  # the user's own")
    with pytest.raises(InputError, match="not empty"):
        RunFolder.claim(tmp_path, "x")
    (tmp_path / ".lock").touch()
    (tmp_path / "checkpoints").mkdir()
    with pytest.raises(InputError, match="not empty"):
        RunFolder.claim(tmp_path, "x")
    (tmp_path / "checkpoints").rename(tmp_path / "players")
    RunFolder.claim(tmp_path, "x")
    assert not (tmp_path / "config.yaml").exists()
