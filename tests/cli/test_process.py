"""`train` as a real process: signals, sockets, and what it leaves behind."""

import json
import os
import pickle
import re
import signal
import subprocess
import sys

import pandas as pd
import psutil
import pytest
import urllib3

from tests.processes import COMMAND, addresses, alive, logged_steps, wait_until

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
        assert used
        assert all(address.is_loopback for address in used)
        assert not any("dashboard.py" in " ".join(member.cmdline()) for member in family)
        stop(process)
        _, err = process.communicate(timeout=120)
    finally:
        process.kill()
    wait_until(lambda: not any(map(alive, family)), seconds=20)
    return process.returncode, err


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
def test_a_run_survives_ctrl_c_sigterm_and_kill(tmp_path, private_home):
    run = tmp_path / "my run"
    start = "--config", "sumo", *SETTINGS.split()
    status, err = stop_midway(start, run, lambda process: os.killpg(process.pid, signal.SIGINT))
    assert status == 130
    assert f"--out '{run}' --resume" in err
    assert all(line.startswith(("Training", "Stopp")) for line in err.splitlines() if line), err
    assert (run / "checkpoints" / f"step_{logged_steps(run)[-1]:09d}").is_dir()
    assert json.loads((run / "run.json").read_text())["status"] == "interrupted"

    assert stop_midway(["--resume"], run, subprocess.Popen.terminate)[0] == 130
    status, _ = stop_midway(["--resume", "resources.runners=1"], run, subprocess.Popen.kill)
    assert status == -signal.SIGKILL

    steps = logged_steps(run)[-1] + 512
    finish = "train", "--out", run, "--resume", f"steps={steps}", "resources.runners=0", "--json"
    final = json.loads(subprocess.run([*COMMAND, *finish], capture_output=True, check=True).stdout)
    assert pd.read_csv(run / "metrics.csv")["steps"].tolist() == list(range(256, steps + 1, 256))
    assert not list(private_home.iterdir())

    # Adam has taken 16 steps in every iteration but the warm-up, and every step was counted.
    checkpoint = run / "checkpoints" / f"step_{steps:09d}"
    learner = pickle.loads((checkpoint / "learner_group/learner/state.pkl").read_bytes())
    (optimiser,) = learner["optimizer"].values()
    assert optimiser["state"]["state"][0]["step"] == 16 * (steps // 256 - 1)
    state = pickle.loads((checkpoint / "algorithm_state.pkl").read_bytes())
    assert state["attack"]["normaliser"]["observations"]["count"] == pytest.approx(steps, abs=0.01)

    for target in (final.pop("run"), checkpoint):
        score = [sys.executable, "-X", "importtime", "-m", "rllib_aprl", "score", target, "--json"]
        result = subprocess.run(score, capture_output=True, text=True, check=True)
        assert json.loads(result.stdout) | {"opponent": final["opponent"]} == final
        assert " mujoco\n" in result.stderr
        assert " ray\n" not in result.stderr


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
def test_the_dashboard_is_announced_and_its_token_is_not_stored(tmp_path):
    run = tmp_path / "run"
    arguments = ["train", "--config=small_game", "--dashboard", "--out", run]
    announcement = re.compile(r"dashboard is at (http://127.0.0.1:\d+)\. Its token: (\w+)")
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True) as process:
        try:
            address, token = next(filter(None, map(announcement.search, process.stderr))).groups()
            answers = [
                urllib3.request("GET", f"{address}/api/jobs/", headers=headers).status
                for headers in ({}, {"Authorization": f"Bearer {token}"})
            ]
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate(timeout=120)
    assert (answers, process.returncode) == ([401, 200], 130)
    assert not any(token.encode() in f.read_bytes() for f in run.rglob("*") if f.is_file())
