"""From a request's body, in either encoding, to checked arrays; and back."""

import asyncio
import json
from typing import Any

import numpy as np
from fastapi import Request, Response
from numpy.typing import NDArray
from pydantic import ValidationError
from starlette.requests import ClientDisconnect

from rllib_aprl.arrays import Bools, Floats, Ints
from rllib_aprl.games import Seat
from rllib_aprl.games.spaces import by_entry
from rllib_aprl.policies import wire
from rllib_aprl.policies.base import legal_shown
from rllib_aprl.serving.messages import Message, RequestError, invalid

_BODY_SECONDS = 30
_WHOLE_FIELDS = ("episodes", "steps", "seeds")


class Body:
    """The first array that is read sets the number of rows."""

    def __init__(self, arrays: wire.Arrays, encoding: str) -> None:
        self._arrays = arrays
        self._encoding = encoding
        self._rows: int | None = None

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def observations(self, seat: Seat) -> Floats:
        """Bytes stay bytes, where the game's rows are."""
        rows = self.numbers("observations", seat.observation_size)
        return rows if rows.dtype == seat.observation_space.dtype else rows.astype(np.float32)

    def legal(self, seat: Seat, observations: Floats) -> Bools | None:
        """Those that were sent, or else those that the rows show."""
        if "legal" not in self:
            return legal_shown(seat, observations)
        if seat.choices is None:
            raise invalid("This seat's actions are continuous, so leave legal out.")
        legal = self._take("legal", "biu", "booleans", sum(seat.choices))
        if not np.isin(legal, (0, 1)).all():
            raise invalid("legal must hold booleans, or 1 and 0.")
        for allowed in by_entry(legal, seat.choices):
            if not (some := allowed.any(axis=1)).all():
                raise invalid(f"legal[{some.argmin()}] allows no move. Ask only who is to move.")
        return legal.astype(bool)

    def numbers(self, name: str, *width: int) -> Floats:
        values = self._take(name, "fiub", "numbers", *width)
        if values.dtype == np.uint8:
            return values
        with np.errstate(over="ignore", invalid="ignore"):
            sound = np.abs(values.astype(np.float32, copy=False)) <= wire.LARGEST_NUMBER
        if not sound.all():
            place = np.argwhere(~sound)[0]
            raise invalid(
                f"{name}{''.join(f'[{index}]' for index in place)} is {values[*place]}. Numbers "
                f"must be finite, and within ±{wire.LARGEST_NUMBER:g}."
            )
        return values

    def whole_numbers(self, name: str) -> NDArray[np.uint64]:
        values = self._take(name, "iu", "whole numbers")
        if (values < 0).any():
            raise invalid(f"{name} cannot be negative.")
        return values.astype(np.uint64)

    def episodes(self) -> Ints:
        ids = self.whole_numbers("episodes")
        if (ids >> wire.EPISODE_BITS).any():
            raise invalid(f"episodes must be 0 or ids that were given out, not {ids.max()}.")
        known, counts = np.unique(ids[ids != wire.NO_EPISODE], return_counts=True)
        if (counts > 1).any():
            raise invalid(f"Episode {known[counts.argmax()]} is in two rows. Send it once.")
        return ids.astype(np.int64)

    def flags(self, name: str) -> NDArray[np.bool_]:
        if name not in self:
            return np.zeros(self._rows or 0, bool)
        return self._take(name, "b", "booleans")

    def switch(self, name: str, default: bool) -> bool:
        value = self._arrays.get(name, np.asarray(default))
        if value.dtype != bool or value.size != 1:
            raise invalid(f"{name} must be one boolean.")
        return bool(value.item())

    def answer(self, **arrays: NDArray[Any]) -> Response:
        """In the encoding of the request."""
        if self._encoding == wire.BINARY:
            return Response(wire.pack(arrays), media_type=wire.BINARY)
        lists = {name: values.tolist() for name, values in arrays.items()}
        return Response(json.dumps(lists), media_type=wire.JSON)

    def _take(self, name: str, kinds: str, meaning: str, *width: int) -> NDArray[Any]:
        values = self._arrays[name]
        if self._rows is None and values.ndim == 1 + len(width):
            self._rows = len(values)
            if self._rows > wire.MAX_ROWS:
                detail = f"A request takes {wire.MAX_ROWS:,} rows at most, not {self._rows:,}."
                raise RequestError(413, "too_large", detail)
        if values.size == 0:
            raise invalid(f"{name} is empty. Send a row for each game.")
        if values.shape != (self._rows, *width):
            wanted = ", ".join(map(str, (self._rows or "rows", *width)))
            raise invalid(f"{name} must have the shape [{wanted}], not {list(values.shape)}.")
        if values.dtype.kind not in kinds:
            raise invalid(f"{name} must hold {meaning}, not {values.dtype}.")
        return values


