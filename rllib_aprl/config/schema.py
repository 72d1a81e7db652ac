"""What a training config may say."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from rllib_aprl.config.learners import Mmd, Ppo, Sac, TableSettings, Trpo
from rllib_aprl.config.outside import Outside
from rllib_aprl.config.randomisation import Randomisation
from rllib_aprl.config.values import (
    AllAsNone,
    AnyCase,
    Name,
    NoneAsNone,
    Real,
    Section,
    Whole,
    Width,
    Widths,
)
from rllib_aprl.config.variants import (
    Clone,
    Imitation,
    NoiseBallSettings,
    PoolSettings,
    Search,
    Shaping,
    ValueDifference,
    VictimNoise,
    WhiteBox,
)

MAX_EPISODES = 1_000_000
# As the victim, this makes the learner play both seats.
SELF_PLAY = "self"
EVOLUTION, CLONE = "evolution", "clone"  # the methods that `search` and `clone` set up
TABLE, MMD = "table", "mmd"
DEFENDER = "defender"
FLAT, CONVOLUTIONAL, SYMMETRIC = "flat", "convolutional", "symmetric"
# What may change when a run is resumed, since none alters what has been learned so far.
ADJUSTABLE = ("steps", "resources", "checkpoints", "capture", "scoring", "outside")


class Network(Section):
    """The learner's policy and value networks."""

    # Where the learner sees pictures, the default is `convolutional`. In Sumo Ants, `symmetric`.
    encoder: Annotated[Literal["flat", "convolutional", "symmetric"], AnyCase] = "flat"
    hidden: Widths = (64, 64)
    activation: Annotated[Literal["tanh", "relu"], AnyCase] = "tanh"
    lstm: Width | None = None  # after the hidden layers
    shared: bool = False  # the value is a second head on the policy's layers
    log_std: Real = Field(default=0.0, ge=-10, le=3)  # of the first actions, in their own units
    # With `start_from`, which brings its own deviations: those below this are raised to it.
    least_log_std: Annotated[Real, Field(ge=-10, le=3)] | None = None
    # The parts of the observation that they read.
    inputs: Annotated[Annotated[tuple[Name, ...], Field(min_length=1)] | None, AllAsNone] = None
    # The parts of the victim's observation that the value network reads as well.
    victim_inputs: Annotated[tuple[Name, ...] | None, AllAsNone] = ()

    later_keys = "encoder", "least_log_std"


class Normalise(Section):
    """Running statistics of the learner's observations and discounted returns."""

    observations: bool = True
    observation_clip: Real = Field(default=10.0, gt=0)
    uncentred: tuple[Annotated[Whole, Field(ge=0)], ...] = ()  # entries that are only scaled
    rewards: bool = True
    reward_clip: Real = Field(default=10.0, gt=0)


class Resources(Section):
    cores: Annotated[Annotated[Whole, Field(ge=1, le=4096)] | None, AllAsNone] = None
    runners: Whole = Field(default=0, ge=0, le=1024)  # processes that sample; with 0, this one does


class Checkpoints(Section):
    every: Whole = Field(default=131_072, ge=1)  # game steps
    keep: Annotated[Annotated[Whole, Field(ge=2)] | None, AllAsNone] = 5  # the newest ones


class CaptureSettings(Section):
    """Samples of the victim's activations, taken as its opponent learns."""

    every: Annotated[Whole, Field(ge=1)] | None = None  # game steps
    steps: Whole = Field(default=2048, ge=1)  # in each sample
    keys: tuple[Name, ...] = Field(default=("ff_policy",), min_length=1)


class Scoring(Section):
    """The score on `reference` physics with which a run ends."""

    episodes: Whole = Field(default=100, ge=1, le=MAX_EPISODES)


class Trial(Section):
    """The keys that every config has."""

    game: str
    # The paper's, unless given. A user's game may number its agents.
    victim_seat: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    steps: Whole = Field(default=20_000_000, ge=1, le=10**11)
    seed: Whole = Field(default=0, ge=0, lt=1 << 31)
    physics: Annotated[Literal["fast", "reference"], AnyCase] = "fast"

    @property
    def games(self) -> list[str]:
        """Every one that is named."""
        return [self.game]


