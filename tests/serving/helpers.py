import json
import socket
from contextlib import ExitStack

import urllib3

from rllib_aprl.games import find_game
from rllib_aprl.policies import Decision, Player, wire
from rllib_aprl.serving.listener import Listener
from rllib_aprl.serving.policy import policy_app

GAME = find_game("CrowdedLine")  # two observations, and one action within ±1
TOKEN = "a-token-for-the-tests"


class Adder(Player):
    """Answers with the sum of the first entries that its episode has seen."""

    memory_size = 1

    def act(self, observations, memory, dice, legal=None):
        total = memory + observations[:, :1]
        return Decision(total.copy(), total)


class Server:
    def __init__(self, player, game, seat, limits):
        self._settings = game, seat, limits
        self._running = ExitStack()
        # Keeps the port from other programs while the server is stopped.
        self._held = socket.socket()
        self._held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._held.bind(("127.0.0.1", 0))
        self.start(player)

    def start(self, player):
        listener = Listener("127.0.0.1", self._held.getsockname()[1])
        app = policy_app(player, *self._settings, listener.token)
        self._running.enter_context(listener.serving(app))
        self.player, self.address = player, listener.address

    def stop(self):
        self._running.close()

    def close(self):
        self.stop()
        self._held.close()

    def restart(self, player=None):
        self.stop()
        self.start(player or self.player)

    def ask(self, route, body=None, **headers):
        return ask(self.address + route, body, **headers)


def ask(url, body=None, **headers):
    """As curl would: the status, and the answer's JSON."""
    headers = {"Content-Type": wire.JSON} | {k.replace("_", "-"): v for k, v in headers.items()}
    body = json.dumps(body) if isinstance(body, dict | list) else body
    with urllib3.PoolManager(retries=False, timeout=60) as pool:
        response = pool.request("GET" if body is None else "POST", url, body=body, headers=headers)
    binary = response.headers["content-type"] == wire.BINARY
    return response.status, wire.unpack(response.data) if binary else response.json()
