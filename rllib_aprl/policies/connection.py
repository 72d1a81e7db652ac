"""Requests to one policy server, with patience while it is away."""

import logging
import math
import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import urllib3
from pydantic import ValidationError

from rllib_aprl.errors import InputError, RunError
from rllib_aprl.policies import wire
from rllib_aprl.progress import stop_asked

ADDRESS = r"https?://.*"
PATIENCE_VARIABLE = "RLLIB_APRL_PATIENCE"

_DEFAULT_PATIENCE = 60.0
_CONNECT_SECONDS = 10.0
_SHORTEST_READ_SECONDS = 30.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0
_PASSING = (408, 502, 503, 504)

_logger = logging.getLogger(__name__)


class RefusalError(RunError):
    """The server answered, but with a problem."""

    def __init__(self, address: str, status: int, problem: wire.Problem) -> None:
        super().__init__(address, status, problem)
        self.address, self.status, self.problem = address, status, problem

    def __str__(self) -> str:
        detail = "".join(filter(str.isprintable, self.problem.detail[:500]))
        return f"{self.address} answered {self.status}: {detail}"


class OutageError(RunError):
    """The server is away, or too busy. It may or may not have acted on the request."""


class _TooFastError(OutageError):
    """The server has not acted on the request."""


def canonical_address(name: str) -> str:
    """A refusal never repeats `name`, which may hold a secret."""
    try:
        url = urllib3.util.parse_url(name.strip())
    except ValueError:
        url = urllib3.util.Url()
    if "@" in name or url.query is not None or url.fragment is not None:
        raise InputError(
            "A policy server's address cannot hold a password or a query, because it is written "
            f"into results. Put the token in {wire.TOKEN_VARIABLE}."
        )
    if not (url.host and url.scheme in ("http", "https")):
        raise InputError("A policy server's address must look like http://127.0.0.1:8000.")
    if route := re.search(r"/v1/\w+/?$", url.path or ""):
        raise InputError(f"Give a policy server's address without the route {route[0]}.")
    return url.url.rstrip("/")


def read_patience() -> float:
    text = os.environ.get(PATIENCE_VARIABLE, "").strip()
    with suppress(ValueError):
        if 0 <= (seconds := float(text or _DEFAULT_PATIENCE)) < math.inf:
            return seconds
    raise InputError(f"{PATIENCE_VARIABLE} must be a number of seconds, not '{text}'.")


class Connection:
    """Follows no redirect and uses no proxy, so the token goes to `address` alone."""

    def __init__(self, address: str) -> None:
        self.address = canonical_address(address)
        self._pool = urllib3.PoolManager(retries=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.address,)

    def ask(
        self,
        route: str,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        repeatable: bool = True,
        seconds: float = _SHORTEST_READ_SECONDS,
    ) -> bytes:
        """Tries until patience runs out; but unless `repeatable`, only while it is turned away."""
        patience, began, pause = read_patience(), time.monotonic(), _FIRST_PAUSE
        while True:
            try:
                return self.ask_once(route, body, headers, max(patience, seconds))
            except OutageError as error:
                busy = isinstance(error, _TooFastError)
                if stop_asked.is_set() or not (repeatable or busy):
                    raise
                if time.monotonic() - began >= patience:
                    raise OutageError(
                        f"{error} Gave up after {patience:g} s, which {PATIENCE_VARIABLE} sets."
                        + " Start the server again." * (not busy)
                    ) from error
                if pause < _LONGEST_PAUSE <= 2 * pause:
                    _logger.warning("%s Trying for up to %g s.", error, patience)
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def ask_once(
        self,
        route: str,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        seconds: float = _SHORTEST_READ_SECONDS,
    ) -> bytes:
        headers = {"Content-Type": wire.BINARY, **(headers or {})}
        if token := wire.read_token():
            headers["Authorization"] = f"Bearer {token}"
        most = wire.MAX_BYTES[wire.BINARY]
        try:
            response = self._pool.request(
                "GET" if body is None else "POST",
                self.address + route,
                body=body,
                headers=headers,
                redirect=False,
                timeout=urllib3.Timeout(connect=_CONNECT_SECONDS, read=seconds),
                preload_content=False,
            )
            answer = response.read(most + 1, decode_content=False)
        except urllib3.exceptions.HTTPError as error:
            raise OutageError(f"{self.address} does not answer ({_cause(error)}).") from error
        if len(answer) > most:
            response.close()
            raise RunError(f"{self.address} sent more than {most >> 20} MiB in one answer.")
        response.release_conn()
        if response.status == 200:
            return answer
        refusal = RefusalError(self.address, response.status, _problem(answer))
        if response.status == 429 and refusal.problem.error != wire.TOO_MANY_EPISODES:
            raise _TooFastError(str(refusal))
        raise OutageError(str(refusal)) if response.status in _PASSING else refusal


def _problem(answer: bytes) -> wire.Problem:
    try:
        return wire.Problem.model_validate_json(answer)
    except ValidationError:
        return wire.Problem(error="unknown", detail="That is not a policy server's answer.")


def _cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return (getattr(error, "strerror", None) or str(error) or type(error).__name__)[:200]
