"""Puts a server on an address: loopback, unless there is a token."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import uvicorn
from fastapi import FastAPI

from rllib_aprl.errors import InputError, check_range
from rllib_aprl.policies import wire
from rllib_aprl.serving.connections import Connections, PeerConnection, is_loopback

# So few are accepted at a time that each is heard before a crowd can push it out, and that the
# process keeps file descriptors for its checkpoints.
_ACCEPTED_AT_ONCE = 32
_IDLE_CONNECTION_SECONDS = 120
_SHUTDOWN_SECONDS = 3


class Listener:
    """Binds at once. Whoever connects then waits until it serves."""

    def __init__(self, host: str, port: int) -> None:
        host = host.strip().strip("[]")
        check_range("The port", port, 0, 65_535)
        self.token = wire.read_token()
        if self.token is None and not is_loopback(host):
            raise InputError(
                f"Other machines could reach '{host}', so it needs a token. Set "
                f"{wire.TOKEN_VARIABLE}, here and for each client, or stay on 127.0.0.1."
            )
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._socket = socket.create_server(
                (host, port), family=family, backlog=socket.SOMAXCONN
            )
        except (OSError, TypeError) as error:
            cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
            raise InputError(
                f"Cannot listen on '{host}', port {port}: {cause}. Choose another; port 0 takes "
                "any that is free."
            ) from error
        # Otherwise each answer's body waits 40 ms for its headers to be acknowledged.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        shown = f"[{host}]" if ":" in host else host
        self.address = f"http://{shown}:{self._socket.getsockname()[1]}"

    def serve(self, app: FastAPI) -> None:
        """Until Ctrl-C or SIGTERM."""
        _server(app).run([self._socket])

    @contextmanager
    def serving(self, app: FastAPI) -> Iterator[None]:
        """On a thread of its own."""
        server = _server(app)
        thread = threading.Thread(target=server.run, args=([self._socket],), daemon=True)
        thread.start()
        try:
            yield
        finally:
            server.should_exit = True
            thread.join()
            self.close()

    def close(self) -> None:
        self._socket.close()


class _Server(uvicorn.Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        for each in sockets or ():
            each.listen(socket.SOMAXCONN)  # asyncio takes `backlog` for the queue's length too


def _server(app: FastAPI) -> uvicorn.Server:
    settings = uvicorn.Config(
        app,
        log_config=None,
        log_level="error",
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        loop="asyncio",
        http=partial(PeerConnection, among=Connections()),  # type: ignore[arg-type]
        backlog=_ACCEPTED_AT_ONCE,
        timeout_keep_alive=_IDLE_CONNECTION_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    return _Server(settings)
