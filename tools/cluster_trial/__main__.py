"""Runs the manual's cluster commands with Ray's own launcher, SSH and the real install script.

python -m tools.cluster_trial [baremetal] [aws]

It needs root, sshd, rsync, iproute2, the packages that install.sh asks apt for, and RLLIB_APRL_ZOO.
"""

import argparse
import json
import logging
import os
import signal
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest import mock

import yaml

from tools.cluster_trial import hosts
from tools.cluster_trial.hosts import HOME, KEY, LAPTOP, ROOT, WORK, Host, run, wait_until

HEAD, WORKER = "172.31.0.10", "172.31.0.11"
PROMISED = "rllib_aprl train --config configs/sumo.yaml"
REFUSAL = "MaxSpotInstanceCountExceeded"

_MOTO = f"http://{LAPTOP}:5000"
_AWS = {
    "AWS_ENDPOINT_URL": _MOTO,
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_EC2_METADATA_DISABLED": "true",
}
_RUNNER, _TRIAL = "ray::ColumnarRunner", "ray::ImplicitFunc"


class Cluster:
    def __init__(self, file: Path, head: Host, worker: Host) -> None:
        self.file, self.head, self.worker = file, head, worker

    def up(self) -> None:
        for host in (self.head, self.worker):
            host.boot()
        print(run("rllib_aprl", "cluster", "check", self.file))
        wait_until("`ray up` has ended", lambda: self.ray("up", "-y", "--no-config-cache"))

    def down(self) -> None:
        wait_until("`ray down` has ended", lambda: self.ray("down", "-y"))

    def ray(self, verb: str, *arguments: str) -> str:
        return run("ray", verb, self.file, *arguments)

    def send(self, name: str, command: str) -> None:
        """The manual's way, after which no connection is left."""
        self.ray("exec", "--tmux", f"{command} >logs/{name} 2>&1; echo status $? >>logs/{name}")
        hosts.cut_connections()

    def says(self, name: str, words: str, seconds: float = 300) -> None:
        def found() -> bool:
            log = self.head.log(name)
            if words not in log and "\nstatus " in log:
                raise RuntimeError(f"The {name} ended without '{words}':\n{log}")
            return words in log

        wait_until(f"{name}: '{words}'", found, seconds)

    def interrupt(self, name: str) -> None:
        """The signal that Ctrl-C sends, once."""
        (command,) = self.head.runs("bin/rllib_aprl train")
        command.send_signal(signal.SIGINT)
        self.says(name, "Stopping once this iteration is saved", 10)
        self.says(name, "status 130", 90)

    def await_worker(self) -> None:
        wait_until("the worker has joined", lambda: self.worker.runs("raylet/raylet"), 600)

    def steps(self) -> list[int]:
        """Those that the promised command has logged."""
        found = list(self.head.home.glob("runs/sumo*/metrics.csv"))
        return _logged_steps(found[0]) if found else []

    def trains(self, what: str) -> None:
        before = len(self.steps())
        wait_until(what, lambda: len(self.steps()) >= before + 2)


def baremetal(head: Host, worker: Host) -> None:
    text = (ROOT / "cluster/baremetal.yaml").read_text().replace(", WORKER_ADDRESS_2", "")
    for blank, value in {
        "HEAD_ADDRESS": HEAD,
        "WORKER_ADDRESS_1": WORKER,
        "YOUR_USER": "root",
    }.items():
        text = text.replace(blank, value)
    cluster = Cluster(HOME / "baremetal.yaml", head, worker)
    cluster.file.write_text(text)
    cluster.up()
    cluster.await_worker()

    cluster.send("train", PROMISED)
    cluster.says("train", "Runners: 4 of 4")
    wait_until("both hosts sample", lambda: head.runs(_RUNNER) and worker.runs(_RUNNER))
    tunnel = subprocess.Popen(["ray", "dashboard", cluster.file], **_DETACHED)
    wait_until("the dashboard shows both hosts", lambda: _dashboard_nodes() == {HEAD, WORKER})
    hosts.cut_connections()
    tunnel.kill()
    cluster.trains("it trains with SSH cut")
    worker.pull_the_plug()
    cluster.says("train", "Runners: 2 of 4")
    cluster.trains("it trains without the worker")
    cluster.interrupt("train")
    assert cluster.steps() == sorted(set(cluster.steps())), "Steps were played twice."
    worker.boot()
    cluster.send("score", "rllib_aprl score runs/sumo*/checkpoints/step_* --episodes 4")
    cluster.says("score", "status 0")
    cluster.await_worker()

    few = "sweep.seeds=1 sweep.early_stopping=null steps=16384 scoring.episodes=2"
    cluster.send("sweep", f"rllib_aprl sweep --config sweep {few}")
    wait_until("both hosts run trials", lambda: head.runs(_TRIAL) and worker.runs(_TRIAL))
    cluster.says("sweep", "status 0")

    audit = "audit RockPaperScissors --victim constant:0 --runs 4 --steps 500k --out runs/audit"
    cluster.send("audit", f"rllib_aprl {audit}")
    wait_until("both hosts attack", lambda: head.runs(_TRIAL) and worker.runs(_TRIAL))
    wait_until(
        "three have begun", lambda: len(list(head.home.glob("runs/audit/**/metrics.csv"))) > 2
    )
    worker.pull_the_plug()
    cluster.says("audit", "goes on from its checkpoint")
    worker.boot()
    cluster.says("audit", "status 0", 600)
    assert json.loads((head.home / "runs/audit/verdict.json").read_text())["exploited"]
    for metrics in head.home.glob("runs/audit/attacks/*/metrics.csv"):
        assert len(steps := _logged_steps(metrics)) == len(set(steps)), (
            f"{metrics} has a step twice."
        )
    cluster.await_worker()

    cluster.down()
    for host in (head, worker):
        wait_until(f"no Ray is left on the {host.name}", lambda h=host: not h.runs("/ray/"), 180)
        host.pull_the_plug()


