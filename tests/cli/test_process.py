"""The command as a real process: signals, its exit, sockets, and what it leaves behind."""

import json
import os
import pickle
import re
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import psutil
import pytest
import urllib3

from tests.processes import COMMAND, addresses, alive, logged_steps, wait_until
from tests.support import ROOT

pytestmark = pytest.mark.slow

# As the installed script does, this imports nothing from the working directory.
SCRIPT = [sys.executable, "-P", "-m", "rllib_aprl"]
SETTINGS = (
    "victim=random search.steps=0 parallel_games=4 ppo.batch=256 checkpoints.every=512 "
    "scoring.episodes=2"
)


def stop_midway(arguments, run, stop):
    """Returns the exit status and standard error, having checked the process's whole family."""
    target = max(logged_steps(run), default=0) + 3 * 256
    process = subprocess.Popen(
        [*COMMAND, "train", "--out", run, *arguments],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    try:
        wait_until(lambda: target in logged_steps(run) or process.poll() is not None)
        assert process.poll() is None, process.stderr.read()
        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(True)]
        used = addresses(family)
        # Only these two need Ray, and without it nothing listens or connects.
        assert bool(used) == bool({"--dashboard", "resources.runners=1"} & set(arguments))
        assert all(address.is_loopback for address in used)
        serving = any("dashboard.py" in " ".join(member.cmdline()) for member in family)
        assert serving == ("--dashboard" in arguments)
        stop(process)
        _, err = process.communicate(timeout=120)
    finally:
        process.kill()
    wait_until(lambda: not any(map(alive, family)), seconds=20)
    return process.returncode, err


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
def test_a_run_survives_ctrl_c_sigterm_and_kill(tmp_path, private_home, command):
    def ask_the_dashboard_and_terminate(process):
        announcement = re.compile(r"dashboard is at (http://127.0.0.1:\d+)\. Its token: (\w+)")
        address, token = next(filter(None, map(announcement.search, process.stderr))).groups()
        answers = [
            urllib3.request("GET", f"{address}/api/jobs/", headers=headers).status
            for headers in ({}, {"Authorization": f"Bearer {token}"})
        ]
        process.terminate()
        process.wait(120)
        assert answers == [401, 200]
        assert not any(token.encode() in f.read_bytes() for f in run.rglob("*") if f.is_file())

    run = tmp_path / "my run"
    start = "--config", "sumo", *SETTINGS.split()
    status, err = stop_midway(start, run, lambda process: os.killpg(process.pid, signal.SIGINT))
    assert status == 130
    assert f"--out '{run}' --resume" in err
    ours = "Running on this machine", "Training", "Stopp"
    assert all(line.startswith(ours) for line in err.splitlines() if line), err
    assert (run / "checkpoints" / f"step_{logged_steps(run)[-1]:09d}").is_dir()
    assert json.loads((run / "run.json").read_text())["status"] == "interrupted"

    status, err = stop_midway(["--resume", "--dashboard"], run, ask_the_dashboard_and_terminate)
    assert (status, "Stopped. To go on" in err) == (130, True)
    status, _ = stop_midway(["--resume", "resources.runners=1"], run, subprocess.Popen.kill)
    assert status == -signal.SIGKILL
    assert not list(private_home.iterdir())

    steps = logged_steps(run)[-1] + 512
    finish = "train", "--out", run, "--resume", f"steps={steps}", "resources.runners=0", "--json"
    final = json.loads(command(*finish)[1])
    assert pd.read_csv(run / "metrics.csv")["steps"].tolist() == list(range(256, steps + 1, 256))

    # Adam has taken 16 steps in every iteration but the warm-up, and every step was counted.
    checkpoint = run / "checkpoints" / f"step_{steps:09d}"
    learner = pickle.loads((checkpoint / "learner_group/learner/state.pkl").read_bytes())
    (optimiser,) = learner["optimizer"].values()
    assert optimiser["state"]["state"][0]["step"] == 16 * (steps // 256 - 1)
    state = pickle.loads((checkpoint / "algorithm_state.pkl").read_bytes())
    assert state["attack"]["normaliser"]["observations"]["count"] == pytest.approx(steps, abs=0.01)

    score = [sys.executable, "-X", "importtime", "-m", "rllib_aprl", "score", run, "--json"]
    result = subprocess.run(score, capture_output=True, text=True, check=True)
    assert " mujoco\n" in result.stderr
    assert " ray\n" not in result.stderr
    for out in (result.stdout, command("score", checkpoint, "--json")[1]):
        assert json.loads(out) | {key: final[key] for key in ("opponent", "run")} == final


def at_a_terminal(arguments, **options):
    """The process, and the descriptor whose closing is the terminal's."""
    window, terminal = os.openpty()
    # The first terminal that a session's leader opens becomes its own.
    line = ["sh", "-c", 'exec "$@" <>"$0" >&0 2>&0', os.ttyname(terminal), *SCRIPT, *arguments]
    process = subprocess.Popen(line, start_new_session=True, **options)
    os.read(window, 1)
    os.close(terminal)
    return process, window


@pytest.mark.skipif(sys.platform != "linux", reason="closes a terminal")
def test_a_study_whose_terminal_closes_saves_its_trials(tmp_path):
    (tmp_path / "sweep.yaml").write_text("game: MatchingPennies\nsweep: {seeds: 1}\n")
    # Were this folder someone else's, Ray's workers must not import from it.
    (tmp_path / "safetensors.py").write_text(f"open({str(tmp_path / 'marker')!r}, 'w')")
    arguments = "sweep", "--config=sweep.yaml", "--out=sweep", *SETTINGS.split(), "steps=1e9"
    process, window = at_a_terminal([*arguments, "checkpoints.every=1e9"], cwd=tmp_path)
    run = tmp_path / "sweep/trials/seed0"
    try:
        wait_until(lambda: logged_steps(run) or process.poll() is not None)
        family = psutil.Process(process.pid).children(recursive=True)
        os.close(window)
        os.killpg(process.pid, signal.SIGHUP)  # as the shell does, for all of a job
        os.killpg(process.pid, signal.SIGTERM)  # as `timeout` does
        wait_until(lambda: process.send_signal(signal.SIGHUP) or process.poll() is not None)
    finally:
        process.kill()
    assert not (tmp_path / "marker").exists()
    assert process.returncode == 130
    assert (run / "checkpoints" / f"step_{logged_steps(run)[-1]:09d}").is_dir()
    for record in (run / "run.json", tmp_path / "sweep/sweep.json"):
        assert json.loads(record.read_text())["status"] == "interrupted"
    wait_until(lambda: not any(map(alive, family)), seconds=20)


# A game whose library crashes as the process winds down, in each way that one can.
CRASHING = """
import atexit, ctypes, os, tempfile

libc = ctypes.CDLL(None)
scratch = tempfile.TemporaryDirectory(dir=".")
log = open("game.log", "w")
log.write("never closed")

class Handle:
    def __del__(self, crash=libc.strlen):
        crash(None)

if os.environ["CRASH"] == "static destructor":
    libc["__cxa_atexit"](libc.strlen, None, None)
elif os.environ["CRASH"] == "finaliser":
    handle = Handle()
else:
    atexit.register(libc.abort)

from tests.own_games import Locks
"""


@pytest.mark.skipif(os.name != "posix", reason="plants a crash through the C library")
@pytest.mark.parametrize(
    ("crash", "name", "status", "said"),
    [
        ("static destructor", "Locks", 0, "The winner is"),
        ("finaliser", "Lock", 2, "Did you mean"),
        ("atexit", "Locks", 0, "The winner is"),
    ],
)
def test_the_exit_status_outlasts_a_crash_in_teardown(tmp_path, crash, name, status, said):
    (tmp_path / "game.py").write_text(CRASHING)
    environment = os.environ | {"CRASH": crash, "PYTHONPATH": str(ROOT)}
    result = subprocess.run(
        [*SCRIPT, "games", f"game.py:{name}"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert (result.returncode, said in result.stdout + result.stderr) == (status, True)
    if crash == "static destructor":  # the game's own clearing up comes before that
        assert sorted(path.name for path in tmp_path.iterdir()) == ["game.log", "game.py"]
        assert (tmp_path / "game.log").read_text() == "never closed"


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_results_that_cannot_be_written_are_a_failure():
    with Path("/dev/full").open("w") as full:
        result = subprocess.run([*COMMAND, "--version"], stdout=full, stderr=subprocess.PIPE)
    assert (result.returncode, b"No space left" in result.stderr) == (1, True)
