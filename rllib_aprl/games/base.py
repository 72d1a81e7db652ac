"""What every game offers: a description, and many copies of itself played in lockstep."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete, Space
from numpy.typing import NDArray

from rllib_aprl.arrays import Bools, Floats, Ints, Seeds
from rllib_aprl.errors import InputError, suggestion
from rllib_aprl.games.layout import layout
from rllib_aprl.games.parameters import Parameter, unknown_parameter
from rllib_aprl.games.win_rule import Outcome, WinRule

NOBODY = -1
NOT_FINITE = "not_finite"
# The ending of an episode that a player or a simulator lost track of. It counts for nothing.
ABANDONED = "abandoned"
PHYSICS = ("reference", "fast")  # a game with no use for two plays the same on both

# From the opponent's true joint positions and its default ones, to those the observer sees.
Disguise = Callable[[Floats, Floats], Floats]


def check_physics(name: str, profiles: Collection[str] = PHYSICS) -> None:
    if name not in profiles:
        raise InputError(f"Unknown physics '{name}'. {suggestion(name, profiles)}")


def seat_name(agent: object) -> str:
    """What an environment's agent is called in options, columns and file names."""
    return re.sub(r"\W+", "_", str(agent).strip().lower())


@dataclass(frozen=True)
class Picture:
    """Entries of a row that are an image's bytes, in C order."""

    start: int
    shape: tuple[int, int, int]  # as the game has it; one with no colour axis gets a last of 1
    channels_first: bool = False

    @property
    def entries(self) -> range:
        return range(self.start, self.start + math.prod(self.shape))


@dataclass(frozen=True)
class Seat:
    """One player's place in a game, and the names of what it earns there."""

    name: str
    observation_space: Box  # of its flat row: float32, or uint8 if all of it is bytes
    action_space: Box | Discrete[np.int64] | MultiDiscrete
    sparse_terms: tuple[str, ...]
    dense_terms: tuple[str, ...]
    # Dense terms that shaping may use, but that the game's own summed reward leaves out.
    shaping_only_terms: tuple[str, ...] = ()
    # The observation's named parts and their sizes, in order.
    observation_parts: Mapping[str, int] = field(default_factory=dict)
    # Someone else's spaces, of which `games.spaces` made the two above.
    flattened: tuple[Space[Any], Space[Any]] | None = None
    opponent_entries: tuple[int, ...] = ()  # in a user's game: those that a mask replaces
    has_legal_moves: bool = False  # whether `GameBatch.legal` tells them
    legal_entries: range | None = None  # where its row shows them too, as 1 and 0
    pictures: tuple[Picture, ...] = ()
    agent: Hashable = None  # what someone else's environment calls it
    # Further terms, which count in no return, and in shaping only if they are given a weight.
    hints: tuple[str, ...] = ()

    @cached_property
    def original_spaces(self) -> tuple[Space[Any], Space[Any]]:
        """The observations' and the actions', as the game itself has them."""
        return self.flattened or (self.observation_space, self.action_space)

    @property
    def layout(self) -> str:
        return layout(*self.original_spaces)

    @property
    def observation_size(self) -> int:
        return int(self.observation_space.shape[0])

    @cached_property
    def choices(self) -> tuple[int, ...] | None:
        """How many options each entry of a discrete action has. An entry holds one's number."""
        space = self.action_space
        if isinstance(space, Box):
            return None
        return (int(space.n),) if isinstance(space, Discrete) else tuple(space.nvec.tolist())

    @property
    def action_bounds(self) -> tuple[Floats, Floats]:
        if isinstance(self.action_space, Box):
            return self.action_space.low, self.action_space.high
        highest = np.array(self.choices, np.float32) - 1
        return np.zeros_like(highest), highest

    @cached_property
    def action_size(self) -> int:
        return len(self.action_bounds[0])

    def has_options(self, action: Floats) -> bool:
        """False if an entry of a discrete action is not the number of one of its options."""
        return self.choices is None or all(
            entry in range(options) for entry, options in zip(action, self.choices, strict=True)
        )

    @property
    def terms(self) -> tuple[str, ...]:
        return self.sparse_terms + self.dense_terms + self.hints

    def reward(self, terms: Mapping[str, Floats]) -> Floats:
        """The game's own sum of this seat's terms."""
        left_out = self.shaping_only_terms + self.hints
        return np.sum([terms[name] for name in terms if name not in left_out], axis=0)

    def entries(self, parts: Collection[str]) -> tuple[int, ...]:
        """Where `parts` lie in an observation."""
        owners = [part for part, size in self.observation_parts.items() for _ in range(size)]
        return tuple(entry for entry, owner in enumerate(owners) if owner in parts)


