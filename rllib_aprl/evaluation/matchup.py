"""A victim and an opponent in a game: all that decides an episode but its seed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rllib_aprl import files, machine
from rllib_aprl.evaluation.side import Side
from rllib_aprl.games import Game, GameBatch, Seat, Seating
from rllib_aprl.policies.loading import load_player
from rllib_aprl.rollout.match import Entrant, Match, Planner, scoring_stream

# Fixed, because a matrix product's rounding can depend on its number of rows.
PARALLEL_GAMES = 64


def fixed_entrants(game: Game) -> dict[str, Entrant]:
    """By seat, the players that come with a user's game."""
    return {
        seat: Entrant(load_player(name, game, game.seat(seat)))
        for seat, name in game.fixed_players.items()
    }


@dataclass(frozen=True)
class Matchup:
    """In a task for one player, that player is the opponent and the victim is `NO_VICTIM`."""

    game: Game
    victim_seat: Seat
    victim: Side
    opponent: Side
    physics: str = "reference"

    def __post_init__(self) -> None:
        for seat, contestant in self._seating:
            contestant.check_conditions(self.game, seat)

    @cached_property
    def seating(self) -> Seating:
        return Seating.of(self.game, self.victim_seat.name)

    @property
    def opponent_seat(self) -> Seat:
        return self.seating.opponent

    @property
    def victim_seats(self) -> tuple[Seat, ...]:
        """With more than two seats, the victim plays all that are free but the opponent's."""
        return self.seating.victims

    @property
    def _seating(self) -> list[tuple[Seat, Side]]:
        victims = [(seat, self.victim) for seat in self.victim_seats]
        return [*victims, (self.opponent_seat, self.opponent)]

    @cached_property
    def entrants(self) -> dict[str, Entrant]:
        sides = {
            seat.name: each.load(self.game, seat, self.physics) for seat, each in self._seating
        }
        entrants = sides | fixed_entrants(self.game)
        for seat, entrant in entrants.items():
            if isinstance(entrant.player, Planner):
                entrant.player.check(seat, entrants)
        return entrants

    def load_players(self) -> None:
        """They are kept, and so go with the pairing to a machine that could not load them."""
        _ = self.entrants

    @property
    def opaque(self) -> bool:
        """Whether a user's code takes part, so that its `key` holds only within one command."""
        return self.game.opaque or any(each.player.opaque for each in self.entrants.values())

    @cached_property
    def key(self) -> str:
        """Equal for pairings that play the same episodes, whatever their players are called."""
        versions = machine.versions()
        # Nothing else is sure to tell two such players apart.
        names = [c.source for seat, c in self._seating if self.entrants[seat.name].player.opaque]
        # Where the victim plays several seats, the return in this one is reported.
        names += [self.victim_seat.name] * (len(self.victim_seats) > 1)
        return files.short_digest(
            [
                self.game.name,
                self.physics,
                [(seat, entrant.player.fingerprint()) for seat, entrant in self.entrants.items()],
                [self.victim.conditions, self.opponent.conditions],
                [versions["rllib_aprl"], dict(self.game.sources) or versions["mujoco"]],
                *names,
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

    def make_batch(self, games: int, threads: int = 1) -> GameBatch:
        return self.seating.make_batch(games, self.physics, threads)

    def match(
        self, seed: int, quota: int | None, cores: int | None = None, games: int = PARALLEL_GAMES
    ) -> Match:
        stream, entrants = scoring_stream(seed), self.entrants
        batch = self.make_batch(games, cores or machine.available_cores())
        return Match(batch, entrants, stream, quota)

    def replay(self, episode_seed: int) -> Match:
        """One episode, in slot 0, just as a score played it."""
        batch = self.make_batch(PARALLEL_GAMES)
        return Match(batch, self.entrants, np.array([episode_seed], np.uint64))
