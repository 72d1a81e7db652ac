"""Requests, answers and refusals as JSON. The binary encoding has arrays of the same names."""

from collections.abc import Iterable
from http import HTTPStatus
from typing import Annotated, TypeVar

from fastapi import Response
from pydantic import BaseModel, ConfigDict, Field

from rllib_aprl.policies import wire

_Entry = TypeVar("_Entry")
# Listing every mistake in a large body would take far more memory than the body does.
_List = Annotated[list[_Entry], Field(fail_fast=True)]
_Bit = Annotated[int, Field(ge=0, le=1)]
_Whole = Annotated[int, Field(ge=0, lt=1 << 64)]

Observations = Annotated[
    _List[_List[float]], Field(description="A row of raw numbers for each game.")
]
Episodes = Annotated[
    _List[_Whole],
    Field(description="For each row, 0 to begin an episode, or the id in the last answer."),
]
_HEADERS = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.TOO_MANY_REQUESTS: {"Retry-After": "1"},
}


class Message(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class ActRequest(Message):
    observations: Observations
    legal: _List[_List[bool | _Bit]] | None = Field(
        default=None,
        description="For each row, which options are allowed. By default, those that it shows.",
    )
    episodes: Episodes | None = None
    steps: _List[_Whole] | None = Field(
        default=None,
        description="For each row, its episode's actions so far. The last step may be asked again.",
    )
    seeds: _List[_Whole] | None = Field(
        default=None, description="For each row, what decides this one action's noise."
    )
    deterministic: bool = Field(default=False, description="The mean or likeliest actions.")
    clip: bool = Field(default=True, description="Keep actions within their bounds.")


class EndRequest(Message):
    episodes: _List[_Whole]


class StepRequest(Message):
    observations: Observations
    episodes: Episodes
    rewards: _List[float] = Field(description="What each row's last action earned.")
    terminated: _List[bool] = Field(description="The game's rules ended the episode.")
    truncated: _List[bool] | None = Field(
        default=None, description="It was cut short, and might have gone on."
    )
    won: _List[bool] | None = Field(default=None, description="The learner won it.")


class Actions(BaseModel):
    actions: list[list[float]] = Field(description="A row for each game. An option is its number.")
    episodes: list[int] | None = Field(
        default=None, description="The ids to send next, if any were sent."
    )


class Ended(BaseModel):
    ended: int


class Health(BaseModel):
    status: str = "ok"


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
