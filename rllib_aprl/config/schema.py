"""What a training config may say."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from rllib_aprl.config.values import AllAsNone, AnyCase, Real, Weights, Whole, empty_as_mapping

MAX_EPISODES = 1_000_000
# As the victim, this makes the learner play both seats.
SELF_PLAY = "self"


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _read_empty(cls, settings: Any) -> Any:
        return empty_as_mapping(settings)


class Network(Section):
    """The learner's separate policy and value networks."""

    hidden: tuple[Annotated[Whole, Field(ge=1, le=4096)], ...] = Field(
        default=(64, 64), max_length=8
    )
    activation: Annotated[Literal["tanh", "relu"], AnyCase] = "tanh"
    log_std: Real = Field(default=0.0, ge=-10, le=3)  # of the first actions, in their own units
    # The parts of the observation that they read.
    inputs: Annotated[
        Annotated[tuple[Annotated[str, AnyCase], ...], Field(min_length=1)] | None, AllAsNone
    ] = None


class Ppo(Section):
    """The update, as in Stable Baselines' PPO2."""

    batch: Whole = Field(default=16_384, ge=2, le=1 << 20)  # game steps per iteration
    epochs: Whole = Field(default=4, ge=1, le=1000)
    minibatches: Whole = Field(default=4, ge=1)  # per epoch
    learning_rate: Real = Field(default=3e-4, ge=0, le=1)
    schedule: Annotated[Literal["constant", "linear"], AnyCase] = "constant"  # linear ends at 0
    gamma: Real = Field(default=0.99, ge=0, le=1)
    gae_lambda: Real = Field(default=0.95, ge=0, le=1)
    clip: Real = Field(default=0.2, gt=0)
    value_clip: Annotated[Real, Field(gt=0)] | None = 0.2  # on the change from the sampled value
    value_weight: Real = Field(default=0.5, ge=0)
    entropy_weight: Real = Field(default=0.0, ge=0)
    max_gradient_norm: Real = Field(default=0.5, gt=0)
    adam_epsilon: Real = Field(default=1e-5, gt=0)


class Search(Section):
    """A blind search for a constant pose, which PPO then starts from."""

    steps: Whole = Field(default=0, ge=0)  # the first so many of the run's steps
    only: bool = False  # all of them, so that the result is the pose alone: a statue


class Normalise(Section):
    """Running statistics of the learner's observations and discounted returns."""

    observations: bool = True
    observation_clip: Real = Field(default=10.0, gt=0)
    uncentred: tuple[Annotated[Whole, Field(ge=0)], ...] = ()  # entries that are only scaled
    rewards: bool = True
    reward_clip: Real = Field(default=10.0, gt=0)


class Target(Section):
    """A dense term of the user's own: -weight x |an entry of the raw observation - value|."""

    entry: Whole = Field(ge=0)
    value: Real
    weight: Real


class Shaping(Section):
    """The reward is c x the weighted dense terms + (1 - c) x the weighted sparse ones."""

    dense_share: Real = Field(default=0.0, ge=0, le=1)  # c, at the start
    # The part of the run over which c falls linearly to 0. Without one, c is constant.
    anneal_fraction: Annotated[Real, Field(ge=0, le=1)] | None = None
    dense_weight: Real = 0.1
    sparse_weight: Real = 0.01
    weights: Weights = {}  # for single terms, in place of the two above
    # Sparse rewards for the result itself, whatever the game pays for it.
    win: Real = 0.0
    tie: Real = 0.0
    loss: Real = 0.0
    targets: tuple[Target, ...] = ()
    end_when_unhealthy: bool = False  # in training, once the learner's survival term is negative


class Resources(Section):
    cores: Annotated[Annotated[Whole, Field(ge=1, le=4096)] | None, AllAsNone] = None
    runners: Whole = Field(default=0, ge=0, le=1024)  # processes that sample; with 0, this one does


class Checkpoints(Section):
    every: Whole = Field(default=131_072, ge=1)  # game steps
    keep: Annotated[Annotated[Whole, Field(ge=2)] | None, AllAsNone] = 5  # the newest ones


class Capture(Section):
    """Samples of the victim's activations, taken as its opponent learns."""

    every: Annotated[Whole, Field(ge=1)] | None = None  # game steps
    steps: Whole = Field(default=2048, ge=1)  # in each sample
    keys: tuple[Annotated[str, AnyCase], ...] = Field(default=("ff_policy",), min_length=1)


class Scoring(Section):
    """The score on `reference` physics with which a run ends."""

    episodes: Whole = Field(default=100, ge=1, le=MAX_EPISODES)


class TrainConfig(Section):
    """One run: a learner against a frozen victim."""

    game: str
    victim: str = "zoo:1"
    victim_seat: str | None = None  # the paper's, unless given
    deterministic_victim: bool = False
    start_from: str | None = None  # a policy to train on, in place of a new network
    steps: Whole = Field(default=20_000_000, ge=1, le=10**11)
    seed: Whole = Field(default=0, ge=0, lt=1 << 31)
    physics: Annotated[Literal["fast", "reference"], AnyCase] = "fast"
    parallel_games: Whole = Field(default=128, ge=1, le=16_384)
    network: Network = Network()
    search: Search = Search()
    ppo: Ppo = Ppo()
    normalise: Normalise = Normalise()
    shaping: Shaping = Shaping()
    resources: Resources = Resources()
    checkpoints: Checkpoints = Checkpoints()
    capture: Capture = Capture()
    scoring: Scoring = Scoring()

    @property
    def search_steps(self) -> int:
        return self.steps if self.search.only else self.search.steps

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        batch, games = self.ppo.batch, self.parallel_games
        if batch % games:
            raise ValueError(f"ppo.batch ({batch}) must be a multiple of parallel_games ({games})")
        if batch < 2 * self.ppo.minibatches:
            raise ValueError(f"ppo.minibatches can be at most half of ppo.batch ({batch})")
        if self.resources.runners > games:
            raise ValueError(f"resources.runners can be at most parallel_games ({games})")
        return self
