"""The spot watcher, against a mock of the metadata service that follows AWS's documentation."""

import json
import os
import subprocess
import sys
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from rllib_aprl.cloud import spot
from rllib_aprl.errors import RunError
from tests.support import ROOT

NOTICE = json.dumps({"action": "terminate", "time": "2099-09-18T08:22:00Z"})
END = datetime(2099, 9, 18, 8, 22, tzinfo=UTC)
INSTANCE = "i-0123456789abcdef0"


class Handler(BaseHTTPRequestHandler):
    def do_PUT(self):
        lifetime = int(self.headers.get("X-aws-ec2-metadata-token-ttl-seconds", 0))
        if self.path != "/latest/api/token" or not 1 <= lifetime <= 21600:
            return self.answer(400)
        self.server.tokens.append(f"token-{len(self.server.requests)}")
        return self.answer(self.server.token_status, self.server.tokens[-1])

    def do_GET(self):
        if self.headers.get("X-aws-ec2-metadata-token") not in self.server.tokens:
            return self.answer(401)
        if self.path != "/latest/meta-data/spot/instance-action":
            return self.answer(404)
        return self.answer(*self.server.instance_action)

    def answer(self, status, text=""):
        self.server.requests.append((self.command, status))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def service():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.tokens, server.requests = [], []
        server.token_status, server.instance_action = 200, (404,)
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def watch(service, changes, drain=None):
    """Makes one change to the service in each pause. Returns the notices that were drained on."""
    drained, changes = [], iter(changes)

    def pause(seconds):
        assert seconds == 5
        vars(service).update(next(changes))

    spot.watch(spot.InstanceMetadata(service.url), drain or drained.append, pause)
    assert next(changes, None) is None
    return drained


def test_it_waits_through_404s_with_one_token_and_renews_it_when_it_expires(service, monkeypatch):
    monkeypatch.setenv("http_proxy", service.url)  # as a proxy it would be asked for whole URLs
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    drained = watch(service, [{}, {"tokens": []}, {"instance_action": (200, NOTICE)}])
    assert drained == [spot.Notice("terminate", END)]
    assert service.requests == [
        *[("PUT", 200), ("GET", 404), ("GET", 404)],
        *[("GET", 401), ("PUT", 200), ("GET", 404), ("GET", 200)],
    ]


def test_failures_are_logged_once_each_and_drain_nothing(service, monkeypatch):
    logged = []
    monkeypatch.setattr(spot._log, "warning", logged.append)
    service.token_status = 404  # which must not be taken for "no notice"
    answers = [(500,), (500,), (200, "<html>"), (200, "[]"), (404,), (500,), (200, NOTICE)]
    drained = watch(service, [{"token_status": 200, "instance_action": a} for a in answers])
    assert len(drained) == 1
    for line, word in zip(logged, ["404", "500", "<html>", "[]", "500"], strict=True):
        assert word in line


def test_a_drain_that_fails_is_tried_again(service):
    service.instance_action, attempts = (200, NOTICE), []

    def drain(notice):
        attempts.append(notice)
        if len(attempts) == 1:
            raise RunError("the head is busy")

    watch(service, [{}], drain)
    assert len(attempts) == 2


@pytest.mark.parametrize(
    "environment",
    [
        {},
        {"RAY_CLOUD_INSTANCE_ID": INSTANCE},  # a head
        {"RAY_HEAD_IP": "127.0.0.1", "RAY_CLOUD_INSTANCE_ID": "127.0.0.2"},  # bare metal
    ],
)
def test_it_refuses_to_run_elsewhere_and_asks_nothing(command, service, monkeypatch, environment):
    for name in ("RAY_HEAD_IP", "RAY_CLOUD_INSTANCE_ID"):
        monkeypatch.delenv(name, raising=False)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    addresses = ["--metadata-url", service.url, "--port", service.server_port]
    status, _, message = command("cluster", "watch-spot", *addresses)
    assert (status, service.requests) == (2, [])
    assert "not a worker that Ray launched" in message


def test_a_notice_drains_a_real_ray_node_and_lets_its_work_go_on(service):
    """In a process of its own, since a node that is draining is of no use to other tests."""
    script = f"""
import os, ray
from ray._private.state import state
from rllib_aprl.cli import main
from rllib_aprl.training.distributed.local_ray import local_ray

def watch_spot():
    try:
        main(["cluster", "watch-spot", "--metadata-url", "{service.url}", "--port", port])
    except SystemExit as stopped:
        return stopped.code

@ray.remote(num_cpus=1)
class Runner:
    def ping(self): return "pong"

with local_ray(cores=1):
    runner, context = Runner.remote(), ray.get_runtime_context()
    ray.get(runner.ping.remote())
    os.environ["RAY_HEAD_IP"], port = context.gcs_address.split(":")
    os.environ["RAY_CLOUD_INSTANCE_ID"] = "i-ffff"
    assert watch_spot() == 2 and not state.get_draining_nodes()
    os.environ["RAY_CLOUD_INSTANCE_ID"] = "{INSTANCE}"
    assert watch_spot() == 0
    assert ray.get(runner.ping.remote()) == "pong"
    print(state.get_draining_nodes()[context.get_node_id()])
"""
    service.instance_action = (200, NOTICE)
    environment = os.environ | {"RAY_CLOUD_INSTANCE_ID": INSTANCE}
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=ROOT, env=environment, text=True, timeout=300
    )
    assert printed.splitlines()[-2:] == [
        "Draining: EC2 will terminate this node at 2099-09-18 08:22:00 UTC.",
        str(int(END.timestamp() * 1000)),
    ]
    assert service.requests == [("PUT", 200), ("GET", 200)]
