"""Folders on a mock of S3."""

import hashlib
import json
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import boto3
import pandas as pd
import psutil
import pytest
from botocore.exceptions import EndpointConnectionError
from moto.core import DEFAULT_ACCOUNT_ID
from moto.s3.models import FakeKey, s3_backends

import rllib_aprl
from rllib_aprl import machine
from rllib_aprl.errors import RunError
from rllib_aprl.runs import RunFolder
from rllib_aprl.runs.s3 import session
from rllib_aprl.runs.s3.address import S3Address, mirror_root
from rllib_aprl.runs.s3.bucket import Prefix
from rllib_aprl.runs.s3.mirror import Mirror
from tests.experiments.test_audit import no_pictures  # noqa: F401
from tests.processes import addresses, alive, logged_steps, wait_until
from tests.without_tune import without_tune  # noqa: F401

pytestmark = pytest.mark.slow

TOY = "--config=toy", "steps=6400", "scoring.episodes=4"


@pytest.fixture
def s3(aws):
    client = boto3.client("s3")
    client.create_bucket(Bucket="lab")
    return client


def keys(s3, prefix=""):
    pages = s3.get_paginator("list_objects_v2").paginate(Bucket="lab", Prefix=prefix)
    return {item["Key"] for page in pages for item in page.get("Contents", ())}


def text(s3, key):
    return s3.get_object(Bucket="lab", Key=key)["Body"].read().decode()


def backend():
    """The mock's own, which is far quicker than asking it."""
    return s3_backends[DEFAULT_ACCOUNT_ID]["aws"]


def change_machines():
    shutil.rmtree(mirror_root())


# The command, with less time between its uploads.
EAGER = """
from rllib_aprl.cli.process import run
from rllib_aprl.runs.s3 import session

session.SECONDS_BETWEEN_UPLOADS = 0.5
run()
"""


@pytest.mark.usefixtures("without_tune", "no_pictures")
def test_a_killed_sweep_is_resumed_scored_and_reported_from_its_address(s3, command):
    small = "game=RockPaperScissors", "victim=constant:0", "parallel_games=16", "ppo.batch=3200"
    sweep = "--config=sweep", *small, "sweep={seeds: 2, early_stopping: null}", "steps=1e9"
    one_at_a_time = f"resources.cores={machine.available_cores()}"
    arguments = *sweep, one_at_a_time, "checkpoints.every=3200", "scoring.episodes=4"
    line = [sys.executable, "-c", EAGER, "sweep", *arguments, "--out=s3://lab/my sweep"]
    process = subprocess.Popen(line, stderr=subprocess.PIPE, text=True)
    objects = backend().get_bucket("lab").keys
    try:
        wait_until(lambda: any("manifest" in key for key in list(objects)) or process.poll(), 400)
        assert process.poll() is None, process.stderr.read()
        family = psutil.Process(process.pid).children(True)
        assert all(address.is_loopback for address in addresses(family))
    finally:
        process.send_signal(signal.SIGKILL)
    wait_until(lambda: not any(map(alive, family)), seconds=60)
    change_machines()

    saved = [re.fullmatch(r".*/(seed\d)/checkpoints/step_(\d+)/manifest.json", k) for k in keys(s3)]
    steps, trial = max((int(found[2]), found[1]) for found in saved if found)
    early = text(s3, f"my sweep/trials/{trial}/metrics.csv").splitlines()[:2]
    listed = json.loads(command("runs", "s3://lab", "--incomplete", "--json")[1])
    assert [each["experiment"] for each in listed["experiments"]] == ["s3://lab/my sweep"]

    target = steps + 3200
    again = "sweep", "--out=s3://lab/my sweep", "--resume", f"steps={target}", "--json"
    status, out, err = command(*again, "resources.cores=1")
    assert status == 0, err
    result = json.loads(out)
    assert result["folder"] == "s3://lab/my sweep"
    assert [(t["status"], t["steps_done"]) for t in result["trials"]] == [("finished", target)] * 2
    assert text(s3, f"my sweep/trials/{trial}/metrics.csv").splitlines()[:2] == early
    change_machines()

    (best,) = result["best"]
    row = next(trial for trial in result["trials"] if trial["best"])
    assert rllib_aprl.score(best).opponent_win_rate == row["opponent_win_rate"]
    assert logged_steps(S3Address.parse(best).mirror) == list(range(3200, target + 1, 3200))
    status, out, _ = command("report", "s3://lab/my sweep/", "--episodes=4", "--activation-steps=0")
    assert (status, out.splitlines()[-1]) == (0, "s3://lab/my sweep/report.html")
    assert "RockPaperScissors" in text(s3, "my sweep/report.html")
    assert not list(mirror_root().rglob("checkpoints"))
    assert not list(Path().iterdir())


