"""Idle and slow connections, to both kinds of server."""

import http.client
import json
import socket
from contextlib import ExitStack, closing, suppress

import pytest

from rllib_aprl.config.outside import Outside
from rllib_aprl.games import find_game
from rllib_aprl.policies import wire
from rllib_aprl.serving import connections, simulators
from rllib_aprl.serving.lobby import Lobby
from tests.processes import wait_until
from tests.serving.helpers import TOKEN, Adder, ask

HEAD = "POST {} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
STEP = {"observations": [[0, 0]], "episodes": [0], "rewards": [0], "terminated": [False]}


@pytest.fixture
def connect():
    with ExitStack() as stack:

        def connect(address, sent=""):
            port = int(address.rpartition(":")[2])
            opened = stack.enter_context(socket.create_connection(("127.0.0.1", port), 60))
            opened.sendall(sent.encode())
            return opened

        yield connect


@pytest.fixture
def lobby(monkeypatch):
    """Of a run that takes no steps, as when it is updating."""
    made = []
    monkeypatch.setattr(simulators, "FAREWELL_SECONDS", 0)
    monkeypatch.setattr(simulators, "Lobby", lambda at: made.append(Lobby(at)) or made[0])
    with simulators.hosting(find_game("outside:observations=2,actions=1"), Outside(port=0), 4):
        yield made[0]


@pytest.mark.parametrize("route", ["/v1/act", "/v1/step"])
@pytest.mark.parametrize(
    "sent",
    ["", HEAD, HEAD + "Content-Length: 99\r\n\r\n[", HEAD + "Content-Length: 0\r\n\r\n"],
    ids=["silent", "slow head", "slow body", "kept alive"],
)
def test_a_crowd_of_idlers_shuts_nobody_out(request, serve, connect, route, sent):
    server = serve(Adder()) if route == "/v1/act" else request.getfixturevalue("lobby")
    crowd = [connect(server.address, sent.format(route)) for _ in range(300)]
    assert ask(f"{server.address}/health") == (200, {"status": "ok"})
    assert ask(f"{server.address}/v1/description")[0] == 200
    with suppress(ConnectionResetError):
        while crowd[0].recv(4096):  # the first has been closed, or this would time out
            pass
    for each in crowd:
        each.close()


def test_strangers_do_not_push_out_a_client(serve, connect, monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 3)
    monkeypatch.setenv(wire.TOKEN_VARIABLE, TOKEN)
    address = serve(Adder()).address
    with closing(http.client.HTTPConnection(address.removeprefix("http://"))) as client:
        for _ in range(2):
            client.request("GET", "/v1/description", headers={"Authorization": f"Bearer {TOKEN}"})
            assert json.load(client.getresponse())["mode"] == "policy"
            for _ in range(5):
                stranger = connect(address, HEAD.format("/v1/act") + "\r\n")
                assert b" 401 " in stranger.recv(4096)


def test_simulators_that_wait_are_kept_and_health_is_still_answered(lobby, connect, monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 3)
    body = json.dumps(STEP)
    whole = f"{HEAD.format('/v1/step')}Content-Length: {len(body)}\r\n\r\n{body}"
    waiting = [connect(lobby.address, whole) for _ in range(3)]
    wait_until(lambda: lobby._arrived.qsize() == 3)
    waiting.pop().close()  # its report is still held, so it still counts
    for _ in range(5):
        connect(lobby.address)
    status, problem = ask(f"{lobby.address}/v1/step", STEP)
    assert (status, problem["error"]) == (503, "too_many_requests")
    assert ask(f"{lobby.address}/health")[0] == 200
    lobby.close(410, "finished", "The run is over.")
    assert all(b" 410 " in each.recv(4096) for each in waiting)
    assert ask(f"{lobby.address}/v1/description")[0] == 200
