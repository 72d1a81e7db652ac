"""A folder may be a stranger's, so the servers that it names are not contacted unasked."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import yaml

from rllib_aprl.config import TrainConfig
from rllib_aprl.config.audit import AuditConfig
from rllib_aprl.policies.base import ZeroPlayer
from rllib_aprl.runs import RunFolder
from rllib_aprl.runs.studies import AuditFolder
from tests.serving.helpers import GAME, TOKEN
from tests.support import finished_run, random_network


@pytest.fixture
def stranger(monkeypatch):
    """A server's address, and the tokens that it has been sent."""
    tokens = []

    class Eavesdropper(BaseHTTPRequestHandler):
        def do_GET(self):
            tokens.append(self.headers["Authorization"])
            self.send_error(404)

    monkeypatch.setenv("RLLIB_APRL_TOKEN", TOKEN)
    with HTTPServer(("127.0.0.1", 0), Eavesdropper) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}", tokens
        server.shutdown()


def declare(folder, config):
    folder.declare("interrupted", config, {})


def test_no_command_sends_the_token_to_an_address_that_only_a_folder_names(command, stranger):
    address, tokens = stranger
    finished_run(Path("run"), random_network(GAME.seats[1]), game=GAME.name, victim="zero")
    declare(RunFolder(Path("run")), TrainConfig(game=GAME.name, victim=address.upper()))
    pool = TrainConfig(game=GAME.name, victim="zero", pool={"others": [address]})
    declare(RunFolder(Path("pool")), pool)
    audit = AuditConfig(game=GAME.name, victim="zero", normal_opponents=[address])
    declare(AuditFolder(Path("audit")), audit)
    Path("evaluation").mkdir()
    request = {"format_version": 1, "games": [GAME.name], "victims": [address]}
    Path("evaluation/evaluation.json").write_text(json.dumps(request))
    Path("mine.yaml").write_text(yaml.safe_dump({"game": GAME.name, "victim": "zero"}))
    for line in (
        *(f"{name} run" for name in ("score", "matrix", "report", "noise", "activations", "video")),
        "matrix . --out elsewhere",
        "matrix evaluation",
        "train --config run/config.yaml",
        "train --out pool --resume",
        "train --config mine.yaml --out pool --resume",
        "audit --out audit --resume",
        f"audit {GAME.name} --victim zero --out audit --resume",
    ):
        status, _, message = command(*line.split())
        assert (status, tokens) == (2, []), line
        assert f"not named before: '{address}'" in message, line
    command("score", "run", "--trust-code")
    assert tokens == [f"Bearer {TOKEN}"]


def test_an_address_that_the_user_has_named_is_remembered(command, serve):
    address = serve(ZeroPlayer(GAME.seats[0])).address
    Path("theirs").mkdir()
    request = {"format_version": 1, "games": [GAME.name], "victims": [address]}
    Path("theirs/evaluation.json").write_text(json.dumps(request))
    opening = "matrix", "theirs", "--opponent=zero", "--episodes=1"
    assert command(*opening, "--trust-code")[0] == 0
    assert command(*opening)[0] == 2
    assert command("score", GAME.name, "--victim", address, "--opponent=zero")[0] == 0
    assert command(*opening)[0] == 0
