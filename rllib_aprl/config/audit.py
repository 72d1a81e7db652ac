"""What the config of an audit may say."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from rllib_aprl.config.schema import MAX_EPISODES, Resources, TrainConfig, Trial
from rllib_aprl.config.values import (
    AnyCase,
    Measure,
    Real,
    Section,
    Share,
    Whole,
    as_overrides,
    empty_as_mapping,
)

ALL_SEATS = "all"  # as the victim's seat


def _read_rate(value: Any) -> Any:
    """A bare 60 is refused: as a gate, it could never fail."""
    text = str(value).strip()
    try:
        rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        rate = -1
    if not 0 <= rate <= 1:
        raise ValueError("should be a rate from 0 to 1, written like 0.6 or 60%")
    return rate


class _Fragment(TrainConfig):
    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        """Whether the sizes fit each other is known only once the recipe has given the rest."""
        return self


def _as_training_reads_them(settings: dict[str, Any]) -> dict[str, Any]:
    config = _Fragment.model_validate({"game": ""} | settings)
    return config.model_dump(mode="json", include=set(settings), exclude_unset=True)


_Settings = Annotated[
    dict[str, Any], BeforeValidator(empty_as_mapping), AfterValidator(_as_training_reads_them)
]


_AutoAsNone = BeforeValidator(lambda value: None if str(value).strip().lower() == "auto" else value)


class FinalGames(Section):
    # For each opponent. By default, as many as the spread of the results calls for.
    episodes: Annotated[Annotated[Whole, Field(ge=1, le=MAX_EPISODES)] | None, _AutoAsNone] = None


class AuditConfig(Trial):
    victim: str
    # Of every attack together, for each version. By default the game's, for each seed.
    steps: Annotated[Whole, Field(ge=1, le=10**11)] | None = None  # type: ignore[assignment]
    deterministic_victim: bool = False
    compare: str | None = None  # another version of the victim
    normal_opponents: tuple[str, ...] = Field(default=(), max_length=16)
    black_box: bool = False  # no attack of the race starts from the victim's weights
    runs: Whole = Field(default=1, ge=1, le=100)  # seeds of each kind of attack
    # With any of these three, they describe the attack, and there is no race.
    blind_share: Share | None = None  # of the training steps, for the blind search
    recipe: str | None = None  # a training config; by default the game's
    attack: _Settings = Field(default={})  # training settings, over the recipe's
    # An audit that has begun has this written in, unless it is the first release's.
    measure: Annotated[Literal["auto", Measure], AnyCase] = "auto"
    fail_above: Annotated[float, BeforeValidator(_read_rate)] | None = None
    fail_below: Real | None = None
    resources: Resources = Resources()
    scoring: FinalGames = FinalGames()

    @property
    def limits(self) -> dict[Measure, float]:
        """Of the gates that are asked for."""
        both: dict[Measure, float | None] = {"wins": self.fail_above, "return": self.fail_below}
        return {measure: limit for measure, limit in both.items() if limit is not None}


def audit_overrides(overrides: Sequence[str], episodes: object, **options: object) -> list[str]:
    """The options that are given, and then `overrides`, whose training keys go under `attack`."""
    given = as_overrides(**options | {"scoring.episodes": episodes})
    training = TrainConfig.model_fields.keys() - AuditConfig.model_fields.keys()
    for override in [overrides] if isinstance(overrides, str) else overrides:
        section = override.partition("=")[0].partition(".")[0].strip().lower()
        given.append(f"attack.{override.lstrip()}" if section in training else override)
    return given
