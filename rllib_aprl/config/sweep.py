"""What the `sweep` section of a config may say. The keys around it are every trial's."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, model_validator

from rllib_aprl.config.schema import TrainConfig
from rllib_aprl.config.values import Count, Real, Section, Whole, empty_as_mapping
from rllib_aprl.errors import suggestion

MAX_TRIALS = 2000
DEFAULT_RETRIES = 3


class Distribution(Section):
    """Both ends are included."""

    uniform: tuple[Real, Real] | None = None
    loguniform: tuple[Real, Real] | None = None
    integer: tuple[Whole, Whole] | None = None
    choice: Annotated[tuple[Any, ...], Field(min_length=1)] | None = None

    def at(self, quantile: float) -> Any:
        """Reals have four digits, which is as many as anyone would copy."""
        if self.choice:
            return self.choice[int(quantile * len(self.choice))]
        if self.integer:
            return self.integer[0] + int(quantile * (self.integer[1] - self.integer[0] + 1))
        low, high = self.uniform or self.loguniform or (0, 0)
        drawn = low + quantile * (high - low) if self.uniform else low * (high / low) ** quantile
        return min(max(float(f"{drawn:.4g}"), low), high)

    @model_validator(mode="before")
    @classmethod
    def _check_kind(cls, settings: Any) -> Any:
        if not isinstance(settings, dict):
            raise ValueError(
                "should be a distribution, as in {uniform: [0, 1]} or {choice: [a, b]}"
            )
        for kind in settings.keys() - cls.model_fields.keys():
            raise ValueError(
                f"no distribution is called '{kind}'. {suggestion(kind, cls.model_fields)}"
            )
        return settings

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(value is not None for _, value in self) != 1:
            raise ValueError("needs one of uniform, loguniform, integer and choice")
        low, high = self.uniform or self.loguniform or self.integer or (0, 0)
        if low > high or not math.isfinite(high - low):
            raise ValueError("should give the lower end first")
        if self.loguniform and low <= 0:
            raise ValueError("loguniform needs ends above 0")
        return self


def _dotted(
    settings: Any, is_leaf: Callable[[str, dict[str, Any]], bool] = lambda *_: False
) -> Any:
    """`ppo: {batch: ...}` means `ppo.batch: ...`."""

    def leaves(section: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in section.items():
            if isinstance(value, dict) and value and not is_leaf(prefix + key, value):
                yield from leaves(value, f"{prefix}{key}.")
            else:
                yield prefix + key, value

    return dict(leaves(settings, "")) if isinstance(settings, dict) else empty_as_mapping(settings)


def _dotted_case(settings: Any) -> Any:
    return _dotted(settings, lambda key, _: key == "grid")


def _dotted_distributions(settings: Any) -> Any:
    return _dotted(settings, lambda _, value: not any(isinstance(v, dict) for v in value.values()))


Grid = Annotated[
    dict[str, Annotated[tuple[Any, ...], Field(min_length=1)]],
    BeforeValidator(lambda grid: _dotted(grid)),
]


class Case(Section, extra="allow"):
    """Keys that vary together, and a grid over others that only this case has."""

    grid: Grid = Field(default={})

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class EarlyStopping(Section):
    """ASHA: at `after` steps, and at `factor` times as many again, 1 in `factor` trials go on."""

    after: Count | None = None  # by default, a ninth of the steps if `factor` is 3
    factor: Whole = Field(default=3, ge=2, le=100)


class Defend(Section, extra="allow"):
    """Any other key is `defend`'s."""

    games: tuple[str, ...] | None = None  # by default, all of the sweep's

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class Then(Section):
    """What follows the trials."""

    matrix: bool = False
    defend: Defend | None = None  # each victim, against its best adversary
    report: bool = False


class SweepSection(Section):
    cases: tuple[Annotated[Case, BeforeValidator(_dotted_case)], ...] = ()
    grid: Grid = Field(default={})
    random: Annotated[dict[str, Distribution], BeforeValidator(_dotted_distributions)] = Field(
        default={}
    )
    samples: Count = 1  # of `random`, at each point of the cases and grids
    seeds: Count = 1  # counting up from `seed`
    early_stopping: EarlyStopping | None = None
    retries: Whole = Field(default=DEFAULT_RETRIES, ge=0, le=1000)  # of each trial
    then: Then = Then()


class SweepConfig(TrainConfig):
    # Some defaults depend on the trial, so what was left unset has to stay so.
    stored_in_full: ClassVar[bool] = False

    game: str = ""  # the cases may give it
    sweep: SweepSection = SweepSection()

    @property
    def games(self) -> list[str]:
        sweep, defend = self.sweep, self.sweep.then.defend
        grids = [sweep.grid, *(case.grid for case in sweep.cases)]
        named: list[Any] = [self.game, *((defend and defend.games) or ())]
        named += [case.settings.get("game") for case in sweep.cases]
        named += [game for grid in grids for game in grid.get("game", ())]
        named += sweep.random["game"].choice or () if "game" in sweep.random else ()
        return [game for game in named if isinstance(game, str)]

    @property
    def shared(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"sweep"}, exclude_unset=True)

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        """They need fit only in each trial."""
        return self
