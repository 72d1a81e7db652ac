"""A player behind a policy server, of which nothing is known but its actions."""

import logging
import time
from functools import partial

import numpy as np

from rllib_aprl import known
from rllib_aprl.arrays import Bools, Floats, Ints
from rllib_aprl.dice import Dice
from rllib_aprl.errors import InputError, RunError
from rllib_aprl.games import Game, Seat
from rllib_aprl.policies import wire
from rllib_aprl.policies.base import Decision, Player, actions_in_words, of_games
from rllib_aprl.policies.client import PolicyClient
from rllib_aprl.policies.connection import RefusalError, read_patience

_HALF = 1 << (wire.EPISODE_BITS // 2)
_ROW_EXTRAS, _HEADER_BYTES = 24, 4096  # a row's seed, id and step; and the names of the arrays
# A server that forgets more often than this would keep a score from ever ending.
_MOST_LOSSES, _LOSS_SECONDS = 10, 600

_logger = logging.getLogger(__name__)
_reached: set[str] = set()


class RemotePlayer(Player):
    """The server keeps the true memory. The one here is an episode's id, in halves, and its step.

    The dice go along with the observations, so it plays just as it would in this process.
    """

    opaque = True

    def __init__(self, client: PolicyClient) -> None:
        self._client = client
        self._address = client.connection.address
        self._losses: list[float] = []
        self.memory_size = 3 * client.description.recurrent
        self.can_branch = not self.memory_size

    def act(
        self, observations: Floats, memory: Floats, dice: Dice | None, legal: Bools | None = None
    ) -> Decision:
        return self.act_among(len(observations), observations, memory, dice, legal)

    def act_among(
        self,
        games: int,
        observations: Floats,
        memory: Floats,
        dice: Dice | None,
        legal: Bools | None = None,
    ) -> Decision:
        if self._client.description.has_legal_moves is None:
            legal = None
        row_bytes = observations[0].nbytes + (0 if legal is None else legal.shape[1]) + _ROW_EXTRAS
        most = min(wire.MAX_ROWS, (wire.MAX_BYTES[wire.BINARY] - _HEADER_BYTES) // row_bytes)
        rows = np.arange(len(observations))
        parts = [
            self._ask(games, *of_games(part, observations, memory, dice, legal))
            for part in np.split(rows, rows[most::most])
        ]
        return Decision(
            np.concatenate([part.actions for part in parts]),
            np.concatenate([part.memory for part in parts]),
            lost=np.concatenate([part.lost for part in parts]) if self.memory_size else None,
        )

    def _ask(
        self, games: int, seen: Floats, memory: Floats, dice: Dice | None, legal: Bools | None
    ) -> Decision:
        if seen.dtype != np.uint8:
            # A simulation that is blowing up may show numbers that a server would refuse.
            seen = np.nan_to_num(seen).clip(-wire.LARGEST_NUMBER, wire.LARGEST_NUMBER)
        seeds, mean = (None, True) if dice is None else (dice.keys, False)
        ask = partial(
            self._client.act, legal=legal, seeds=seeds, deterministic=mean, clip=False, batch=games
        )
        if not self.memory_size:
            answer = ask(seen)
            return Decision(answer.actions.astype(np.float32), memory)
        ids, steps, lost = _ids(memory), memory[:, 2].astype(np.int64), np.zeros(len(seen), bool)
        while True:
            try:
                answer = ask(seen, ids, steps=steps)
                break
            except RefusalError as refusal:
                if refusal.problem.error != wire.UNKNOWN_EPISODES:
                    raise
                lost |= np.isin(ids, refusal.problem.episodes)
                ids[lost], steps[lost] = wire.NO_EPISODE, 0
                self._note_loss(int(lost.sum()))
        after = np.stack([*divmod(answer.episodes, _HALF), steps + 1], axis=1).astype(np.float32)
        return Decision(answer.actions.astype(np.float32), after, lost=lost)

    def forget(self, memory: Floats) -> None:
        if self.memory_size and (ids := _ids(memory)).any():
            self._client.end(ids[ids != wire.NO_EPISODE])

    def fingerprint(self) -> str:
        return f"served {self._client.description.fingerprint}"

    def _note_loss(self, episodes: int) -> None:
        now = time.monotonic()
        self._losses = [*(then for then in self._losses if now - then < _LOSS_SECONDS), now]
        if len(self._losses) > _MOST_LOSSES:
            raise RunError(
                f"{self._address} keeps forgetting episodes. One server must answer at that "
                "address, with an --expiry longer than any pause in play."
            )
        _logger.warning("%s has forgotten %d episodes, which start again.", self._address, episodes)


def remote_player(address: str, game: Game, seat: Seat) -> RemotePlayer:
    """An address that has never answered is taken for a mistake, and is not waited for."""
    client = PolicyClient(address)
    read_patience()
    if address not in _reached:
        try:
            client.describe_at_once()
        except RunError as error:
            hint = "" if isinstance(error, RefusalError) else " Start `rllib_aprl serve` there."
            raise InputError(f"{error}{hint}") from error
    _check_fit(address, client.description, game, seat)
    if seat.has_legal_moves and client.description.has_legal_moves is None:
        _check_needs_no_mask(address, seat)
    _reached.add(address)
    known.remember("server", address)
    return RemotePlayer(client)


def label(address: str) -> str:
    return address.partition("://")[2]


def _ids(memory: Floats) -> Ints:
    return memory[:, 0].astype(np.int64) * _HALF + memory[:, 1].astype(np.int64)


def _in_words(observations: int, actions: int, choices: tuple[int, ...] | None) -> str:
    return f"observations of size {observations} and {actions_in_words(choices or actions)}"


def _check_needs_no_mask(address: str, seat: Seat) -> None:
    old = f"{address} is too old a server to be told the legal moves"
    if seat.legal_entries is None:
        raise InputError(f"{old}, and '{seat.name}' does not see them. Upgrade rllib_aprl there.")
    if address not in _reached:
        _logger.warning("%s. Its player must read them from its observations.", old)


def _check_fit(address: str, served: wire.ServerDescription, game: Game, seat: Seat) -> None:
    if served.mode != "policy":
        raise InputError(f"{address} is a run that is training. Serve its policy instead.")
    # A user's own game may go by another name on its owner's machine, so there the spaces decide.
    if served.family != game.family and not game.own:
        raise InputError(
            f"{address} plays {served.game!r}, so it cannot play {game.name}. Name that game, or "
            "serve another player."
        )
    if served.layout not in (None, seat.layout) and game.own:
        raise InputError(
            f"{address} plays {served.seat!r}, with {served.layout!r}, but {seat.name} has "
            f"'{seat.layout}'. Check the server's --seat and the game's arguments."
        )
    if served.seat != seat.name and not (game.symmetric or game.own):
        raise InputError(
            f"{address} plays the seat {served.seat!r}, not '{seat.name}'. Serve it with --seat "
            f"{seat.name}, or swap the players."
        )
    theirs = served.observation_size, served.action_size, served.choices
    ours = seat.observation_size, seat.action_size, seat.choices
    if theirs != ours:
        raise InputError(
            f"{address} plays {served.game!r}, with {_in_words(*theirs)}, but '{seat.name}' in "
            f"{game.name} has {_in_words(*ours)}. Serve a player of this game."
        )