def test_a_missing_bucket_or_key_or_credentials_is_refused_at_once(s3, command, monkeypatch):
    def refusal(*arguments):
        status, _, err = command(*arguments)
        assert status == 2
        return err

    assert "There is no bucket 'lob'" in refusal("train", *TOY, "--out=s3://lob/run")
    assert "nothing at s3://lab/run" in refusal("score", "s3://lab/run")
    assert "nothing at s3://lab/run" in refusal("train", *TOY, "victim=s3://lab/run")
    assert "not an S3 address" in refusal("train", *TOY, "--out=s3://lab/../run")
    s3.put_object(Bucket="lab", Key="taken/notes.txt", Body=b"")
    assert "s3://lab/taken is not empty" in refusal("train", *TOY, "--out=s3://lab/taken")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    assert "No AWS credentials" in refusal("train", *TOY, "--out=s3://lab/run")
    assert keys(s3) == {"taken/notes.txt"}


@pytest.mark.parametrize("head", [False, True])
def test_only_a_clusters_head_may_ask_the_instance_for_credentials(aws, monkeypatch, head):
    asked = []
    monkeypatch.setattr(
        "botocore.credentials.InstanceMetadataProvider.load", lambda _: asked.append(True)
    )
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    (Path.home() / "ray_bootstrap_config.yaml").write_text("cluster_name: c" if head else "{}")
    Prefix(S3Address("lab", ""))
    assert bool(asked) == head


def test_training_outlasts_an_outage_and_loses_nothing(s3, command, monkeypatch):
    outage, attempts = [], []
    send = "botocore.endpoint.Endpoint.make_request"
    real = boto3.client("s3")._endpoint.__class__.make_request

    def failing(endpoint, operation, request):
        if "metrics.csv" in request["url"]:
            outage.append(True)
        if outage:
            attempts.append(operation.name)
            raise EndpointConnectionError(endpoint_url=request["url"])
        return real(endpoint, operation, request)

    monkeypatch.setattr(session, "SECONDS_BETWEEN_UPLOADS", 0.05)
    monkeypatch.setattr(session, "LAST_RETRIES", (0, 0))
    with monkeypatch.context() as patch:
        patch.setattr(send, failing)
        status, _, err = command("train", *TOY, "--out=s3://lab/run")
    local = RunFolder(S3Address("lab", "run").mirror)
    assert (status, local.status()) == (1, "finished")
    assert err.count("Trying again") == 2
    assert f"The results are whole in {local.path}" in err
    assert "run/metrics.csv" not in keys(s3)

    assert command("runs", "s3://lab/run")[0] == 0
    assert text(s3, "run/metrics.csv") == local.metrics.path.read_text()
    change_machines()
    # A player and a checkpoint can be named by address too.
    checkpoint = "s3://lab/run/checkpoints/step_000006400"
    assert json.loads(command("score", checkpoint, "--json")[1])["episodes"] == 4
    played = rllib_aprl.score("RockPaperScissors", victim="constant:0", opponent="S3://lab/run/")
    assert played.to_dict()["opponent"] == "s3://lab/run"