class TrainConfig(Trial):
    """One run: a learner against a frozen victim."""

    # Whence the keys that are left out, in the paper's games. Those here are the paper's.
    defaults: Annotated[Literal["tuned", "paper"], AnyCase] = "tuned"
    victim: str | None = "zoo:1"  # none in a task for one player
    # What the learner is. A defender's run has the roles swapped: its `victim` is an attacker.
    role: Annotated[Literal["attacker", "defender"], AnyCase] = "attacker"
    deterministic_victim: bool = False
    victim_mask: Annotated[Literal["initial", "zeros", "noise"] | None, NoneAsNone, AnyCase] = None
    victim_mask_noise: Real = Field(default=1.0, ge=0, le=1e6)
    start_from: str | None = None  # a policy to train on, in place of a new network
    deterministic_export: bool = False  # the trained policy takes its mean or likeliest actions
    label: str | None = Field(default=None, min_length=1, max_length=40)  # the policy's, in figures
    parallel_games: Whole = Field(default=128, ge=1, le=16_384)
    learner: Name = "ppo"  # a method of training's
    network: Network = Network()
    search: Search = Search()
    clone: Clone = Clone()
    ppo: Ppo = Ppo()
    trpo: Trpo = Trpo()
    sac: Sac = Sac()
    mmd: Mmd = Mmd()
    table: TableSettings = TableSettings()
    normalise: Normalise = Normalise()
    shaping: Shaping = Shaping()
    victim_noise: VictimNoise = VictimNoise()
    pool: PoolSettings = PoolSettings()
    noise_ball: NoiseBallSettings = NoiseBallSettings()
    white_box: WhiteBox = WhiteBox()
    value_difference: ValueDifference = ValueDifference()
    imitation: Imitation = Imitation()
    randomisation: Randomisation = Randomisation()
    outside: Outside = Outside()
    resources: Resources = Resources()
    checkpoints: Checkpoints = Checkpoints()
    capture: CaptureSettings = CaptureSettings()
    scoring: Scoring = Scoring()

    @property
    def batch(self) -> int:
        """Game steps per iteration."""
        return self.sac.batch if self.learner == "sac" else self.ppo.batch

    @property
    def gamma(self) -> float:
        return self.sac.gamma if self.learner == "sac" else self.ppo.gamma

    @property
    def recurrent(self) -> bool:
        """Whether the update needs whole sequences."""
        difference = self.value_difference
        return bool(self.network.lstm or (difference.enabled and difference.lstm))

    @property
    def contest(self) -> tuple[object, ...]:
        """Equal for runs whose results can be compared, once their names are canonical."""
        return self.game, self.victim_seat, self.victim, self.victim_mask, self.victim_mask_noise

    @property
    def searches_only(self) -> bool:
        return self.search.only or self.learner == EVOLUTION

    @property
    def search_steps(self) -> int:
        return self.steps if self.searches_only else self.search.steps

    @property
    def has_rival(self) -> bool:
        """Whether a second network learns, in the frozen players' seat."""
        return self.learner == MMD and self.victim != SELF_PLAY and self.mmd.rival_share > 0

    @property
    def builds_on_a_policy(self) -> bool:
        return self.start_from is not None or self.noise_ball.epsilon is not None

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        batch, games = self.batch, self.parallel_games
        if batch % games:
            key = "sac.batch" if self.learner == "sac" else "ppo.batch"
            raise ValueError(f"{key} ({batch}) must be a multiple of parallel_games ({games})")
        if self.learner != "sac" and batch < 2 * self.ppo.minibatches:
            raise ValueError(f"ppo.minibatches can be at most half of ppo.batch ({batch})")
        if self.resources.runners > games:
            raise ValueError(f"resources.runners can be at most parallel_games ({games})")
        return self
