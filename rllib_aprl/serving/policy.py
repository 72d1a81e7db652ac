"""The server that answers observations with a player's actions."""

import hashlib
import logging
import re
from collections.abc import Callable
from contextlib import closing

import numpy as np
from fastapi import FastAPI, Request, Response

from rllib_aprl.arrays import Bools, Floats
from rllib_aprl.dice import Dice
from rllib_aprl.errors import check_range
from rllib_aprl.evaluation.placing import place
from rllib_aprl.games import Game, Seat
from rllib_aprl.policies import Decision, Player, wire
from rllib_aprl.policies.loading import load_player
from rllib_aprl.serving import messages
from rllib_aprl.serving.app import describe, documented, new_app
from rllib_aprl.serving.bodies import Body, playable, read_body
from rllib_aprl.serving.episodes import EpisodeTable
from rllib_aprl.serving.listener import Listener
from rllib_aprl.serving.messages import RequestError, invalid, unknown_episodes

_logger = logging.getLogger(__name__)


def serve_player(
    name: str,
    game_name: str | None,
    seat_name: str | None,
    host: str,
    port: int,
    limits: wire.Limits,
    on_ready: Callable[[str, Game, Seat], None],
) -> None:
    """Until Ctrl-C or SIGTERM. `on_ready` is told the address, the game and the seat."""
    check_range("--max-episodes", limits.episodes, 1, 1_000_000)
    check_range("--expiry", limits.expiry, 0.1, 1_000_000)
    check_range("--max-rate", limits.rate, 1, 1_000_000)
    game, seat = place(name, game_name, seat_name)
    player = load_player(name, game, seat)
    with closing(Listener(host, port)) as listener:
        app = policy_app(player, game, seat, limits, listener.token)
        on_ready(listener.address, game, seat)
        listener.serve(app)


def policy_app(
    player: Player, game: Game, seat: Seat, limits: wire.Limits, token: str | None
) -> FastAPI:
    """Its routes are coroutines that never wait in mid-answer, so the player needs no lock."""
    # A player's own fingerprint may say what it plays.
    fingerprint = hashlib.sha256(player.fingerprint().encode()).hexdigest()
    recurrent = player.memory_size > 0
    app = new_app(describe("policy", game, seat, limits, recurrent, fingerprint), token)
    episodes = EpisodeTable(limits, forget=player.forget)
    # A network fills its batch up to this with copies of rows, which for pictures are large.
    most_rows = min(wire.MAX_ROWS, wire.MAX_NUMBERS // seat.observation_size)
    served = _ServedPlayer(player, seat, episodes)

    @app.post("/v1/act", **documented(messages.ActRequest, messages.Actions))
    async def act(request: Request) -> Response:
        """An action for each observation. `If-Match` may name the policy's fingerprint."""
        if request.headers.get("if-match", "*").strip('"') not in ("*", fingerprint):
            detail = "Another policy is served here now. Put the original back, or start afresh."
            raise RequestError(412, "other_policy", detail)
        batch = request.headers.get(wire.BATCH_HEADER, "0")
        if not re.fullmatch(r"[0-9]{1,9}", batch):
            raise invalid(f"{wire.BATCH_HEADER} must be a whole number.")
        return served.answer(
            await read_body(request, messages.ActRequest), min(int(batch), most_rows)
        )

    @app.post("/v1/end", **documented(messages.EndRequest, messages.Ended))
    async def end(request: Request) -> Response:
        """Forget episodes that are over, without waiting for them to expire."""
        body = await read_body(request, messages.EndRequest)
        ids = body.episodes().tolist()
        episodes.end(ids)
        return body.answer(ended=np.array(len(ids)))

    return app


class _ServedPlayer:
    def __init__(self, player: Player, seat: Seat, episodes: EpisodeTable) -> None:
        self._player, self._seat, self._episodes = player, seat, episodes
        self._noise = np.random.default_rng()

    def answer(self, body: Body, batch: int) -> Response:
        observations = body.observations(self._seat)
        rows, clip = len(observations), body.switch("clip", True)
        legal = body.legal(self._seat, observations)
        if "seeds" in body:
            dice = Dice(body.whole_numbers("seeds"))
        else:
            dice = Dice(self._noise.integers(1 << 64, size=rows, dtype=np.uint64))
        noise = None if body.switch("deterministic", False) else dice
        memory = self._player.first_memory(np.arange(rows), dice.fork("start"))
        if "episodes" not in body:
            if self._player.memory_size or "steps" in body:
                cause = "This policy is recurrent" if self._player.memory_size else "steps is given"
                raise invalid(
                    f"{cause}, so send episodes too: for each row, 0 to begin one, and then the id "
                    "in the answer."
                )
            decision = self._decide(batch, observations, memory, noise, legal)
            return body.answer(actions=playable(decision.actions, self._seat, clip))
        ids = body.episodes().tolist()
        claimed = body.whole_numbers("steps").tolist() if "steps" in body else None
        steps = self._episodes.recall(ids, claimed, memory)
        decision = self._decide(batch, observations, memory.copy(), noise, legal)
        if decision.lost is not None and decision.lost.any():  # this player is served in its turn
            lost = np.array(ids)[decision.lost].tolist()
            self._episodes.end(lost)
            raise unknown_episodes(lost, self._episodes.limits.expiry)
        return body.answer(
            actions=playable(decision.actions, self._seat, clip),
            episodes=np.array(self._episodes.store(ids, steps, memory, decision.memory)),
        )

    def _decide(
        self,
        batch: int,
        observations: Floats,
        memory: Floats,
        dice: Dice | None,
        legal: Bools | None,
    ) -> Decision:
        try:
            decision = self._player.act_among(batch, observations, memory, dice, legal)
        except Exception as error:
            # What went wrong is the owner's to know, as it may tell of the policy.
            _logger.warning("The player failed: %r", error)
            detail = "The player failed. The server's log says why."
            raise RequestError(500, "player_failed", detail) from error
        if broken := np.flatnonzero(~np.isfinite(decision.actions).all(axis=1)).tolist():
            raise invalid(f"The policy's action for observations[{broken[0]}] is not finite.")
        return decision
