"""The sections that say how the learner is updated."""

from typing import Annotated, Literal

from pydantic import Field

from rllib_aprl.config.values import AnyCase, Count, Positive, Real, Schedule, Section, Share, Whole


class Ppo(Section):
    """The update, as in Stable Baselines' PPO2."""

    batch: Whole = Field(default=16_384, ge=2, le=1 << 20)  # game steps per iteration
    epochs: Whole = Field(default=4, ge=1, le=1000)
    minibatches: Count = 4  # per epoch
    learning_rate: Share = 3e-4
    schedule: Schedule = "constant"
    gamma: Share = 0.99
    gae_lambda: Share = 0.95
    standardise: Annotated[Literal["minibatch", "batch"], AnyCase] = "minibatch"  # the advantages
    clip: Positive = 0.2
    value_clip: Positive | None = 0.2  # on the change from the sampled value
    value_weight: Real = Field(default=0.5, ge=0)
    entropy_weight: Real = Field(default=0.0, ge=0)
    entropy_schedule: Schedule = "constant"
    max_gradient_norm: Positive | None = 0.5
    adam_epsilon: Positive = 1e-5
    overlap: bool = False  # each batch is played while the one before it is learned

    later_keys = ("entropy_schedule", "overlap")


class Trpo(Section):
    """The policy's step. The batch, the advantages and the value's fit follow `ppo`."""

    max_kl: Positive = 0.01
    damping: Positive = 0.1
    solver_steps: Whole = Field(default=10, ge=1, le=1000)


class Mmd(Section):
    """Magnetic mirror descent. The update follows `ppo`."""

    magnet_weight: Real = Field(default=0.3, ge=0)  # of the divergence from the magnet
    magnet_lag: Real = Field(default=0.1, gt=0, le=1)  # a share of the run's steps
    rival_share: Share = 0.7  # of the episodes; the frozen players have the rest
    rival_from: str | None = None  # a policy for it to train on, in place of a new network
    rival_entropy_weight: Real = Field(default=0.1, ge=0)


class TableSettings(Section):
    """In standard errors of a move's value. The batch and the discount follow `ppo`."""

    noise: Real = Field(default=1.3, ge=0, le=100)  # with which it explores
    pessimism: Real = Field(default=0.8, ge=0, le=100)  # with which it ends


class Sac(Section):
    batch: Whole = Field(default=256, ge=2, le=1 << 20)  # game steps per iteration
    minibatch: Whole = Field(default=64, ge=1, le=1 << 16)
    updates_per_step: Real = Field(default=1.0, gt=0, le=100)
    buffer: Whole = Field(default=50_000, ge=1, le=10_000_000)
    starts_after: Whole = Field(default=100, ge=0)
    learning_rate: Share = 3e-4
    gamma: Share = 0.99
    tau: Share = 0.005
    first_temperature: Positive = 1.0
