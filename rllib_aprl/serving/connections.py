"""Keeps idle and slow connections from shutting anyone out: the stalest make room for new ones."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

from starlette.types import Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from rllib_aprl.serving.refusal import RequestError

MAX_CONNECTIONS = 256  # of each kind

# In a request's scope: a function that the guard calls when it has let the request in.
ADMIT = "rllib_aprl.admit"


@dataclass
class Connections:
    """Each kind is listed stalest first, and makes room only for its own."""

    # Of which the guard has let no request in, so that `/health` and newcomers always have room.
    strangers: "dict[Connection, None]" = field(default_factory=dict)
    clients: "dict[Connection, None]" = field(default_factory=dict)

    def arrive(self, connection: "Connection") -> None:
        if len(self.strangers) >= MAX_CONNECTIONS:
            self._evict(next(iter(self.strangers)))
        self.strangers[connection] = None

    def admit(self, connection: "Connection") -> None:
        if connection not in self.clients and len(self.clients) >= MAX_CONNECTIONS:
            stalest = next((each for each in self.clients if not each.awaits_answer), None)
            if stalest is None:
                detail = f"{MAX_CONNECTIONS} requests await their answers. Send more rows in each."
                raise RequestError(503, "too_many_requests", detail)
            self._evict(stalest)
        self.leave(connection)
        self.clients[connection] = None

    def leave(self, connection: "Connection") -> None:
        self.strangers.pop(connection, None)
        self.clients.pop(connection, None)

    def _evict(self, connection: "Connection") -> None:
        self.leave(connection)
        connection.transport.abort()  # `close` would wait for a peer that does not read


class Connection(H11Protocol):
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
