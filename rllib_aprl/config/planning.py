"""What the config of `plan` may say."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from rllib_aprl.config.values import AllAsNone, AnyCase, Real, Section, Share, Whole

MAX_STEPS = 100_000
MAX_SEARCH = 1_000_000  # simulated steps for one action


def _no_victim(value: Any) -> None:
    if str(value).strip().lower() != "none":
        raise ValueError("`plan` is for one player. To plan against a victim, use `score`")


class Shooting(Section):
    horizon: Whole = Field(default=10, ge=1, le=1000)
    samples: Whole = Field(default=100, ge=1, le=10_000)  # action sequences tried at each step

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.horizon * self.samples > MAX_SEARCH:
            raise ValueError(f"horizon times samples can be at most {MAX_SEARCH:,}")
        return self


class Ilqr(Section):
    # With `all`, one plan covers the episode.
    horizon: Annotated[Annotated[Whole, Field(ge=1)] | None, AllAsNone] = 50
    stride: Whole = Field(default=5, ge=1)  # steps played between two fits
    iterations: Whole = Field(default=100, ge=1, le=10_000)  # of the first fit
    refit_iterations: Whole = Field(default=1, ge=1, le=10_000)
    tolerance: Real = Field(default=1e-6, ge=0, lt=1)  # of the cost's relative improvement
    noise: Share = 0.1  # of the action box, from which a first guess and its padding are drawn
    cost: Annotated[Literal["auto", "analytic", "reward"], AnyCase] = "auto"
    derivatives: Annotated[Literal["mujoco", "step"], AnyCase] = "mujoco"

    @model_validator(mode="after")
    def _check_stride(self) -> Self:
        if self.horizon is not None and self.stride > self.horizon:
            raise ValueError(f"stride ({self.stride}) can be at most horizon ({self.horizon})")
        return self


class Cores(Section):
    cores: Annotated[Annotated[Whole, Field(ge=1, le=4096)] | None, AllAsNone] = None


class PlanConfig(Section):
    """A planner's episodes in one of Gymnasium's MuJoCo tasks."""

    game: str
    victim: Annotated[None, BeforeValidator(_no_victim)] = None
    planner: Annotated[Literal["shooting", "ilqr"], AnyCase] = "shooting"
    # The most in an episode. By default, the task's own limit.
    steps: Annotated[Annotated[Whole, Field(ge=1, le=MAX_STEPS)] | None, AllAsNone] = None
    episodes: Whole = Field(default=1, ge=1, le=10_000)
    seed: Whole = Field(default=0, ge=0, lt=1 << 31)
    physics: Annotated[Literal["fast", "reference"], AnyCase] = "reference"  # a task has only one
    frame_skip: Annotated[Whole, Field(ge=1, le=100)] | None = None  # by default, the task's own
    shooting: Shooting = Shooting()
    ilqr: Ilqr = Ilqr()
    video: bool = False
    resources: Cores = Cores()

    @property
    def games(self) -> list[str]:
        return [self.game]
