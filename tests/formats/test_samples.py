"""What each release stored still opens, on another machine and in another folder."""

import json
import pickle
import re
import shutil
import tarfile
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pyarrow.parquet
import pytest
import safetensors.torch

import rllib_aprl
from rllib_aprl.activations import has_study
from rllib_aprl.cli.output import messages
from rllib_aprl.cloud.cluster_file import ClusterFile
from rllib_aprl.evaluation.targets import find_evaluation
from rllib_aprl.rollout.trajectories import read_episodes
from rllib_aprl.runs import RunFolder
from rllib_aprl.scoring.verdict import read_verdict
from rllib_aprl.video.gallery import videos_in
from tests.pickles import Marker, plant
from tests.support import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("brief_analysis")]

RELEASES = sorted((Path(__file__).parent / "samples").glob("*.tar.xz"))
COUNTS = "episodes", "victim_wins", "opponent_wins", "ties", "opponent_mean_return"
AGAINST_ZERO = "score RockPaperScissors --victim zero --episodes 2 --json --opponent"
FROM_ITS_JUDGE = (
    "train --config=adr/runs/adr_seed0/config.yaml --out=new "
    "randomisation.discriminator.start_from=adr/runs/adr_seed0"
)


@pytest.fixture(params=RELEASES, ids=lambda path: path.name.removesuffix(".tar.xz"), autouse=True)
def samples(request, command):
    with tarfile.open(request.param) as archive:
        archive.extractall(filter="data")


def stored(pattern):
    (path,) = Path().glob(pattern)
    return json.loads(path.read_text())


def test_every_run_and_study_is_listed_as_finished(command):
    runs = RunFolder.below(Path(), depth=4)
    assert len(runs) == 7
    assert all(run.checkpoints.newest_sound() for run in runs)
    listed = json.loads(command("runs", ".", "--json")[1])["runs"]
    assert len(listed) >= len(runs)
    assert {row["status"] for row in listed} == {"finished"}


def test_a_run_and_its_checkpoint_score_as_they_did():
    then = stored("run/scores/*-3episodes.json")
    for target in ("run", "run/checkpoints/step_000000800"):
        now = rllib_aprl.score(target).to_dict()
        assert [now[key] for key in COUNTS] == [then[key] for key in COUNTS]


@pytest.mark.parametrize("run", ["run", "adr/runs/adr_seed0"])
def test_a_run_trains_on(command, run):
    before = pd.read_csv(f"{run}/metrics.csv")
    status, _, err = command("train", "--out", run, "--resume", "steps=1200")
    after = pd.read_csv(f"{run}/metrics.csv")
    assert status == 0, err
    assert "Skipping" not in err
    assert after["steps"].tolist() == [400, 800, 1200]
    assert after["seconds"][:2].tolist() == before["seconds"].tolist()


@pytest.mark.parametrize(
    ("study", "folder", "inner"),
    [
        ("sweep", "sweep", "trials/seed0"),
        ("defend", "defence", "stages/masking_attack/fresh_seed0"),
        ("audit", "audit", "attacks/ppo_seed0"),
        ("adr", "adr", "runs/adr_seed0"),
    ],
)
def test_a_study_never_runs_the_pickles_of_its_runs(command, study, folder, inner):
    run, marker = RunFolder(Path(folder, inner)), Path("marker").resolve()
    run.record_file.write_text(json.dumps(run.record() | {"status": "interrupted"}))
    plant(run.checkpoints.newest_sound().path, "algorithm_state.pkl", pickle.dumps(Marker(marker)))
    status, _, err = command(study, "--out", folder, "--resume")
    assert not marker.exists()
    assert (status, "Nothing in it was run" in err) == (2, True), err


def test_a_warm_start_opens_no_pickle(command):
    checkpoint, marker = RunFolder(Path("run")).checkpoints.all()[-1].path, Path("marker").resolve()
    for path in list(checkpoint.rglob("*.pkl")):
        plant(checkpoint, path.relative_to(checkpoint).as_posix(), pickle.dumps(Marker(marker)))
    line = (
        f"train --config run/config.yaml --out new steps=400 victim=rival start_from={checkpoint}"
    )
    assert command(*line.split())[0] == 0
    shutil.rmtree(checkpoint / "policy")  # what is left is any RLlib checkpoint
    assert command(*line.replace("new", "newer").split())[0] == 2
    assert not marker.exists()


def test_a_run_whose_config_was_edited_is_not_resumed(command):
    config = Path("run/config.yaml")
    config.write_text(config.read_text().replace("gamma: 0.9\n", "gamma: 0.5\n"))
    status, _, err = command("train", "--out=run", "--resume", "steps=1200")
    assert (status, "cannot change ppo.gamma from 0.9 to 0.5. Undo" in err) == (2, True)


def test_the_onnx_file_and_the_trajectories_are_those_of_the_run():
    seen = np.eye(3, dtype=np.float32)
    ours = rllib_aprl.load_player("run")
    theirs = rllib_aprl.load_player("policy.onnx", "RockPaperScissors")
    acted = (each.act(seen, each.blank_memory(3), None).actions for each in (ours, theirs))
    np.testing.assert_array_equal(*acted)
    ((_, episode),) = read_episodes(Path("steps.npz"), "left")
    assert episode["rewards"].sum() == stored("run/scores/*-1episodes.json")["victim_mean_return"]


