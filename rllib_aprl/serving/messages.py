"""The bodies of requests and answers as JSON. The binary encoding has arrays of the same names."""

from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field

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


class Message(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class Act(Message):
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


class End(Message):
    episodes: _List[_Whole]


class Step(Message):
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
