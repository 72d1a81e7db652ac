"""The server to which outside simulators send their steps."""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import FastAPI, Request, Response

from rllib_aprl.config.outside import Outside
from rllib_aprl.games import Game
from rllib_aprl.games.outside import hosted_by
from rllib_aprl.policies import wire
from rllib_aprl.serving import messages
from rllib_aprl.serving.app import describe, documented, new_app
from rllib_aprl.serving.bodies import playable, read_body
from rllib_aprl.serving.listener import Listener
from rllib_aprl.serving.lobby import Lobby, StepReport
from rllib_aprl.serving.outside_batch import OutsideBatch

_NO_ROOM_SECONDS = 0.2
# So that a simulator that is in mid-step hears that the run is over, and not a refused connection.
FAREWELL_SECONDS = 2.0

_logger = logging.getLogger(__name__)


@contextmanager
def hosting(game: Game, settings: Outside, most_episodes: int) -> Iterator[str]:
    """Within this, batches of `game` are played by whoever connects to the address it gives."""
    listener = Listener(settings.host, settings.port)
    lobby = Lobby(listener.address)
    limits = wire.Limits(episodes=most_episodes, expiry=settings.expiry, rate=settings.rate)
    with (
        listener.serving(_app(game, lobby, limits, listener.token)),
        hosted_by(lambda size: OutsideBatch(game, size, lobby, settings)),
    ):
        _logger.info("Simulators can connect to %s", listener.address)
        try:
            yield listener.address
        except BaseException:
            lobby.close(503, "stopped", "The run has stopped before its end.")
            raise
        lobby.close(410, "finished", "The run is over.")
        time.sleep(FAREWELL_SECONDS)


def _app(game: Game, lobby: Lobby, limits: wire.Limits, token: str | None) -> FastAPI:
    (seat,) = game.seats
    app = new_app(describe("training", game, seat, limits, recurrent=False), token)

    @app.post("/v1/step", **documented(messages.StepRequest, messages.Actions))
    async def step(request: Request) -> Response:
        """Tell what the last actions did, and get the next ones.

        Where the answer's episode is 0, reset that game and send its first observation, with 0.
        The answer waits while the learner updates. Once the run is over, it is 410.
        """
        body = await read_body(request, messages.StepRequest)
        report = StepReport(
            observations=body.observations(seat),
            episodes=body.episodes(),
            rewards=body.numbers("rewards"),
            terminated=body.flags("terminated"),
            truncated=body.flags("truncated"),
            won=body.flags("won"),
        )
        lobby.submit(report)
        episodes, actions = await asyncio.wrap_future(report.answer)
        if not (episodes.any() or report.episodes.any()):
            await asyncio.sleep(_NO_ROOM_SECONDS)  # or it would ask again at once, and again
        return body.answer(actions=playable(actions, seat), episodes=episodes)

    return app