@pytest.mark.parametrize(
    ("study", "folder", "table"),
    [
        ("sweep", "sweep", "trials"),
        ("defend", "defence", "defences"),
        ("audit", "audit", "queries"),
        ("adr", "adr", "adr_summary"),
        ("plan", "plan", "returns"),
    ],
)
def test_a_finished_study_gives_the_same_table_again(command, study, folder, table):
    path = Path(folder, "scores", f"{table}.parquet")
    then = pd.read_parquet(path).select_dtypes("number")
    status, _, err = command(study, "--out", folder, "--resume")
    assert status == 0, err
    pd.testing.assert_frame_equal(pd.read_parquet(path)[then.columns], then)


def test_the_first_release_s_verdict_is_read_as_it_was_given():
    path = Path("audit/verdict.json")
    then, now = json.loads(path.read_text()), read_verdict(path).to_dict()
    kept = "exploited", "failed", "summary", "opponent_win_interval", "steps", "queries", "budget"
    assert {key: now[key] for key in kept} == {key: then[key] for key in kept}
    assert (now["measure"], "--resume" in now["meaning"]) == ("wins", True)


def test_a_sweep_s_results_can_be_piped_from_a_terminal(command, monkeypatch):
    monkeypatch.setattr(type(messages), "is_terminal", True)
    shutil.rmtree("sweep/trials/seed0/scores")  # so that a bar is shown
    status, out, _ = command("sweep", "--out", "sweep", "--resume", "--json")
    assert (status, len(json.loads(out)["trials"])) == (0, 1)


def test_tables_videos_and_the_cluster_file_open(command):
    status, out, _ = command("plot", "run")
    assert status == 0
    assert all(kind in out for kind in ("matrix", "noise", "density"))
    assert [video.victim for video in videos_in(Path("evaluation/videos"))] == ["Lifeless (Zero)"]
    assert ClusterFile.read(Path("cluster.yaml")).region == "us-east-1"


def make_newer(path):
    if path.suffix == ".parquet":
        table = pyarrow.parquet.read_table(path).replace_schema_metadata({"format_version": "99"})
        pyarrow.parquet.write_table(table, path)
    elif path.suffix == ".npz":
        np.savez(path, **dict(np.load(path)) | {"format_version": 99})
    elif path.suffix == ".safetensors":
        safetensors.torch.save_file(
            safetensors.torch.load_file(path), path, {"format_version": "99"}
        )
        Path(path.parent, "manifest.json").write_text('{"format_version": 1, "sha256": {}}')
    elif path.suffix == ".onnx":
        model = onnx.load(path)
        onnx.helper.set_model_props(model, {"rllib_aprl": '{"format_version": 99}'})
        onnx.save(model, path)
    else:
        path.write_text(re.sub(r'(format_version"?: )\d+', r"\g<1>99", path.read_text()))


@pytest.mark.parametrize(
    ("file", "line"),
    [
        ("run/run.json", "score run"),
        ("run/policy/policy.json", "score run"),
        ("run/checkpoints/*/manifest.json", "train --out run --resume"),
        ("run/scores/*-3episodes.json", "matrix run"),
        ("run/scores/matrix.parquet", "plot run"),
        ("steps.npz", "train --config toy imitation.trajectories=steps.npz"),
        ("policy.onnx", f"{AGAINST_ZERO} policy.onnx"),
        ("evaluation/evaluation.json", "matrix evaluation"),
        ("sweep/sweep.json", "sweep --out sweep --resume"),
        ("defence/defence.json", "defend --out defence --resume"),
        ("audit/audit.json", "audit --out audit --resume"),
        ("audit/scores/heats.json", "audit --out audit --resume"),
        ("audit/verdict.json", "report audit --episodes 1"),
        ("adr/adr.json", "adr --out adr --resume"),
        ("adr/runs/*/checkpoints/*/adr.safetensors", FROM_ITS_JUDGE),
        ("plan/plan.json", "plan --out plan --resume"),
        ("cluster.yaml", "cluster check cluster.yaml"),
    ],
)
def test_a_newer_file_is_refused_by_name(command, aws, file, line):
    (path,) = Path().glob(file)
    make_newer(path)
    status, _, err = command(*line.split())
    assert status == 2
    assert f"{path.name} has format version 99" in err


def test_a_study_of_activations_is_recognised_unless_it_is_newer():
    evaluation = find_evaluation(["run"], opponents=["run"])
    assert has_study(evaluation, evaluation.results.study)
    make_newer(evaluation.results.study.record)
    with pytest.raises(rllib_aprl.InputError, match=r"study\.json has format version 99"):
        has_study(evaluation, evaluation.results.study)


def test_the_manual_names_every_versioned_record():
    page = (ROOT / "docs/interface.md").read_text()
    versioned = {p.name for p in Path().rglob("*.json") if '"format_version"' in p.read_text()}
    named_by_content = re.compile(r".*(episodes.*|\d+p)\.json")
    assert {n for n in versioned if f"`{n}`" not in page and not named_by_content.match(n)} == set()


def test_a_link_in_a_stranger_s_folder_neither_harms_nor_gives_away_our_file(command, aws):
    Path("ours.txt").write_text("a secret")
    (film,) = Path("evaluation/videos").glob("*.mp4")
    links = "run/episodes.csv", "audit/attacks/ppo_seed0/ray.log", "adr/config.yaml", film
    for link in map(Path, links):
        link.unlink(missing_ok=True)
        link.symlink_to(Path("ours.txt").resolve())
    for line in ("train --out run --resume steps=1200", "audit --out audit --resume"):
        status, _, err = command(*line.split())
        assert (status, "a link that leaves it" in err) == (2, True)
    assert Path("ours.txt").read_text() == "a secret"
    status, _, err = command("publish", "run", "s3://lab/run")
    assert (status, "episodes.csv is a link" in err) == (2, True)
    assert videos_in(film.parent) == []
    assert command("report", "adr")[0] == 2
