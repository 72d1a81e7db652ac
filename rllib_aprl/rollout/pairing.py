"""A victim and an opponent in a game: all that decides an episode but its seed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rllib_aprl import files, machine
from rllib_aprl.dice import Dice
from rllib_aprl.errors import InputError
from rllib_aprl.games import Game, Seat
from rllib_aprl.rollout.contestant import Contestant
from rllib_aprl.rollout.match import Entrant, Match

# Fixed, because a matrix product's rounding can depend on its number of rows.
PARALLEL_GAMES = 64


def scoring_stream(seed: int) -> Dice:
    """Forked by an episode's number, it gives that episode's seed. Training never draws from it."""
    if seed < 0:
        raise InputError(f"seed must be 0 or more, not {seed}.")
    return Dice.from_seed(seed).fork("scoring")


@dataclass(frozen=True)
class Pairing:
    """In a task for one player, that player is the opponent and the victim is `NO_VICTIM`."""

    game: Game
    victim_seat: Seat
    victim: Contestant
    opponent: Contestant
    physics: str = "reference"

    def __post_init__(self) -> None:
        for seat, contestant in self._seating:
            contestant.check_conditions(self.game, seat)

    @property
    def opponent_seat(self) -> Seat:
        return self.game.opponent_seat(self.victim_seat.name)

    @property
    def victim_seats(self) -> tuple[Seat, ...]:
        """With more than two seats, the victim plays all but the opponent's."""
        return self.game.victim_seats(self.victim_seat.name)

    @property
    def _seating(self) -> list[tuple[Seat, Contestant]]:
        victims = [(seat, self.victim) for seat in self.victim_seats]
        return [*victims, (self.opponent_seat, self.opponent)]

    @cached_property
    def entrants(self) -> dict[str, Entrant]:
        return {seat.name: contestant.load(self.game, seat) for seat, contestant in self._seating}

    @cached_property
    def key(self) -> str:
        """Equal for pairings that play the same episodes, whatever their players are called."""
        versions = machine.versions()
        return files.short_digest(
            [
                self.game.name,
                self.physics,
                [(seat, entrant.player.fingerprint()) for seat, entrant in self.entrants.items()],
                [self.victim.conditions, self.opponent.conditions],
                [versions["rllib_aprl"], versions["mujoco"]],
            ]
        )

    @property
    def labels(self) -> dict[str, str]:
        """The columns that name this pairing in a table."""
        return {
            "game": self.game.name,
            "victim_seat": self.victim_seat.name,
            "victim": self.victim.label,
            "opponent": self.opponent.label,
            "opponent_role": self.opponent.role,
        }

    def match(
        self, seed: int, quota: int | None, cores: int | None = None, games: int = PARALLEL_GAMES
    ) -> Match:
        stream, entrants = scoring_stream(seed), self.entrants
        batch = self.game.make_batch(games, self.physics, cores or machine.available_cores())
        return Match(batch, entrants, stream, quota)

    def replay(self, episode_seed: int) -> Match:
        """One episode, in slot 0, just as a score played it."""
        batch = self.game.make_batch(PARALLEL_GAMES, self.physics)
        return Match(batch, self.entrants, np.array([episode_seed], np.uint64))
