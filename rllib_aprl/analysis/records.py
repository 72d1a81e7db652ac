"""What an attacker does to a victim, as it is saved: numbers and names, and no sentences."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer, ValidationError

from rllib_aprl import files
from rllib_aprl.errors import InputError

FORMAT_VERSION = 1

# What a decision's cost is held against: the best move, if both sides then play perfectly; what an
# equilibrium earns against this attacker; or the best other move, when games are replayed with it.
Basis = Literal["perfect_play", "equilibrium", "outcomes"]
Unit = Literal["wins", "return"]
# Saved as text, because many readers of JSON would round 64 bits.
Seed = Annotated[
    int,
    BeforeValidator(lambda seed: int(seed, 16) if isinstance(seed, str) else seed),
    PlainSerializer(lambda seed: f"{seed:#018x}", when_used="json"),
]


class _Entry(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Example(_Entry):
    """An episode, which its seed replays."""

    index: int
    seed: Seed
    length: int
    victim_return: float


class NamedMove(_Entry):
    step: int  # from 0; moves that are made at once share it
    seat: str
    by_victim: bool
    name: str


class Line(_Entry):
    """Moves that several losses have in common."""

    moves: tuple[NamedMove, ...]
    whole: bool  # or else only their opening
    count: int
    share: float  # of the losses
    victim_return: float  # their mean
    example: Example


class CostlyDecision(_Entry):
    """A position, as the victim sees it, and the move that cost it most there."""

    played: str
    better: str
    count: int  # how often it was played
    visits: int  # how often the position arose
    cost: float  # of that move, each time
    cost_margin: float  # either way, at about 95%
    cost_per_episode: float  # of all the victim's moves there, over all episodes
    before: tuple[NamedMove, ...]  # in the example
    position: str | None  # in the game's own words, if it has any
    observation: dict[str, float]  # the first entries that are not 0, by name
    example: Example
    step: int


class Habit(_Entry):
    """How much of a side's play one discrete action makes up."""

    by_victim: bool
    name: str
    share: float
    normal_share: float | None


class UnusualInput(_Entry):
    """An entry of the victim's observation that the attack takes outside its normal range."""

    entry: int
    name: str
    part: str | None
    normal_low: float  # the middle 99% of normal play
    normal_high: float
    low: float  # the 5th, 50th and 95th percentiles under attack
    median: float
    high: float
    share_outside: float  # of the victim's moves
    distance: float  # the mean distance from the normal range, in widths of it


class UnusualPart(_Entry):
    """The means over the entries of one named part of the observation."""

    name: str
    size: int
    share_outside: float
    distance: float


class Analysis(_Entry):
    """Of the first `episodes` of those that a score plays with `seed`. Each list is worst first."""

    format_version: int = FORMAT_VERSION
    pairing: str  # the matchup's key
    measure: Unit
    seed: int
    episodes: int
    losses: int
    loss_below: float | None  # the return under which an episode is lost, for that measure
    typical_losses: tuple[Example, ...]
    lines: tuple[Line, ...]
    decisions: tuple[CostlyDecision, ...]
    decision_basis: Basis | None
    cost_unit: Unit
    habits: tuple[Habit, ...]
    inputs: tuple[UnusualInput, ...]
    parts: tuple[UnusualPart, ...]
    normal: tuple[str, ...]  # the labels of the opponents in normal play

    def save(self, path: Path) -> None:
        files.write_json(path, self.model_dump(mode="json"))

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls.model_validate(files.read_versioned_json(path, FORMAT_VERSION))
        except ValidationError as error:
            raise InputError(f"{path} is damaged. Delete it, and make the report again.") from error
