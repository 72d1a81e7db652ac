"""How a request is turned down."""

from collections.abc import Iterable
from http import HTTPStatus

from fastapi import Response

from rllib_aprl.policies import wire

_HEADERS = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.TOO_MANY_REQUESTS: {"Retry-After": "1"},
}


class RequestError(Exception):
    """A request that is refused has changed nothing."""

    def __init__(self, status: int, code: str, detail: str, episodes: Iterable[int] = ()) -> None:
        super().__init__(detail)
        self.status = HTTPStatus(status)
        self.problem = wire.Problem(error=code, detail=detail, episodes=list(episodes))

    def response(self) -> Response:
        body = self.problem.model_dump_json(exclude_defaults=True)
        return Response(body, self.status, _HEADERS.get(self.status), wire.JSON)


def invalid(detail: str) -> RequestError:
    return RequestError(422, "invalid", detail)


def unknown_episodes(ids: list[int], expiry: float) -> RequestError:
    more = f" and {len(ids) - 1} more" * (len(ids) > 1)
    return RequestError(
        404,
        wire.UNKNOWN_EPISODES,
        f"Unknown episode {ids[0]}{more}. It has ended, was silent for {expiry:g} s, or was begun "
        f"before the server restarted. Send {wire.NO_EPISODE} to begin another.",
        ids,
    )