async def read_body(request: Request, message: type[Message]) -> Body:
    encoding = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if encoding not in wire.MAX_BYTES:
        detail = f"Send `Content-Type: {wire.JSON}`, as `curl --json` does, or {wire.BINARY}."
        raise RequestError(415, "unknown_encoding", detail)
    raw = await _read_bytes(request, encoding)
    arrays = _from_json(raw, message) if encoding == wire.JSON else _from_binary(raw, message)
    return Body(arrays, encoding)


def playable(actions: Floats, seat: Seat, clip: bool = True) -> NDArray[Any]:
    actions = actions.clip(*seat.action_bounds) if clip else actions
    return np.rint(actions).astype(np.int64) if seat.choices else actions.astype(np.float32)


async def _read_bytes(request: Request, encoding: str) -> bytes:
    most, chunks, size = wire.MAX_BYTES[encoding], [], 0
    too_large = RequestError(
        413, "too_large", f"A body in {encoding} takes {most >> 20} MiB at most. Send fewer rows."
    )
    if int(request.headers.get("content-length", 0)) > most:
        raise too_large
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                chunks.append(chunk)
                if (size := size + len(chunk)) > most:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        detail = f"The body did not arrive whole within {_BODY_SECONDS} s."
        raise RequestError(408, "too_slow", detail) from None
    return b"".join(chunks)


def _from_json(raw: bytes, message: type[Message]) -> wire.Arrays:
    try:
        fields = message.model_validate_json(raw.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        first = error.errors(include_input=False, include_url=False)[0]
        if first["type"] == "json_invalid":
            raise RequestError(400, "malformed", f"{first['msg']}.") from None
        name, *indices = first["loc"] or ("The body",)
        if first["type"] == "extra_forbidden":
            raise _unknown_field(str(name), message) from None
        place = f"{name}{''.join(f'[{index}]' for index in indices)}"
        hint = " Even one game's observation goes in a list of rows." * (place == "observations[0]")
        raise invalid(f"{place}: {first['msg']}.{hint}") from None
    arrays = {}
    for name, value in fields:
        try:
            if value is not None:
                arrays[name] = np.array(value, np.uint64 if name in _WHOLE_FIELDS else None)
        except ValueError:
            raise invalid(f"The rows of {name} differ in length.") from None
    return arrays


def _from_binary(raw: bytes, message: type[Message]) -> wire.Arrays:
    try:
        arrays = wire.unpack(raw)
    except ValueError as error:
        raise RequestError(400, "malformed", f"The body is {error}.") from None
    for name in arrays.keys() - message.model_fields.keys():
        raise _unknown_field(name, message)
    for name, field in message.model_fields.items():
        if field.is_required() and name not in arrays:
            raise invalid(f"{name}: Field required.")
    return arrays


def _unknown_field(name: str, message: type[Message]) -> RequestError:
    return invalid(f"Unknown field {name[:50]!r}. Choose from: {', '.join(message.model_fields)}.")
