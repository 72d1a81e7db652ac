"""Commands on a cluster of several nodes on this machine."""

import json
import os
import re
import select
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import chdir, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from ray.cluster_utils import Cluster

from rllib_aprl import machine
from rllib_aprl.errors import RunError
from rllib_aprl.runs import RunFolder
from rllib_aprl.training.distributed import growing
from rllib_aprl.training.distributed.capacity import launched_nodes
from rllib_aprl.training.distributed.local_ray import loopback_only
from rllib_aprl.training.distributed.reaching import cluster_address
from tests.processes import logged_steps, wait_until
from tests.support import ROOT

pytestmark = pytest.mark.slow

# Only the command's own machine has this file. The victim wins unless it is answered in kind.
GAME = """
import os, time
from pathlib import Path
import numpy as np
from gymnasium.spaces import Discrete
from pettingzoo import ParallelEnv

class Echo(ParallelEnv):
    metadata = {{}}
    possible_agents = ["caller", "echo"]
    observation_space = action_space = lambda self, agent, space=Discrete(3): space

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return dict.fromkeys(self.agents, 0), {{agent: {{}} for agent in self.agents}}

    def step(self, actions):
        if Path({brake!r}).exists():
            Path({brake!r} + f".{{os.getpid()}}").touch()
            time.sleep(0.004)
        # A node that had the wrong victim would show as games that the echo cannot win.
        won = float(actions["echo"] == actions["caller"] == 2)
        every, self.agents = self.agents, []
        ended, seen = dict.fromkeys(every, True), dict.fromkeys(every, 0)
        rewards = {{"echo": won, "caller": 1 - won}}
        return seen, rewards, ended, dict.fromkeys(every, False), {{a: {{}} for a in every}}
"""
SETTINGS = """
game: echo.py:Echo
victim: constant:2
steps: 6144
parallel_games: 16
ppo: {batch: 256, learning_rate: 1e-2}
checkpoints: {every: 512, keep: all}
scoring: {episodes: 50}
"""
EVERY_BATCH = list(range(256, 6145, 256))
# One process gives all the commands, so that it and the nodes' workers load their libraries once.
DRIVER = """
import contextlib, io, json, os, sys
from rllib_aprl.cli import main
from rllib_aprl.training.run.interrupts import exit_follows

exit_follows.set()  # it stays in the cluster
for line in sys.stdin:
    folder, environment, arguments = json.loads(line)
    os.chdir(folder)
    os.environ.update(environment)
    out, err = io.StringIO(), io.StringIO()
    try:
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            main(arguments)
    except SystemExit as stop:
        print(json.dumps([stop.code, out.getvalue(), err.getvalue()]), flush=True)
"""