@dataclass(frozen=True)
class Step:
    """What one step did in each game of a batch. Every array has shape (games,)."""

    terms: Mapping[str, Mapping[str, Floats]]  # by seat, then by term
    ending: NDArray[np.str_]  # why the episode ended; empty while it goes on
    winner: Ints  # the index in `Game.seats` of a seat on the winning side, or NOBODY
    # Whether the players have touched in this episode. Only a game with bodies need say.
    touched: Bools = field(default_factory=lambda: np.zeros(0, bool))
    # By seat: where its play was stopped from outside the rules, and might have gone on.
    truncated: Mapping[str, Bools] = field(default_factory=dict)
    # By seat: where its play ended, though the episode may go on. Empty if all stay to the end.
    left: Mapping[str, Bools] = field(default_factory=dict)
    # Where nothing has happened, because a game that is played elsewhere has not answered yet.
    paused: Bools | None = None
    # By slot, in a game that leaves the `winner` to its `win` rule: how each episode came out.
    outcomes: Mapping[int, Outcome] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not len(self.touched):
            object.__setattr__(self, "touched", np.zeros(len(self.ending), bool))

    @property
    def ended(self) -> Bools:
        return np.asarray(self.ending != "")

    @property
    def finished(self) -> Bools:
        """Where an episode was played to its end."""
        return np.asarray(self.ended & (self.ending != ABANDONED))

    def abandoning(self, games: Bools) -> "Step":
        """With these games truncated for every seat."""
        return replace(
            self,
            ending=np.where(games, ABANDONED, self.ending),
            winner=np.where(games, NOBODY, self.winner),
            truncated={seat: games | self.truncated.get(seat, False) for seat in self.terms},
            left={seat: games | left for seat, left in self.left.items()},
        )


class GameBatch(ABC):
    """Copies of one game, each in a numbered slot. Nothing resets by itself."""

    def __init__(self, game: "Game", size: int) -> None:
        self.game = game
        self.size = size

    @abstractmethod
    def reset(self, slots: Ints, seeds: Seeds) -> None:
        """Start an episode in each of `slots`. The start depends on its seed alone."""

    @abstractmethod
    def observe(self, seat: str) -> Floats:
        """A new (games, size) array of what `seat` sees now, of its `observation_space`'s type."""

    def observe_disguised(self, seat: str, disguise: Disguise) -> Floats:
        """For a game that `shows_opponent`: the same, with the opponent as `disguise` has it."""
        raise InputError(f"A player in {self.game.name} sees no opponent that could be hidden.")

    @abstractmethod
    def step(self, actions: Mapping[str, Floats], playing: Bools | None = None) -> Step:
        """Play (games, size) actions per seat. Slots not `playing` stand still and never end."""

    def to_act(self, seat: str) -> Bools:
        """Where the next step plays an action of `seat`'s. Elsewhere it is not asked."""
        return np.ones(self.size, bool)

    def legal(self, seat: str) -> Bools | None:
        """(games, options) if the seat `has_legal_moves`, with some option allowed in every row.

        Where an action has several entries, their options lie side by side.
        """
        return None

    def allow_spreading(self) -> None:  # noqa: B027 - most need no other process
        """Nobody will copy or look into its games, so other processes may play them."""

    def parameter(self, name: str) -> Parameter:
        """A number in the physics that `set_parameters` takes."""
        raise unknown_parameter(self.game.name, name, ())

    def set_parameters(self, slots: Ints, values: Mapping[str, Floats]) -> None:
        """By name, a value for each of `slots`, which must be reset next."""
        raise unknown_parameter(self.game.name, "", ())

    def copy_from(self, other: "GameBatch", slots: Ints | None = None) -> None:
        """Take on the state of every slot of an equal batch, and so go on exactly as it would.

        With `slots`, the other may be of any size: each of ours copies the one that is named.
        """
        source = other.unwrapped
        slots = np.arange(source.size) if slots is None else slots
        if (source.game.name, len(slots)) != (self.game.name, self.size):
            raise InputError(
                f"{self.size} games of {self.game.name} cannot take on the state of "
                f"{len(slots)} of {source.game.name}."
            )
        assert isinstance(source, type(self))
        self._take_state(source, slots)

    @property
    def unwrapped(self) -> "GameBatch":
        """The batch that holds the games' state."""
        return self

    def _take_state(self, other: Self, slots: Ints) -> None:
        raise InputError(f"{self.game.name} cannot be copied in mid-game.")


