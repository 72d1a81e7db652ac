"""Who may ask and how often; and that idle or slow connections shut nobody out."""

import asyncio
import hmac
import ipaddress
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from rllib_aprl.policies import wire
from rllib_aprl.serving.messages import RequestError

MAX_CONNECTIONS = 256  # of each kind

# In a request's scope: a function that the guard calls when it has let the request in.
ADMIT = "rllib_aprl.admit"
HEALTH = "/health"


@dataclass
class Connections:
    """Each kind is listed stalest first, and makes room only for its own."""

    # Of which the guard has let no request in, so that `/health` and newcomers always have room.
    strangers: "dict[PeerConnection, None]" = field(default_factory=dict)
    clients: "dict[PeerConnection, None]" = field(default_factory=dict)

    def arrive(self, connection: "PeerConnection") -> None:
        if len(self.strangers) >= MAX_CONNECTIONS:
            self._evict(next(iter(self.strangers)))
        self.strangers[connection] = None

    def admit(self, connection: "PeerConnection") -> None:
        if connection not in self.clients and len(self.clients) >= MAX_CONNECTIONS:
            stalest = next((each for each in self.clients if not each.awaits_answer), None)
            if stalest is None:
                detail = f"{MAX_CONNECTIONS} requests await their answers. Send more rows in each."
                raise RequestError(503, "too_many_requests", detail)
            self._evict(stalest)
        self.leave(connection)
        self.clients[connection] = None

    def leave(self, connection: "PeerConnection") -> None:
        self.strangers.pop(connection, None)
        self.clients.pop(connection, None)

    def _evict(self, connection: "PeerConnection") -> None:
        self.leave(connection)
        connection.transport.abort()  # `close` would wait for a peer that does not read


class PeerConnection(H11Protocol):
    """uvicorn's own limit counts idle connections too, and beyond it refuses every request."""

    def __init__(self, *, among: Connections, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._among = among
        self._app, self.app = self.app, self._answer
        self._requests = 0  # in hand
        self._lost = False

    @property
    def awaits_answer(self) -> bool:
        """Whether the delay is the server's: the request is whole, and the peer is reading."""
        return self._requests > 0 and not (self.cycle.more_body or self.flow.write_paused)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._among.arrive(self)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._lost = True
        self._leave_if_over()

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._requests += 1
        try:
            await self._app({**scope, ADMIT: lambda: self._among.admit(self)}, receive, send)
        finally:
            self._requests -= 1
            self._leave_if_over()

    def _leave_if_over(self) -> None:
        """A request takes memory until it is answered, even if its sender has gone."""
        if self._lost and not self._requests:
            self._among.leave(self)


def is_loopback(host: str) -> bool:
    """No name is looked up: what it means could change afterwards."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Allowance:
    """A bucket that holds one second's requests, and refills steadily."""

    def __init__(self, rate: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._rate, self._clock = rate, clock
        self._left, self._filled = float(rate), clock()

    def spend(self) -> None:
        now = self._clock()
        self._left = min(self._rate, self._left + (now - self._filled) * self._rate)
        self._filled = now
        if self._left < 1:
            detail = f"This server takes {self._rate:,} requests a second. Send more rows in each."
            raise RequestError(429, "too_fast", detail)
        self._left -= 1


class Gatekeeper:
    """ASGI middleware. Only the health route is open to all."""

    def __init__(self, app: ASGIApp, token: str | None, rate: int) -> None:
        self._app = app
        self._token = token
        self._allowance = Allowance(rate)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and scope["path"] != HEALTH:
            try:
                # In this order, so that strangers cannot evict clients or spend the allowance.
                self._admit(Headers(scope=scope))
                scope[ADMIT]()
                self._allowance.spend()
            except RequestError as error:
                app = error.response()
        await app(scope, receive, send)

    def _admit(self, headers: Headers) -> None:
        if self._token is not None:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            right = hmac.compare_digest(given.strip().encode(), self._token.encode())
            if not (right and scheme.lower() == "bearer"):
                raise RequestError(
                    401,
                    "bad_token",
                    "The token is missing or wrong. Send `Authorization: Bearer TOKEN`; "
                    f"rllib_aprl reads it from {wire.TOKEN_VARIABLE}.",
                )
        # A web page can reach loopback through a name of its own, which this header gives away.
        elif not is_loopback(_host_name(headers.get("host", "localhost"))):
            raise RequestError(
                403,
                "not_local",
                "Without a token, this server answers only to localhost. Start it with "
                f"{wire.TOKEN_VARIABLE} set.",
            )


def _host_name(header: str) -> str:
    try:
        return urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""