def test_a_mirror_follows_changes_on_both_sides_and_keeps_what_clashes(s3):
    def synced():
        mirror = Mirror(S3Address("lab", "x"))
        mirror.pull(lambda name: True)
        return mirror

    for key in ("x/a", "x/b", "x/c", "x/folder/", "x/../../escape", "xy/other"):
        s3.put_object(Bucket="lab", Key=key, Body=b"1")
    mirror = synced()
    assert sorted(path.name for path in mirror_root().glob("[!.]*/**/*")) == ["a", "b", "c", "x"]
    (mirror.path / "a").unlink()
    (mirror.path / "b").write_text("mine")
    mirror.push()
    assert (text(s3, "x/b"), "x/a" in keys(s3)) == ("mine", False)

    (mirror.path / "b").unlink()  # between commands, so it is only the copy that has gone
    s3.delete_object(Bucket="lab", Key="x/c")
    synced().push()
    assert {path.name: path.read_text() for path in mirror.path.iterdir()} == {"b": "mine"}

    (mirror.path / "b").write_text("unsent")
    s3.put_object(Bucket="lab", Key="x/b", Body=b"theirs")
    synced().push()
    assert text(s3, "x/b") == (mirror.path / "b").read_text() == "theirs"
    assert [p.read_text() for p in mirror_root().with_name("unsent").rglob("b")] == ["unsent"]


def kept_aside():
    found = mirror_root().with_name("unsent").rglob("*")
    return sorted(path.read_text() for path in found if path.is_file())


@pytest.fixture
def kms(s3, monkeypatch):
    """A bucket whose tags are no digests of the content."""

    def etag(key):
        return f'"{hashlib.sha256(b"key" + key.value).hexdigest()[:32]}"'

    monkeypatch.setattr(FakeKey, "etag", property(etag))
    tag = s3.put_object(Bucket="lab", Key="probe", Body=b"")["ETag"]
    assert hashlib.md5(b"").hexdigest() not in tag


@pytest.mark.parametrize("intruder", [False, True])
def test_a_lost_reply_is_no_conflict_whatever_the_tags_are(s3, kms, monkeypatch, intruder):
    mirror, write = Mirror(S3Address("lab", "run")), Prefix.write
    mirror.path.mkdir(parents=True)
    (record := mirror.path / "run.json").write_text("pending")
    mirror.push()

    def unanswered(*arguments):
        write(*arguments)
        raise RunError("The connection was reset.")

    record.write_text("running on")
    with monkeypatch.context() as patch:
        patch.setattr(Prefix, "write", unanswered)
        with pytest.raises(RunError):
            mirror.push()
    record.write_text("finished")
    if intruder:
        s3.put_object(Bucket="lab", Key="run/run.json", Body=b"theirs")
    again = Mirror(mirror.address)
    again.pull()
    again.push()
    outcome = ("theirs", ["finished"]) if intruder else ("finished", [])
    assert (text(s3, "run/run.json"), kept_aside()) == outcome
    assert record.read_text() == outcome[0]


def test_a_mirror_that_the_first_release_left_in_mid_upload_goes_on(s3, kms):
    there = {"sent": b"1", "edited": b"old", "unconfirmed": b"second", "newer_there": b"theirs"}
    here = {"sent": b"1", "edited": b"new", "unconfirmed": b"third", "newer_there": b"first"}
    mirror, tags = Mirror(S3Address("lab", "x")), {}
    mirror.path.mkdir(parents=True)
    for name, content in there.items():
        tags[name] = s3.put_object(Bucket="lab", Key=f"x/{name}", Body=content)["ETag"].strip('"')
        (mirror.path / name).write_bytes(here[name])
    stat = {name: (mirror.path / name).stat() for name in here}
    rows = [
        ("x/sent", 1, stat["sent"].st_mtime_ns, tags["sent"], ""),
        ("x/edited", 3, 12345, tags["edited"], ""),
        ("x/unconfirmed", -1, -1, "earlier", hashlib.md5(b"second").hexdigest()),
        ("x/newer_there", 5, stat["newer_there"].st_mtime_ns, "earlier", ""),
    ]
    with closing(sqlite3.connect(mirror_root() / ".lab.sqlite")) as database, database:
        database.execute("CREATE TABLE files (key PRIMARY KEY, size, written, tag, sending)")
        database.executemany("INSERT INTO files VALUES (?, ?, ?, ?, ?)", rows)
    mirror.pull()
    mirror.push()
    for name, content in (here | {"newer_there": b"theirs"}).items():
        assert text(s3, f"x/{name}") == (mirror.path / name).read_text() == content.decode()
    assert not kept_aside()


