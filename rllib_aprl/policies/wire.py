"""What a policy server and its client agree on. Nothing that crosses the wire can hold code."""

import os
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from rllib_aprl.errors import InputError

FORMAT_VERSION = 1
JSON, BINARY = "application/json", "application/x-safetensors"
TOKEN_VARIABLE = "RLLIB_APRL_TOKEN"

MAX_BYTES = {JSON: 4 << 20, BINARY: 32 << 20}  # JSON takes many times its size once it is parsed
MAX_ROWS = 16_384
MAX_NUMBERS = 32 << 20  # in the rows that a player is asked about at once
LARGEST_NUMBER = 1e12  # its square still fits a float32, as running statistics need
BATCH_HEADER = "Batch-Size"  # not a field, which an older server would refuse
NO_EPISODE = 0
# An id fits a JSON number in any language, and its halves each fit a float32.
EPISODE_BITS = 48
UNKNOWN_EPISODES, TOO_MANY_EPISODES = "unknown_episodes", "too_many_episodes"

_SHORTEST_TOKEN = 16

Arrays = Mapping[str, NDArray[Any]]


class Limits(BaseModel):
    """Those that a server's owner can set."""

    model_config = ConfigDict(frozen=True)

    episodes: int = Field(default=32_768, description="Open at once.")
    expiry: float = Field(default=600, description="Seconds after which a silent episode ends.")
    rate: int = Field(default=5000, description="Requests a second, from all clients together.")


class ServerDescription(BaseModel):
    """The seat that a server plays."""

    format_version: int = FORMAT_VERSION
    mode: Literal["policy", "training"]
    game: str
    family: str = Field(description="Games of one family share their players.")
    seat: str
    layout: str | None = Field(description="In a user's own game, the spaces that were flattened.")
    observation_size: int
    action_size: int
    choices: tuple[int, ...] | None = Field(description="For discrete actions, each entry's.")
    action_low: list[float | None] = Field(description="null where there is no bound.")
    action_high: list[float | None]
    has_legal_moves: bool | None = Field(
        default=None, description="Whether the game allows only some options in a position."
    )  # None from a server that is too old to take `legal`
    legal_entries: tuple[int, int] | None = Field(
        default=None, description="The start and stop of the entries of a row that show those."
    )
    recurrent: bool = Field(description="Whether actions depend on the episode so far.")
    fingerprint: str = Field(pattern=r"^[0-9a-f]*$", description="Changes with the policy.")
    limits: Limits


class Problem(BaseModel):
    """The body of every refusal."""

    error: str = Field(description="A fixed code, for programs.")
    detail: str = Field(description="What is wrong, and the fix.")
    episodes: list[int] = Field(default=[], description="The ids that it is about.")


def pack(arrays: Arrays) -> bytes:
    return safetensors.numpy.save({name: np.asarray(a, order="C") for name, a in arrays.items()})


def unpack(body: bytes) -> dict[str, NDArray[Any]]:
    """Raises ValueError unless `body` is safetensors, of types that NumPy has."""
    try:
        return dict(safetensors.numpy.load(body))
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"not arrays in the safetensors format ({str(error)[:200]})") from error


def read_token() -> str | None:
    """From the environment alone, so that it gets into no config, checkpoint or shell history."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if token and (
        len(token) < _SHORTEST_TOKEN or not all("!" <= letter <= "~" for letter in token)
    ):
        raise InputError(
            f"{TOKEN_VARIABLE} must be at least {_SHORTEST_TOKEN} ASCII characters, with no "
            "spaces. `openssl rand -hex 32` makes one."
        )
    return token or None
