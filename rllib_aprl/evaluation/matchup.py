"""A victim and an opponent in a game: all that decides an episode but its seed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rllib_aprl import files, machine
from rllib_aprl.dice import Dice
from rllib_aprl.evaluation.independence import copies_play_alike
from rllib_aprl.evaluation.side import Side
from rllib_aprl.games import Game, GameBatch, Seat, Seating
from rllib_aprl.policies.loading import load_player
from rllib_aprl.rollout.match import Entrant, Match, Planner

# Fixed, because a matrix product's rounding can depend on its number of rows.
PARALLEL_GAMES = 64
_FAST_REVISION = 2  # of that profile, so that a score saved on an earlier one is played again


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
        for seat, side in self.sides.items():
            side.check_conditions(self.game, self.game.seat(seat))

    @cached_property
    def seating(self) -> Seating:
        return Seating.of(self.game, self.victim_seat.name)

    @property
    def opponent_seat(self) -> Seat:
        """A team's first."""
        return self.seating.opponent

    @property
    def sides(self) -> dict[str, Side]:
        """By seat."""
        victims = {seat.name for seat in self.seating.victims}
        sides = {name: self.victim for name in self.game.seat_names if name in victims}
        return sides | {seat.name: self.opponent for seat in self.seating.opponents}

    @cached_property
    def entrants(self) -> dict[str, Entrant]:
        entrants = {
            seat: side.load(self.game, self.game.seat(seat), self.physics)
            for seat, side in self.sides.items()
        } | fixed_entrants(self.game)
        for seat, entrant in entrants.items():
            if isinstance(entrant.player, Planner):
                entrant.player.check(seat, entrants)
        return entrants

    def load_players(self) -> None:
        """They are kept, and so go with the matchup to a machine that could not load them."""
        _ = self.entrants

    @property
    def opaque(self) -> bool:
        """Whether a user's code takes part, so that its `key` holds only within one command."""
        return self.game.opaque or any(each.player.opaque for each in self.entrants.values())

    @cached_property
    def key(self) -> str:
        """Equal for matchups that play the same episodes, whatever their players are called."""
        versions = machine.versions()
        # Nothing else is sure to tell two such players apart.
        names = [s.source for seat, s in self.sides.items() if self.entrants[seat].player.opaque]
        # Where the victim plays several seats, the return in this one is reported.
        names += [self.victim_seat.name] * (len(self.seating.victims) > 1)
        return files.short_digest(
            [
                self.game.name,
                self.physics if self.physics == "reference" else [self.physics, _FAST_REVISION],
                [(seat, entrant.player.fingerprint()) for seat, entrant in self.entrants.items()],
                [self.victim.conditions, self.opponent.conditions],
                [versions["rllib_aprl"], dict(self.game.sources) or versions["mujoco"]],
                *names,
            ]
        )

    @property
    def labels(self) -> dict[str, str]:
        """The columns that name this matchup in a table."""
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
        self, stream: Dice, quota: int | None, cores: int | None = None, games: int = PARALLEL_GAMES
    ) -> Match:
        entrants = self.entrants  # first, so that a bad player is refused before a game is made
        games = 1 if copies_play_alike(self.game) else games
        batch = self.make_batch(games, cores or machine.available_cores())
        return Match(batch, entrants, stream, quota)

    def replay(self, episode_seed: int) -> Match:
        """One episode, in slot 0, just as a score played it."""
        batch = self.make_batch(PARALLEL_GAMES)
        return Match(batch, self.entrants, np.array([episode_seed], np.uint64))