def test_what_a_second_writer_puts_there_meanwhile_is_kept_before_it_is_replaced(s3, caplog):
    for name in ("changed", "deleted"):
        s3.put_object(Bucket="lab", Key=f"x/{name}", Body=b"1")
    mirror = Mirror(S3Address("lab", "x"))
    mirror.pull()
    for name in ("changed", "deleted", "new"):
        s3.put_object(Bucket="lab", Key=f"x/{name}", Body=f"their {name}".encode())
        (mirror.path / name).write_text("mine")
    (mirror.path / "deleted").unlink()
    mirror.push()
    assert {text(s3, key) for key in keys(s3)} == {"mine"}
    assert kept_aside() == ["their changed", "their deleted", "their new"]
    assert "Something else has written to s3://lab/x" in caplog.text


def test_a_checkpoint_that_is_pruned_during_a_slow_upload_still_arrives_whole(s3, monkeypatch):
    mirror, upload = Mirror(S3Address("lab", "run")), Prefix.write
    store = RunFolder(mirror.path).checkpoints

    def save(steps):
        with store.writing(steps) as folder:
            (folder / "state").write_text(str(steps))
        store.prune(1)

    def while_training_goes_on(prefix, *arguments):
        save(store.all()[-1].steps + 1)
        return upload(prefix, *arguments)

    save(1)
    mirror.push()
    save(2)
    monkeypatch.setattr(Prefix, "write", while_training_goes_on)
    mirror.push()
    assert [path.name for path in mirror.path.iterdir()] == ["checkpoints"]
    change_machines()
    Mirror(mirror.address).pull(lambda name: True)
    assert [(each.steps, each.damage()) for each in store.all()] == [(2, None)]


def test_publish_and_pull_skip_checkpoints_unless_asked(s3, mirror, command, monkeypatch):
    run = mirror.run()
    with RunFolder(run).checkpoints.writing(1) as checkpoint:
        (checkpoint / "state").write_text("large")
    assert command("publish", run, "s3://lab/shown")[0] == 0
    assert "shown/policy/policy.json" in keys(s3)
    assert not keys(s3, "shown/checkpoints")
    assert command("publish", run, "s3://lab/shown")[0] == 2
    _, _, err = command("publish", run, "s3://lab/shown", "--update", "--checkpoints")
    assert "Files copied: 2." in err

    everyone = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject"}
    policy = {"Statement": [everyone | {"Resource": "arn:aws:s3:::lab/*"}]}
    s3.put_bucket_policy(Bucket="lab", Policy=json.dumps(policy))
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    assert command("pull", "s3://lab/shown")[0] == 2
    assert command("pull", "s3://lab/shown", "--anonymous")[1].splitlines()[-1] == "runs/shown"
    assert not Path("runs/shown/checkpoints").exists()
    assert rllib_aprl.score("runs/shown", episodes=2).opponent_wins == 2
    command("pull", "s3://lab/shown", "--anonymous", "--update", "--checkpoints")
    assert RunFolder(Path("runs/shown")).checkpoints.newest_sound().steps == 1


def test_runs_are_listed_past_a_thousand_objects(s3, mirror, command):
    for number in range(1100):
        backend().put_object("lab", f"all/a/clutter/{number}", b"")
    statuses = {
        "b/1": "finished",
        "b/2": "failed",
        "b/3": "pending",
        "=c/1": "running",
        "d/1": "stopped",
    }
    for name, status in statuses.items():
        run = RunFolder(mirror.run(f"all/{name}"))
        run.declare(status, run.config(), {})
    command("publish", mirror.folder / "all", "s3://lab/all", "--update")
    status, out, _ = command("runs", "s3://lab/all", "--incomplete", "--csv=short.csv")
    assert status == 0
    shown = [line.split()[0] for line in out.split("\n\n")[0].splitlines()[1:]]
    assert shown == [f"s3://lab/all/{name}" for name in ("=c/1", "b/2", "b/3")]
    assert pd.read_csv("short.csv").to_numpy().tolist() == [
        ["s3://lab/all/=c", 1, 1, 1.0],
        ["s3://lab/all/b", 2, 1, 0.5],
        ["s3://lab/all/d", 1, 0, 0.0],
    ]
