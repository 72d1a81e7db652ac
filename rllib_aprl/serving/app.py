"""What both kinds of server have: the guard, refusals, health, and the descriptions."""

import math
from importlib import metadata
from typing import Any, Literal

from fastapi import FastAPI, Request, Response
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from rllib_aprl.games import Game, Seat
from rllib_aprl.policies import wire
from rllib_aprl.serving.connections import HEALTH, Gatekeeper
from rllib_aprl.serving.messages import Health, Message, RequestError

_AS_BINARY = {
    "schema": {
        "type": "string",
        "format": "binary",
        "description": "A safetensors file, with an array for each of the JSON's fields.",
    }
}


def describe(
    mode: Literal["policy", "training"],
    game: Game,
    seat: Seat,
    limits: wire.Limits,
    recurrent: bool,
    fingerprint: str = "",
) -> wire.ServerDescription:
    low, high = (
        [bound if math.isfinite(bound) else None for bound in bounds.tolist()]
        for bounds in seat.action_bounds
    )
    return wire.ServerDescription(
        mode=mode,
        game=game.family if game.own else game.name,  # its name may be a path on this machine
        family=game.family,
        seat=seat.name,
        layout=seat.layout if game.own else None,
        observation_size=seat.observation_size,
        action_size=seat.action_size,
        choices=seat.choices,
        action_low=low,
        action_high=high,
        has_legal_moves=seat.has_legal_moves,
        legal_entries=(shown.start, shown.stop) if (shown := seat.legal_entries) else None,
        recurrent=recurrent,
        fingerprint=fingerprint,
        limits=limits,
    )


def new_app(served: wire.ServerDescription, token: str | None) -> FastAPI:
    # FastAPI's own pages of documentation would fetch their scripts from a CDN.
    app = FastAPI(
        title="rllib_aprl policy server",
        version=metadata.version("rllib_aprl"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses={"4XX": {"model": wire.Problem, "description": "Refused. Nothing has changed."}},
        generate_unique_id_function=lambda route: route.name,
    )
    app.add_middleware(Gatekeeper, token=token, rate=served.limits.rate)

    @app.exception_handler(RequestError)
    async def refuse(request: Request, error: RequestError) -> Response:
        return error.response()

    @app.exception_handler(HTTPException)
    async def refuse_route(request: Request, error: HTTPException) -> Response:
        paths = app.openapi()["paths"]
        routes = ", ".join(f"{verb.upper()} {path}" for path in paths for verb in paths[path])
        detail = f"{error.detail}. The routes are {routes} and GET {app.openapi_url}."
        return RequestError(error.status_code, "unknown_route", detail).response()

    @app.get(HEALTH, openapi_extra={"security": []})
    async def health() -> Health:
        """Needs no token."""
        return Health()

    @app.get("/v1/description")
    async def description() -> wire.ServerDescription:
        """The game, the seat, their sizes, and the limits."""
        return served

    if token is not None:
        _declare_token(app)
    return app


def documented(message: type[Message], answer: type[BaseModel]) -> dict[str, Any]:
    """The options of a route that reads its own body, which FastAPI then knows nothing of."""
    content = {wire.JSON: {"schema": message.model_json_schema()}, wire.BINARY: _AS_BINARY}
    return {
        "response_model": answer,
        "responses": {200: {"content": {wire.BINARY: _AS_BINARY}}},
        "openapi_extra": {"requestBody": {"required": True, "content": content}},
    }


def _declare_token(app: FastAPI) -> None:
    plain = app.openapi

    def with_token() -> dict[str, Any]:
        schema = plain()
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        return schema | {"security": [{"token": []}]}

    app.openapi = with_token  # type: ignore[method-assign]
