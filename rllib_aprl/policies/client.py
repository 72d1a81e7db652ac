"""The Python client of a policy server."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from http import HTTPStatus
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import ValidationError

from rllib_aprl.arrays import Ints
from rllib_aprl.errors import RunError
from rllib_aprl.policies import wire
from rllib_aprl.policies.connection import Connection, OutageError, RefusalError

_LONGEST_UPDATE_SECONDS = 3600.0


@dataclass(frozen=True)
class Answer:
    actions: NDArray[Any]  # (rows, action size): float32, or the numbers of discrete options
    episodes: Ints  # (rows,): the ids to send with each row's next observation


class PolicyClient:
    """A row is one game. The token, if the server wants one, is read from `RLLIB_APRL_TOKEN`."""

    def __init__(self, address: str) -> None:
        self.connection = Connection(address)

    @cached_property
    def description(self) -> wire.ServerDescription:
        return self._read_description(self.connection.ask("/v1/description"))

    def describe_at_once(self) -> None:
        """Fetch the description, with no patience for a server that is away."""
        self.description = self._read_description(self.connection.ask_once("/v1/description"))

    def act(
        self,
        observations: ArrayLike,
        episodes: ArrayLike | None = None,
        *,
        legal: ArrayLike | None = None,
        steps: ArrayLike | None = None,
        seeds: ArrayLike | None = None,
        deterministic: bool = False,
        clip: bool = True,
        batch: int = 0,
    ) -> Answer:
        """A recurrent policy needs `episodes`: 0 to begin one, and then the id in the answer.

        `legal` is (rows, options), and is needed where the rows do not show the legal moves.
        While the server is away the request is repeated. With `episodes` that is safe only if
        `steps` counts each one's actions so far, so otherwise it is sent once. If the rows are only
        some of a `batch` of games, a network's sums are rounded as they would be for them all.
        """
        given = {"episodes": episodes, "steps": steps, "deterministic": deterministic, "clip": clip}
        arrays = {name: np.asarray(value) for name, value in given.items() if value is not None}
        arrays["observations"] = _rows(observations)
        if legal is not None:
            arrays["legal"] = np.asarray(legal, bool)
        if seeds is not None:
            arrays["seeds"] = np.asarray(seeds, np.uint64)
        repeatable = episodes is None or steps is not None
        headers = {"If-Match": f'"{self.description.fingerprint}"', wire.BATCH_HEADER: str(batch)}
        answer = self.connection.ask("/v1/act", wire.pack(arrays), headers, repeatable=repeatable)
        return self._read_answer(answer, len(arrays["observations"]))

    def end(self, episodes: ArrayLike) -> None:
        """Free the state of these episodes now. Whatever this misses expires by itself."""
        with suppress(OutageError, RefusalError):
            self.connection.ask_once("/v1/end", wire.pack({"episodes": np.asarray(episodes)}))

    def step(
        self,
        observations: ArrayLike,
        episodes: ArrayLike,
        rewards: ArrayLike,
        terminated: ArrayLike,
        truncated: ArrayLike | None = None,
        won: ArrayLike | None = None,
    ) -> Answer | None:
        """Tell a run that is training what its last actions did. None once the run is over.

        Where the answer's episode is 0, reset that game and send its first observation.
        """
        flags = {"terminated": terminated, "truncated": truncated, "won": won}
        arrays = {name: np.asarray(flag, bool) for name, flag in flags.items() if flag is not None}
        arrays |= {
            "observations": np.asarray(observations, np.float32),
            "episodes": np.asarray(episodes),
            "rewards": np.asarray(rewards, np.float64),
        }
        rows, seat = len(arrays["observations"]), self.description
        try:
            answer = self.connection.ask(
                "/v1/step", wire.pack(arrays), repeatable=False, seconds=_LONGEST_UPDATE_SECONDS
            )
            return self._read_answer(answer, rows)
        except OutageError:
            # The step may have been counted, so it is not repeated: its episodes are given up.
            self.connection.ask("/v1/description")
        except RefusalError as refusal:
            if refusal.status == HTTPStatus.GONE:
                return None
            if refusal.problem.error != wire.UNKNOWN_EPISODES:
                raise
        actions = np.zeros((rows, seat.action_size), np.int64 if seat.choices else np.float32)
        return Answer(actions, np.zeros(rows, np.int64))

    def _read_description(self, answer: bytes) -> wire.ServerDescription:
        address = self.connection.address
        try:
            description = wire.ServerDescription.model_validate_json(answer)
        except ValidationError as error:
            raise RunError(f"{address} answers, but is not a policy server.") from error
        if description.format_version > wire.FORMAT_VERSION:
            raise RunError(f"{address} speaks a newer protocol. Upgrade rllib_aprl.")
        return description

    def _read_answer(self, answer: bytes, rows: int) -> Answer:
        address, size = self.connection.address, self.description.action_size
        try:
            arrays = wire.unpack(answer)
        except ValueError as error:
            raise RunError(f"The answer of {address} is {error}.") from error
        actions = arrays.get("actions", np.empty(0))
        episodes = arrays.get("episodes", np.zeros(rows, np.int64))
        if actions.shape != (rows, size) or not np.isfinite(actions).all():
            raise RunError(f"{address} did not answer with {rows} x {size} finite actions.")
        whole = episodes.dtype.kind in "iu" and episodes.shape == (rows,)
        if not whole or (episodes.astype(np.int64) >> wire.EPISODE_BITS).any():
            raise RunError(f"{address} did not answer with an episode's id for each row.")
        return Answer(actions, episodes.astype(np.int64))


def _rows(observations: ArrayLike) -> NDArray[Any]:
    """Pictures travel as bytes."""
    rows = np.asarray(observations)
    return rows if rows.dtype == np.uint8 else rows.astype(np.float32)