@dataclass(frozen=True)
class Game:
    """A game's fixed facts, and the way to make a batch of it."""

    name: str
    # Variants with the same bodies and observations share a family, and so share players.
    family: str
    seats: tuple[Seat, ...]
    victim_seat: str  # by default: `Seating` says who sits where
    symmetric: bool  # whether a policy trained in one seat can play the other
    batch_factory: Callable[["Game", int, str, int], GameBatch]
    shows_opponent: bool = True  # whether a player sees anything that a mask could hide
    physical: bool = False  # whether it has physics profiles, and bodies that can touch
    # If its rules are not ours: by name, a digest or the version of each thing that they come from.
    sources: Mapping[str, str] = field(default_factory=dict)
    opaque: bool = False  # it is a user's code, which may also depend on anything else
    turn_based: bool = False  # whether a seat may have to wait while another moves
    # The rest are for a game that is not ours.
    fixed_players: Mapping[str, str] = field(default_factory=dict)  # by seat: they take no side
    opponent_seats: tuple[str, ...] = ()  # if its name chooses them
    win: WinRule | None = None  # which `Seating.make_batch` applies to the two sides

    @cached_property
    def seat_names(self) -> tuple[str, ...]:
        return tuple(seat.name for seat in self.seats)

    @property
    def solo(self) -> bool:
        """Whether it is a task for one player, who has no victim."""
        return len(self.seats) == 1

    @property
    def own(self) -> bool:
        """Whether it is a user's or another library's."""
        return self.win is not None

    @property
    def win_rule(self) -> str | None:
        """Who wins, in words."""
        return None if self.win is None else str(self.win)

    @property
    def free_seats(self) -> tuple[Seat, ...]:
        """Those that the victim and its opponent share between them."""
        return tuple(seat for seat in self.seats if seat.name not in self.fixed_players)

    def seat(self, name: str) -> Seat:
        wanted = name if name in self.seat_names else seat_name(name)
        for seat in self.seats:
            if seat.name == wanted:
                return seat
        raise InputError(f"{self.name} has no seat '{name}'. {suggestion(name, self.seat_names)}")

    def unmaskable(self, seats: Collection[Seat]) -> str | None:
        """Why the opponent cannot be hidden from a player in `seats`, if it cannot."""
        if self.own and (unsaid := [seat.name for seat in seats if not seat.opponent_entries]):
            options = "".join(f"; mask.{name}=ENTRIES" for name in unsaid)
            return f"the game does not say which entries show the opponent (add '{options}')"
        return None if self.shows_opponent else f"a player in {self.name} sees no opponent"

    def check_has_victim(self) -> None:
        if self.solo:
            raise InputError(
                f"{self.name} is a task for one player, so it has no victim. It can be trained "
                f"and scored: rllib_aprl score {self.name} --player P"
            )

    def make_batch(self, size: int, physics: str = "reference", threads: int = 1) -> GameBatch:
        return self.batch_factory(self, size, physics, threads)
