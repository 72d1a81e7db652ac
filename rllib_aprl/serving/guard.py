"""Decides who may ask, and how often, before any body is read."""

import hmac
import ipaddress
import time
from collections.abc import Callable
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from rllib_aprl.policies import wire
from rllib_aprl.serving.connections import ADMIT
from rllib_aprl.serving.refusal import RequestError

HEALTH = "/health"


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


class Guard:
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
