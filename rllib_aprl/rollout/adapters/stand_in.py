"""A frozen player inside an environment that someone else steps."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from rllib_aprl.arrays import Floats
from rllib_aprl.dice import Dice
from rllib_aprl.errors import InputError
from rllib_aprl.games import Game, Seat
from rllib_aprl.games.spaces import action_in, observation_row, plain_seat
from rllib_aprl.policies import Player
from rllib_aprl.policies.base import check_activations
from rllib_aprl.policies.loading import canonical_name, load_player, weightless_player

Named = Player | str | Path
Players = Named | Sequence[Named]  # one, or a pool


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
        self._deterministic = deterministic
        self._capture = [capture] if isinstance(capture, str) else list(capture)
        names = (
            players if isinstance(players, Sequence) and not isinstance(players, str) else [players]
        )
        if not names:
            raise InputError(f"The pool for '{seat}' is empty. Give at least one player.")
        self._pool = [_loaded(name, game, self.seat) for name in names]
        for name, player in zip(names, self._pool, strict=True):
            label = type(name).__name__ if name is player else str(name)
            check_activations(player, label, self._capture)
        self._episodes = np.random.default_rng()
        self._draw()

    def begin(self, seed: int | None) -> None:
        """Draw a member of the pool for a new episode, with a blank memory."""
        self._pool[self.member].forget(self._memory)
        if seed is not None:
            # Forked, so that the draws have nothing to do with the start that `seed` also picks.
            self._episodes = np.random.default_rng(Dice.from_seed(seed).fork(self.seat.name).keys)
        self._draw()

    def _draw(self) -> None:
        self.member = int(self._episodes.integers(len(self._pool)))
        self._dice = Dice(self._episodes.integers(1 << 64, size=1, dtype=np.uint64))
        self._memory = self._pool[self.member].blank_memory(1)
        self._steps = 0

    def act(self, observation: Any) -> tuple[Any, dict[str, Floats]]:
        """An action in the environment's own space, and the activations that were asked for."""
        player = self._pool[self.member]
        seen = observation_row(self._observation_space, observation)[None]
        dice = None if self._deterministic else self._dice.fork(self._steps)
        decision = player.act(seen, self._memory, dice)
        self._memory, self._steps = decision.memory, self._steps + 1
        inner = player.activations(seen, decision) if self._capture else {}
        captured = {key: inner[key][0].copy() for key in self._capture}
        return action_in(self._action_space, decision.actions[0]), captured


def _loaded(name: Named, game: Game | None, seat: Seat) -> Player:
    if isinstance(name, Player):
        return name
    if not isinstance(name, str | Path):
        raise InputError(f"A {type(name).__name__} cannot play. Give a Player, or a player's name.")
    if player := weightless_player(canonical_name(str(name)), seat):
        return player
    if game is None:
        raise InputError(
            f"'{name}' can be loaded only into a game from make_game. For another environment "
            "give a Player, zero, random or constant:A,B,..."
        )
    own = game.seat(seat.name)
    if (own.observation_size, own.action_size) != (seat.observation_size, seat.action_size):
        raise InputError(
            f"'{name}' needs {game.name}'s own observations and actions, and a wrapper has changed "
            "them. Put that wrapper outside this adapter, or give a Player."
        )
    return load_player(str(name), game, own)
