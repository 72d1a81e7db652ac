from contextlib import ExitStack

import pytest

from rllib_aprl.policies import remote, wire
from rllib_aprl.policies.connection import PATIENCE_VARIABLE
from tests.serving.helpers import GAME, Server


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    monkeypatch.delenv(wire.TOKEN_VARIABLE, raising=False)
    monkeypatch.setenv(PATIENCE_VARIABLE, "20")
    monkeypatch.setattr(remote, "_reached", set())


@pytest.fixture
def serve():
    """Starts servers on threads of this process."""
    with ExitStack() as stack:

        def start(player, game=GAME, seat=None, **limits):
            server = Server(player, game, seat or game.seats[0], wire.Limits(**limits))
            stack.callback(server.close)
            return server

        yield start
