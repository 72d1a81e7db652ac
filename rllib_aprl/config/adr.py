"""What the config of an ADR study may say: a training config, and two sections more."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from rllib_aprl.config.randomisation import Band, Method, without_nulls
from rllib_aprl.config.schema import TrainConfig
from rllib_aprl.config.values import AnyCase, Real, Section, Whole

MAX_GRID_POINTS = 25  # along each side

Episodes = Annotated[Whole, Field(ge=1, le=10_000)]
Side = Annotated[tuple[Band, ...], Field(min_length=1, max_length=MAX_GRID_POINTS)]


class Study(Section):
    methods: tuple[Method, ...] = Field(default=("adr", "uniform", "reference"), min_length=1)
    runs: Whole = Field(default=5, ge=1, le=100)  # of each method, with seeds counting up


class EvaluationSettings(Section):
    """On `reference` physics. The agent takes its mean actions."""

    agent: Annotated[Literal["best", "final"], AnyCase] = "best"  # each run's, for tests and grid
    episodes: Episodes = 100  # of each test
    solved: Real | None = None  # what the median return must exceed, or final distance stay below
    # At each checkpoint: in the reference physics, over the whole space, and in the hard range.
    curve_episodes: tuple[Episodes, Episodes, Episodes] = (30, 30, 10)
    sweeps: Whole = Field(default=1, ge=1, le=1000)  # at so many checkpoints, up to the last
    sweep_points: Whole = Field(default=50, ge=2, le=1000)
    sweep_episodes: Episodes = 5
    videos: bool = False  # of that agent, at each point of the sweeps
    # Two dimensions, each with values or bands. By default the first two, in thirds.
    grid: Annotated[dict[str, Side], BeforeValidator(without_nulls)] = Field(default={})
    grid_episodes: Episodes = 10


class AdrConfig(TrainConfig):
    """`steps` is the length of each run."""

    # What `start_from` brings has to stay unset.
    stored_in_full: ClassVar[bool] = False

    study: Study = Study()
    evaluation: EvaluationSettings = EvaluationSettings()

    @model_validator(mode="after")
    def _check_study(self) -> Self:
        space, grid = self.randomisation.space, self.evaluation.grid
        if not space:
            raise ValueError(
                "adr needs a space, as in 'randomisation.space.mass.scale=[0.8, 1.2]'. The "
                "shipped configs adr, adr_pusher, adr_reacher and adr_victim each show one"
            )
        if "method" in self.randomisation.model_fields_set:
            raise ValueError(
                "randomisation.method is set by the study. Give 'study.methods=[adr, uniform]'"
            )
        if grid and (len(grid) != 2 or not grid.keys() <= space.keys()):
            raise ValueError(
                f"evaluation.grid names {', '.join(grid)}, but needs two dimensions of "
                f"randomisation.space, which has: {', '.join(space)}"
            )
        return self
