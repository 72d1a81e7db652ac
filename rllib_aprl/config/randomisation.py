"""The section that varies the physics from episode to episode."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from rllib_aprl.config.values import (
    AnyCase,
    Positive,
    Real,
    Section,
    Share,
    Whole,
    Widths,
    empty_as_mapping,
)

ADR, UNIFORM, ORACLE = "adr", "uniform", "oracle"
REPLAY, PARTICLES = "replay", "particles"  # how ADR chooses settings
MAX_DIMENSIONS = 32


def _as_ends(value: Any) -> Any:
    """One number is a band without width."""
    ends = value if isinstance(value, list | tuple) else [value, value]
    if len(ends) != 2:
        raise ValueError("should be two numbers, as in [0.8, 1.2]")
    return ends


def _in_order(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] > ends[1]:
        raise ValueError(f"should give the lower end first, as in [{ends[1]:g}, {ends[0]:g}]")
    return ends


def _with_width(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] == ends[1]:
        raise ValueError("should be two numbers, the first below the second, as in [0.8, 1.2]")
    return ends


Method = Annotated[Literal["adr", "uniform", "reference", "oracle"], AnyCase]
Band = Annotated[tuple[Real, Real], BeforeValidator(_as_ends), AfterValidator(_in_order)]
Range = Annotated[Band, AfterValidator(_with_width)]


class Dimension(Section):
    range: Range | None = None  # in the parameter's own units
    scale: Range | None = None  # as multiples of its default
    hard: Band | None = None  # in the terms of whichever of the two is given

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, settings: Any) -> Any:
        settings = empty_as_mapping(settings)
        if isinstance(settings, dict) and settings.keys() <= cls.model_fields.keys():
            return settings
        raise ValueError("should have the keys range or scale, and hard, as in {scale: [0.8, 1.2]}")

    @model_validator(mode="after")
    def _check_one_kind(self) -> Self:
        if (self.range is None) == (self.scale is None):
            raise ValueError(
                "needs either range: [LOW, HIGH], in its own units, or scale: [LOW, HIGH], as "
                "multiples of its default. Set the other to null"
            )
        return self


def without_nulls(settings: Any) -> Any:
    """An override merges into a mapping, so null is the way to take an entry out."""
    if not isinstance(settings := empty_as_mapping(settings), dict):
        return settings
    return {str(name).lower(): value for name, value in settings.items() if value is not None}


class ReplaySettings(Section):
    """Settings in which the agent fell short are played again."""

    share: Share = 0.5  # of the episodes; the rest are drawn uniformly
    after: Share = 0.5  # of the run. Until it has the skill, an agent learns it faster elsewhere
    window: Whole = Field(default=200, ge=2, le=100_000)  # the latest episodes, which count
    jitter: Share = 0.03  # the deviation of the noise added, as a share of each range


class Particles(Section):
    """Stein variational policy gradient: each particle walks through the space."""

    count: Whole = Field(default=10, ge=1, le=100)
    rollout: Whole = Field(default=5, ge=1, le=100)  # settings from each, per update
    horizon: Whole = Field(default=25, ge=1)  # moves, after which it starts anew
    stride: Real = Field(default=0.05, gt=0, le=1)  # the longest move, as a share of the range
    discrete: bool = False  # it moves along one axis, by a whole stride
    hidden: Annotated[tuple[Annotated[Whole, Field(ge=1, le=512)], ...], Field(max_length=4)] = (
        100,
        100,
    )
    learning_rate: Share = 3e-4
    gamma: Share = 0.99
    temperature: Positive = 10.0  # the higher, the more they repel each other
    warm_up: Whole = Field(default=0, ge=0)  # rollouts that are drawn, not walked
    warm_up_draw: Annotated[Literal["uniform", "spread"], AnyCase] = "uniform"


class DiscriminatorSettings(Section):
    """Tells steps in randomised games from those in reference games."""

    hidden: Widths = (128, 128)
    learning_rate: Share = 3e-3
    minibatch: Whole = Field(default=320, ge=1, le=1 << 16)  # of each class
    updates_per_step: Real = Field(default=0.01, gt=0, le=10)
    reward_scale: Positive = 1.0
    reference_share: Real = Field(default=1.0, gt=0, le=1)  # reference games per training game
    start_from: str | None = None  # a run, or one of its checkpoints
    frozen: bool = False


class Randomisation(Section):
    """Without a space, nothing varies."""

    space: Annotated[dict[str, Dimension], BeforeValidator(without_nulls)] = Field(
        default={}, max_length=MAX_DIMENSIONS
    )
    method: Method = "adr"
    sampler: Annotated[Literal["replay", "particles"], AnyCase] = "particles"
    frozen_agent: bool = False
    replay: ReplaySettings = ReplaySettings()
    particles: Particles = Particles()
    discriminator: DiscriminatorSettings = DiscriminatorSettings()

    later_keys = "sampler", "replay"

    @property
    def active(self) -> bool:
        return bool(self.space) and self.method == ADR

    def samples_by(self, sampler: str) -> bool:
        return self.active and self.sampler == sampler
