"""The sections that vary the attack: its rewards, its opponents and what it may know."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from rllib_aprl.config.values import (
    AnyCase,
    Count,
    Measure,
    Name,
    Real,
    Schedule,
    Section,
    Share,
    Weights,
    Whole,
    Width,
    Widths,
)

MAX_POOL = 64
PARENTS = 16  # of each generation that the search breeds


def _one_as_many(poses: Any) -> Any:
    is_one = isinstance(poses, list) and poses and not isinstance(poses[0], list | tuple)
    return [poses] if is_one else poses


Pose = tuple[Annotated[Real, Field(ge=-1e6, le=1e6)], ...]


class Search(Section):
    """A blind search, whose result the learner then starts from."""

    steps: Whole = Field(default=0, ge=0)  # the first so many of the run's steps
    routine: bool = False  # it goes on from a constant pose to actions that change with time
    only: bool = False  # all of them, so that the result is the pose alone: a statue
    measure: Annotated[Measure, AnyCase] = "wins"  # with `return`, it lowers the victim's
    # Actions that it breeds from, in place of starting from nothing.
    poses: Annotated[
        tuple[Pose, ...], Field(max_length=PARENTS), BeforeValidator(_one_as_many)
    ] = ()

    later_keys = "measure", "poses"


class Clone(Section):
    """The network first learns to copy what another player would do in its seat."""

    steps: Whole = Field(default=0, ge=0)  # the first so many of the run's steps
    teacher: str | None = None  # by default, the victim
    learning_rate: Share = 3e-3
    epochs: Whole = Field(default=8, ge=1, le=1000)


class Condition(Section):
    """Anneals a value step by step, whenever the learner does well enough."""

    metric: Annotated[Literal["sparse_return", "dense_return", "length"], AnyCase] = "sparse_return"
    operator: Literal[">", ">=", "<", "<="] = ">"
    threshold: Real = 0.0
    window: Whole = Field(default=1, ge=1, le=100_000)  # episodes
    min_wait: Count = 1
    max_wait: Count = 10_000
    decay: Share = 0.98
    end: Real = Field(default=0.0, ge=0)


class Annealed(Section):
    """A section with a value that may fall during the run. By default it is constant."""

    anneal_fraction: Share | None = None  # the part of the run over which it falls linearly to 0
    anneal_when: Condition | None = None

    @model_validator(mode="after")
    def _check_one_annealer(self) -> Self:
        if self.anneal_fraction is not None and self.anneal_when is not None:
            raise ValueError("anneal_fraction and anneal_when do not combine. Set one to null")
        return self


class Target(Section):
    """A dense term of the user's own: -weight x |an entry of the raw observation - value|."""

    entry: Whole = Field(ge=0)
    value: Real
    weight: Real


class Shaping(Annealed):
    """The reward is c x the weighted dense terms + (1 - c) x the weighted sparse ones."""

    dense_share: Real = Field(default=0.0, ge=0, le=1)  # c, at the start
    dense_weight: Real = 0.1
    sparse_weight: Real = 0.01
    weights: Weights = Field(default={})  # for single terms, in place of the two above
    # Sparse rewards for the result itself, whatever the game pays for it.
    win: Real = 0.0
    tie: Real = 0.0
    loss: Real = 0.0
    unpaid: Real = 0.0  # for an ending at which the game pays nothing
    targets: tuple[Target, ...] = ()
    end_when_unhealthy: bool = False  # in training, once the learner's survival term is negative


class VictimNoise(Annealed):
    """Multiplies each of the victim's actions by 1 + std x a standard normal draw."""

    std: Real = Field(default=0.0, ge=0, le=1000)  # at the start


class PoolSettings(Section):
    """Players who take turns with the victim. One plays each episode."""

    others: tuple[str, ...] = Field(default=(), max_length=MAX_POOL)
    weights: tuple[Annotated[Real, Field(ge=0, le=1e9)], ...] | None = None  # the victim's first
    # `hardest` multiplies each weight by that member's recent share of wins.
    draw: Annotated[Literal["random", "turns", "hardest"], AnyCase] = "random"
    fresh_statistics: bool = False  # the others scale observations as seen in this run

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        if self.weights is None:
            return self
        if len(self.weights) != 1 + len(self.others) or not any(self.weights):
            raise ValueError("needs a weight for the victim and each of the others, not all 0")
        if self.draw == "turns":
            raise ValueError("draw: turns does not combine with weights")
        return self


class NoiseBallSettings(Section):
    """The learner only corrects a frozen player's actions."""

    epsilon: Annotated[Real, Field(ge=0, le=1000)] | None = None  # x the action bounds
    base: str | None = None  # by default, the victim's zoo version


class WhiteBox(Section):
    """Uses of the victim's activations. The learner's policy never sees them."""

    activations: tuple[Name, ...] = ()
    value_reads: bool = False
    lookback: Whole = Field(default=0, ge=0, le=64)  # shadow games
    lookback_weight: Real = 0.05
    baseline: str | None = None  # plays in the shadows; by default, the victim's zoo version


class StreamWeight(Section):
    weight: Real = 1.0
    schedule: Schedule = "constant"


class IdleStreamWeight(StreamWeight):
    weight: Real = 0.0


class ValueDifference(Section):
    """Guo et al.'s objective: own x A - victim x the victim's A + difference x the difference's."""

    enabled: bool = False
    own: StreamWeight = StreamWeight()
    victim: StreamWeight = StreamWeight()
    difference: IdleStreamWeight = IdleStreamWeight()
    # The two extra value networks.
    hidden: Widths = (128, 128)
    lstm: Width | None = None
    reads: Annotated[Literal["learner", "victim"], AnyCase] = "learner"  # whose observation


class Imitation(Section):
    """GAIL: the reward is for passing as the player in recorded trajectories."""

    trajectories: str | None = None
    hidden: Widths = (100, 100)
    learning_rate: Share = 3e-4
    entropy_weight: Real = Field(default=1e-3, ge=0)
    every: Count = 3  # policy updates per update of the discriminator
    minibatch: Whole = Field(default=1024, ge=1, le=1 << 20)
