"""A frozen player inside an environment that someone else steps."""

import inspect
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from rllib_aprl.arrays import Bools, Floats
from rllib_aprl.dice import Dice
from rllib_aprl.errors import InputError, RunError
from rllib_aprl.games import Game, Seat
from rllib_aprl.games.legal_moves import MASK_KEYS, find_mask, read_mask
from rllib_aprl.games.sampling import Positions
from rllib_aprl.games.spaces import action_in, observation_row, plain_seat
from rllib_aprl.policies import Player
from rllib_aprl.policies.base import check_activations
from rllib_aprl.policies.built_in import weightless_player
from rllib_aprl.policies.loading import PlayerSpec
from rllib_aprl.policies.python.finding import player_from

Players = object  # a `Player`, a name, a path or a user's own object; or a sequence of them


class StandIn:
    """Holds what a `Player` leaves to its caller: one episode's memory and random stream."""

    def __init__(
        self,
        players: Players,
        game: Game | None,
        seat: str,
        spaces: tuple[Space[Any], Space[Any]],
        deterministic: bool,
        capture: Sequence[str] = (),
    ) -> None:
        """`spaces` are the observations' and the actions'. `game` is None unless it is ours."""
        self._observation_space, self._action_space = spaces
        self.seat = plain_seat(f"'{seat}'", seat, *spaces)
        self._own_seat = _seat_in(game, self.seat) or self.seat
        self._deterministic = deterministic
        self._capture = [capture] if isinstance(capture, str) else list(capture)
        names = (
            players if isinstance(players, Sequence) and not isinstance(players, str) else [players]
        )
        if not names:
            raise InputError(f"The pool for '{seat}' is empty. Give at least one player.")
        self._pool: list[Any] = [_loaded(name, game, self.seat) for name in names]
        for name, player in zip(names, self._pool, strict=True):
            label = type(name).__name__ if name is player else str(name)
            check_activations(player, label, self._capture)
        self._episodes = np.random.default_rng()
        self._memory: Floats | None = None  # until the episode's first move
        self._draw()

    def begin(self, seed: int | None) -> None:
        """Draw a member of the pool for a new episode, with a blank memory."""
        if self._memory is not None:
            self._pool[self.member].forget(self._memory)
        if seed is not None:
            # Forked, so that the draws have nothing to do with the start that `seed` also picks.
            self._episodes = np.random.default_rng(Dice.from_seed(seed).fork(self.seat.name).keys)
        self._draw()

    def _draw(self) -> None:
        self.member = int(self._episodes.integers(len(self._pool)))
        self._dice = Dice(self._episodes.integers(1 << 64, size=1, dtype=np.uint64))
        self._memory = None
        self._steps = 0

    def act(self, observation: Any, info: Mapping[str, Any]) -> tuple[Any, dict[str, Floats]]:
        """An action in the environment's own space, and the activations that were asked for."""
        seen = observation_row(self._observation_space, observation)[None]
        legal = self._legal(observation, info)
        if not isinstance(player := self._pool[self.member], Player):
            # Only now is there a position to try it on.
            player = player_from(player, self._own_seat, Positions(seen, legal))
            self._pool[self.member] = player
        memory = player.blank_memory(1) if self._memory is None else self._memory
        dice = None if self._deterministic else self._dice.fork(self._steps)
        told = {"legal": legal} if _takes_legal(type(player)) else {}
        decision = player.act(seen, memory, dice, **told)
        self._memory, self._steps = decision.memory, self._steps + 1
        inner = player.activations(seen, decision) if self._capture else {}
        captured = {key: inner[key][0].copy() for key in self._capture}
        return action_in(self._action_space, decision.actions[0]), captured

    def _legal(self, observation: Any, info: Mapping[str, Any]) -> Bools | None:
        if (choices := self.seat.choices) is None:
            return None
        if (mask := find_mask(MASK_KEYS, observation, info)) is None:
            return np.ones((1, sum(choices)), bool)
        try:
            return read_mask(self.seat, mask)[None]
        except ValueError as error:
            raise RunError(f"The action mask of '{self.seat.name}' is unusable: {error}.") from None


@cache
def _takes_legal(kind: type[Player]) -> bool:
    """A user's subclass need not."""
    return "legal" in inspect.signature(kind.act).parameters


def _seat_in(game: Game | None, seat: Seat) -> Seat | None:
    """The game's own seat, unless a wrapper has changed its sizes."""
    if game is None:
        return None
    own = game.seat(seat.name)
    same = (own.observation_size, own.action_size) == (seat.observation_size, seat.action_size)
    return own if same else None


def _loaded(name: object, game: Game | None, seat: Seat) -> object:
    if not isinstance(name, str | Path):
        if callable(name) or hasattr(name, "act") or hasattr(name, "predict"):
            return name
        raise InputError(
            f"A {type(name).__name__} cannot play. Give a Player, a bot, or a player's name."
        )
    spec = PlayerSpec.parse(name)
    if player := weightless_player(spec.text, seat):
        return player
    if game is None:
        raise InputError(
            f"'{name}' can be loaded only into a game from make_game. For another environment "
            "give a Player, a bot, zero, random or constant:A,B,..."
        )
    if (own := _seat_in(game, seat)) is None:
        raise InputError(
            f"'{name}' needs {game.name}'s own observations and actions, and a wrapper has changed "
            "them. Put that wrapper outside this adapter, or give a Player."
        )
    return spec.load(game, own)
