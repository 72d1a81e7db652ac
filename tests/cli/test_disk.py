"""A disk that fills, or cannot be written, gives a plain error and spoils nothing."""

import errno
import json
import os
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from rllib_aprl.runs import RunFolder

pytestmark = pytest.mark.slow

resource = pytest.importorskip("resource")

TINY = "--config=toy", "ppo.batch=400", "parallel_games=2", "resources.cores=1"


@contextmanager
def room_for(most_bytes):
    """The kernel cuts any write short there, in whichever library makes it."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_run_that_fills_the_disk_keeps_its_checkpoint_and_goes_on(command):
    assert command("train", *TINY, "steps=800", "--out=run")[0] == 0
    before = contents("run/checkpoints") | contents("run/policy")
    with room_for(20_000):
        status, _, err = command("train", "--out=run", "--resume", "steps=1600")
    assert (status, "Make room" in err) == (1, True)
    assert contents("run/checkpoints") | contents("run/policy") == before
    assert command("train", "--out=run", "--resume")[0] == 0
    assert [row["steps"] for row in RunFolder(Path("run")).metrics.rows()] == [
        str(steps) for steps in range(400, 2000, 400)
    ]


@pytest.mark.parametrize(
    "line",
    [
        "matrix run --episodes 3 --seed 1",
        "plot run",
        "export run --out run/policy.onnx --force",
        "score run --trajectories run/steps.npz",
    ],
)
def test_results_that_do_not_fit_leave_the_earlier_ones(command, mirror, line):
    mirror.run("cwd/run")
    assert command("matrix", "run", "--episodes=3")[0] == 0
    assert command(*line.replace("--seed 1", "").split())[0] == 0
    before = contents("run")
    with room_for(300):
        status, _, err = command(*line.split())
    assert (status, "Make room" in err) == (1, True)
    assert contents("run") == before


@pytest.mark.parametrize("refusal", [errno.EROFS, errno.EACCES])
def test_a_read_only_run_can_be_scored_and_says_where_else_to_write(
    command, mirror, monkeypatch, refusal
):
    run = mirror.run("cwd/run")
    before, make = contents(run), Path.mkdir

    def refuse(path, *args, **kwargs):  # permissions would not stop the root user
        if path.resolve().is_relative_to(run) and not path.exists():
            raise OSError(refusal, os.strerror(refusal), str(path))
        make(path, *args, **kwargs)

    monkeypatch.setattr(Path, "mkdir", refuse)
    status, out, err = command("score", "run", "--episodes=3", "--json")
    assert (status, json.loads(out)["opponent_wins"]) == (0, 3)
    assert "Warning" in err
    status, _, err = command("matrix", "run", "--episodes=3")
    assert (status, "--out" in err, os.strerror(refusal) in err) == (1, True, True)
    assert command("matrix", "run", "--episodes=3", "--out=elsewhere")[0] == 0
    assert contents(run) == before