class Nodes:
    """A head that offers no cores, and workers of one each. None of them has the zoo."""

    def __init__(self, home):
        self.environment = {"HOME": str(home), "XDG_CACHE_HOME": str(home / "cache")}
        with self._starting():
            self.token = os.environ["RAY_AUTH_TOKEN"]
            self.cluster = Cluster(shutdown_at_exit=False)
            self.cluster.add_node(
                num_cpus=0, object_store_memory=100 << 20, include_dashboard=False
            )
        self.workers = []
        environment = self.environment | {
            "RAY_AUTH_TOKEN": self.token,
            "RAY_AUTH_MODE": "token",
            # Otherwise Ray swaps 127.0.0.1 for the machine's own address, where nothing listens.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        self.driver = subprocess.Popen(
            [sys.executable, "-P", "-c", DRIVER],
            env=os.environ | environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def have(self, count):
        while len(self.workers) > count:
            self.remove()
        while len(self.workers) < count:
            with self._starting(), chdir(ROOT):
                worker = self.cluster.add_node(num_cpus=1, object_store_memory=100 << 20)
            self.workers.append(worker)

    def remove(self):
        with self._starting():
            self.cluster.remove_node(self.workers.pop(0), allow_graceful=False)

    def start(self, *arguments):
        line = [*map(str, arguments), "--address", self.cluster.address]
        own = {k: v for k, v in os.environ.items() if k.startswith(("HOME", "XDG", "RLLIB_APRL"))}
        print(json.dumps([str(Path.cwd()), own, line]), file=self.driver.stdin, flush=True)

    def ended(self, seconds=0):
        return bool(select.select([self.driver.stdout], [], [], seconds)[0])

    def finish(self, status=0):
        assert self.ended(400)
        found, out, err = json.loads(self.driver.stdout.readline())
        assert found == status, err
        return out, err

    def run(self, *arguments):
        self.start(*arguments)
        return self.finish()

    def reach(self, run, steps):
        wait_until(lambda: steps in logged_steps(Path(run)) or self.ended(), 400)
        assert not self.ended(), self.finish()

    @contextmanager
    def _starting(self):
        with loopback_only(), pytest.MonkeyPatch.context() as patch:
            for name, value in (self.environment | {"RAY_AUTH_MODE": "token"}).items():
                patch.setenv(name, value)
            patch.delenv("RLLIB_APRL_ZOO", raising=False)
            yield


@pytest.fixture(scope="module")
def started_nodes(tmp_path_factory):
    nodes = Nodes(tmp_path_factory.mktemp("nodes"))
    yield nodes
    nodes.driver.kill()
    nodes.driver.communicate()
    nodes.cluster.shutdown()


@pytest.fixture
def echo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("echo.py").write_text(GAME.format(brake=str(tmp_path / "brake")))
    Path("brake").touch()
    Path("mine.yaml").write_text(SETTINGS)


@pytest.fixture
def nodes(started_nodes, echo):
    started_nodes.have(2)
    return started_nodes


def test_workers_without_the_zoo_play_capture_and_film_its_players(nodes, zoo, graphics, command):
    players = "YouShallNotPass", "--opponent=zoo:1", "--opponent=zero", "--out=cells"
    few = "--episodes=4", "--mask=none", "--json"
    out, err = nodes.run("matrix", *players, *few)
    assert "Using the cluster" in err  # said on joining, and this is the first command
    there = json.loads(out)
    shutil.rmtree("cells")
    assert there == json.loads(command("matrix", *players, *few)[1])
    small = "--episodes=4", "--activation-steps=300", "--video-steps=0"
    nodes.run("report", Path("cells").resolve(), *small)
    assert len(list(Path("cells/activations/captures").glob("*.npz"))) == 2
    out, _ = nodes.run("video", "cells", "--opponent=zero", "--steps=1", "--size=64x64")
    assert Path(out.splitlines()[0]).stat().st_size
    assert "YouShallNotPassHumans" in json.loads(Path("cells/videos/index.json").read_text())


def test_what_the_cluster_could_never_hold_is_refused(nodes):
    nodes.start("sweep", "--config=mine.yaml", "resources.cores=2")
    _, err = nodes.finish(status=2)
    assert "needs 2 cores together, and the largest node of the cluster has 1" in err
    assert not Path("runs").exists()


def test_a_run_goes_on_with_full_batches_when_a_node_is_lost(nodes):
    nodes.start("train", "--config=mine.yaml", "--out=run", "--json")
    nodes.reach("run", 512)
    nodes.remove()
    Path("brake").unlink()
    out, err = nodes.finish()
    assert "Runners: 2 of 2" in err
    metrics = pd.read_csv("run/metrics.csv")
    # Only the batch during which the node went can be short.
    assert (metrics["steps"].diff().dropna() < 256).sum() <= 1
    assert metrics["steps"].iloc[-1] == 6144
    assert metrics["win_rate"].iloc[-1] > 0.9
    assert json.loads(out)["opponent_win_rate"] > 0.9


def test_a_trial_whose_node_is_lost_goes_on_elsewhere_from_its_checkpoint(nodes):
    nodes.start("sweep", "--config=mine.yaml", "sweep.seeds=2", "--out=sweep", "--json")
    runs = [RunFolder(Path(f"sweep/trials/seed{seed}")) for seed in (0, 1)]
    for run in runs:
        nodes.reach(run.path, 768)
    assert [run.status() for run in runs] == ["running"] * 2
    Path("echo.py").rename("hidden.py")  # so the next attempt cannot read the driver's disk
    nodes.remove()
    whole = [each for run in runs for each in run.checkpoints.all() if not each.damage()]
    kept = {each.path: each.path.stat().st_mtime_ns for each in whole}
    before = [run.metrics.path.read_text().splitlines()[:3] for run in runs]
    Path("brake").unlink()
    out, err = nodes.finish()
    assert err.count("goes on from its checkpoint: its process or its node was lost") == 1
    assert kept == {path: path.stat().st_mtime_ns for path in kept}
    for run, rows, trial in zip(runs, before, json.loads(out)["trials"], strict=True):
        assert logged_steps(run.path) == EVERY_BATCH
        assert run.metrics.path.read_text().splitlines()[:3] == rows  # with their times
        assert min(trial["opponent_win_rate"], float(run.metrics.last_row()["win_rate"])) > 0.9


def test_a_run_starts_with_no_node_takes_one_that_comes_and_stops_at_once(started_nodes, echo):
    nodes = started_nodes
    nodes.have(0)
    kinds = {"head": {"resources": {"CPU": 0}}, "spot": {"resources": {"CPU": 1}, "max_workers": 2}}
    launched = {"cluster_name": "c", "head_node_type": "head", "available_node_types": kinds}
    machine.launcher_file().write_text(json.dumps(launched))
    nodes.start("train", "--config=mine.yaml", "steps=1M", "search.steps=256", "--out=run")
    nodes.reach("run", 512)  # so the search has handed over, with its runners still absent
    assert [path.suffix for path in Path().glob("brake.*")] == [f".{nodes.driver.pid}"]
    nodes.have(1)
    wait_until(lambda: len(list(Path().glob("brake.*"))) == 2)
    nodes.driver.send_signal(signal.SIGINT)
    _, err = nodes.finish(status=130)
    assert re.findall(r"Runners: (\d) of 2", err) == ["0", "0", "1"]
    assert RunFolder(Path("run")).checkpoints.all()[-1].steps == logged_steps(Path("run"))[-1]


def test_work_that_no_node_can_hold_waits_only_so_long(monkeypatch):
    deadline = growing.NodeDeadline()

    def check(minutes, nodes):
        monkeypatch.setattr(growing, "present_nodes", lambda: nodes)
        monkeypatch.setattr(growing, "time", SimpleNamespace(monotonic=lambda: minutes * 60))
        deadline.check([(2, 1), (4, 0)])

    for minutes, nodes in {0: [1], 29: [1, 1], 40: [1, 2], 99: [1, 2], 100: [2], 129: [2]}.items():
        check(minutes, nodes)
    with pytest.raises(RunError, match="No node came in 30 minutes"):
        check(131, [2])


def test_an_address_that_is_wrong_or_silent_is_refused(command, monkeypatch):
    monkeypatch.setattr("ray.is_initialized", lambda: False)  # other tests leave theirs running
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        silent = f"127.0.0.1:{unused.getsockname()[1]}"
        status, _, err = command("train", "--config=toy", "--address", silent)
    assert (status, f"answers at {silent}" in err) == (2, True)
    status, _, err = command("train", "--config=toy", "--address=ray://127.0.0.1:10001")
    assert (status, "Give HOST:PORT" in err) == (2, True)
    assert not Path("runs").exists()


def test_only_the_head_of_a_launched_cluster_joins_it_unasked(monkeypatch):
    assert cluster_address(None) is None
    machine.launcher_file().write_text("{}")
    assert cluster_address(None) is None
    kinds = {
        "head": {"resources": {"CPU": 2}},
        "spot": {"resources": {"CPU": 32}, "max_workers": 10},
    }
    launched = {"cluster_name": "c", "max_workers": 3, "head_node_type": "head"}
    machine.launcher_file().write_text(json.dumps(launched | {"available_node_types": kinds}))
    assert (cluster_address(None), cluster_address("LOCAL")) == ("auto", None)
    assert launched_nodes() == [2, 32, 32, 32]
    del kinds["head"]["resources"]
    machine.launcher_file().write_text(json.dumps(launched | {"available_node_types": kinds}))
    assert launched_nodes() == [machine.available_cores(), 32, 32, 32]
    monkeypatch.setenv("RAY_ADDRESS", "10.0.0.5:6379")
    assert cluster_address(None) == "10.0.0.5:6379"