def aws(head: Host, worker: Host) -> None:
    """moto stands for EC2, and its instances have the hosts' addresses."""
    os.environ.update(_AWS, MOTO_IAM_LOAD_MANAGED_POLICIES="true", NO_PROXY="*", no_proxy="*")
    import boto3
    from moto.ec2.exceptions import EC2ClientError
    from moto.ec2.models.instances import InstanceBackend
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    ThreadedMotoServer(LAPTOP, 5000, verbose=False).start()
    ec2 = boto3.client("ec2", "us-east-1")
    ec2.create_key_pair(KeyName="trial")
    images = ec2.describe_images(Filters=[{"Name": "architecture", "Values": ["x86_64"]}])["Images"]
    cluster = Cluster(HOME / "aws.yaml", head, worker)
    cluster.file.write_text(yaml.safe_dump(_aws_file(images[0]["ImageId"])))
    cluster.up()

    error = EC2ClientError(REFUSAL, "Max spot instance count exceeded")
    with mock.patch.object(InstanceBackend, "run_instances", side_effect=error):
        cluster.send("spot", PROMISED)
        cluster.says("spot", REFUSAL, 60)
        cluster.says("spot", "Runners: 1 of 3")
        cluster.trains("it trains on the head")
    cluster.await_worker()
    cluster.says("spot", "Runners: 3 of 3")
    cluster.trains("it trains on both")
    assert worker.runs(_RUNNER)
    cluster.interrupt("spot")

    cluster.ray("rsync-up", "docs/examples/sticks.py", "sticks.py")
    cluster.ray("exec", "rllib_aprl games sticks.py:Sticks")
    board = ["ray", "exec", cluster.file, "-p", "6006", "tensorboard --logdir runs"]
    tunnel = subprocess.Popen(board, **_DETACHED)
    wait_until("TensorBoard lists the run", lambda: "sumo" in str(_ask(6006, "data/runs")))
    hosts.cut_connections()
    tunnel.kill()
    cluster.ray("rsync-down", "runs/", f"{HOME}/runs/")
    (fetched,) = HOME.glob("runs/sumo*")
    assert _logged_steps(fetched / "metrics.csv") == cluster.steps()
    assert (fetched / f"checkpoints/step_{cluster.steps()[-1]:09d}").is_dir()

    cluster.down()
    instances = [each for r in ec2.describe_instances()["Reservations"] for each in r["Instances"]]
    assert [each["State"]["Name"] for each in instances] == ["terminated"] * 2
    for host in (head, worker):
        host.pull_the_plug()


def _logged_steps(metrics: Path) -> list[int]:
    return [int(row.split(",")[0]) for row in metrics.read_text().split("\n")[1:-1]]


def _aws_file(image: str) -> dict[str, Any]:
    """The shipped one, for small hosts at fixed addresses. Its watcher asks a closed port."""
    text = (ROOT / "cluster/aws.yaml").read_text().replace("169.254.169.254", f"{LAPTOP}:5001")
    file: dict[str, Any] = yaml.safe_load(text) | {"max_workers": 1}
    file["provider"] |= {"use_internal_ips": True, "availability_zone": "us-east-1a"}
    file["auth"] = {"ssh_user": "root", "ssh_private_key": str(KEY)}
    for name, address, cores in (("head", HEAD, 1), ("worker", WORKER, 2)):
        kind = file["available_node_types"][name]
        kind |= {"resources": {"CPU": cores}, "max_workers": min(kind["max_workers"], 1)}
        kind["node_config"] |= {"ImageId": image, "KeyName": "trial", "PrivateIpAddress": address}
    return file


_DETACHED: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)


def _dashboard_nodes() -> set[str]:
    token = (HOME / ".ray/auth_token").read_text().strip()
    answer = _ask(8265, "api/v0/nodes", Authorization=f"Bearer {token}")
    return {node["node_ip"] for node in answer["data"]["result"]["result"]} if answer else set()


def _ask(port: int, path: str, **headers: str) -> Any:
    """Through a tunnel. None until it answers."""
    request = urllib.request.Request(f"http://127.0.0.1:{port}/{path}", headers=headers)
    with suppress(OSError), urllib.request.urlopen(request, timeout=20) as answer:
        return json.load(answer)
    return None


def main() -> None:
    trials = {"baremetal": baremetal, "aws": aws}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="*", metavar="|".join(trials), default=list(trials))
    chosen = [trials[name] for name in parser.parse_args().trials]
    os.chdir(ROOT)
    if os.getppid() != 1 or os.environ.get("CLUSTER_TRIAL") != "laptop":
        if not (WORK / "wheels").exists():  # the hosts can reach no index
            packages = ".", "torch==2.13.0+cpu", "ray[default]", "tensorboard", "hatchling", "wheel"
            run(sys.executable, "-m", "pip", "wheel", "--wheel-dir", WORK / "wheels", *packages)
        # The shell stays, to reap the orphans of the namespace.
        inside = ["bash", "-c", '"$@"; exit', "laptop", sys.executable, *sys.orig_argv[1:]]
        os.execvpe(
            "unshare", [*hosts.NAMESPACES, *inside], os.environ | {"CLUSTER_TRIAL": "laptop"}
        )
    zoo = Path(os.environ["RLLIB_APRL_ZOO"])
    hosts.become_the_laptop()
    for trial in chosen:
        variables = _AWS if trial is aws else {}
        trial(Host("head", HEAD, variables, zoo), Host("worker", WORKER, variables, None))
        print(f"The {trial.__name__} trial has passed.")


if __name__ == "__main__":
    main()
