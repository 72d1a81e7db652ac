"""The Gaussian actor-critic behind zoo policies and trained ones alike."""

import itertools
import math
from typing import Annotated, Literal, Self

import torch
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, model_validator
from torch import Tensor, nn

Width = Annotated[int, Field(ge=1, le=100_000)]

# A log deviation so low that the sampled actions are the means.
NOISELESS = -100.0


class Architecture(BaseModel):
    """Everything but the weights that it takes to rebuild a network."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    observation_size: Width
    action_size: Width
    hidden: tuple[Width, ...] = Field(max_length=16)
    activation: Literal["tanh", "relu"] = "tanh"
    lstm: Width | None = None  # the size of an LSTM after the hidden layers
    observation_clip: float | None = Field(gt=0)
    # The observation's entries that the network reads, if not all.
    inputs: tuple[NonNegativeInt, ...] | None = Field(default=None, min_length=1)

    @model_validator(mode="after")
    def _check_inputs(self) -> Self:
        if self.inputs and max(self.inputs) >= self.observation_size:
            raise ValueError("an input lies beyond the observation")
        return self


class Standardiser(nn.Module):
    """Holds statistics as buffers, so that they travel wherever the weights do."""

    mean: Tensor
    std: Tensor

    def __init__(self, size: int, clip: float | None = None) -> None:
        super().__init__()
        self.clip = clip
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("std", torch.ones(size))

    def forward(self, values: Tensor) -> Tensor:
        scaled = (values - self.mean).div_(self.std)
        return scaled if self.clip is None else scaled.clamp_(-self.clip, self.clip)


class Branch(nn.Module):
    """Hidden layers, perhaps an LSTM, then a linear head."""

    def __init__(self, architecture: Architecture, outputs: int) -> None:
        super().__init__()
        inputs = architecture.inputs
        # The device is named so that this is real even in a network that awaits its weights.
        self.inputs = None if inputs is None else torch.tensor(inputs, device="cpu")
        sizes = (len(inputs) if inputs else architecture.observation_size, *architecture.hidden)
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in itertools.pairwise(sizes))
        self.activation = {"tanh": torch.tanh, "relu": torch.relu}[architecture.activation]
        self.lstm = nn.LSTMCell(sizes[-1], architecture.lstm) if architecture.lstm else None
        self.head = nn.Linear(architecture.lstm or sizes[-1], outputs)

    def forward(self, features: Tensor, memory: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """`memory` is the LSTM's h and c side by side; without an LSTM it passes through."""
        features = self.feed_forward(features)[-1]
        if self.lstm is not None:
            state = None if memory is None else memory.chunk(2, dim=-1)
            features, cell = self.lstm(features, state)
            memory = torch.cat([features, cell], dim=-1)
        return self.head(features), memory

    def feed_forward(self, features: Tensor) -> list[Tensor]:
        """The entries that are read, then each hidden layer's output."""
        outputs = [features if self.inputs is None else features.index_select(-1, self.inputs)]
        for layer in self.layers:
            outputs.append(self.activation(layer(outputs[-1])))
        return outputs

    def initialise(self, head_gain: float) -> None:
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.orthogonal_(layer.weight, head_gain if layer is self.head else math.sqrt(2))
                nn.init.zeros_(layer.bias)


class ActorCritic(nn.Module):
    """Separate policy and value branches, and a log deviation that does not depend on the state.

    Both branches read observations that have been through `observation_filter`.
    """

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.observation_filter = Standardiser(
            architecture.observation_size, architecture.observation_clip
        )
        # The value branch's output times this deviation, plus this mean, is in reward units.
        self.return_filter = Standardiser(1)
        self.policy = Branch(architecture, architecture.action_size)
        self.value = Branch(architecture, 1)
        self.log_std = nn.Parameter(torch.zeros(architecture.action_size))

    def initialise(self, log_std: float) -> None:
        """As PPO2 does: orthogonal weights, and action means that start near zero."""
        self.policy.initialise(head_gain=0.01)
        self.value.initialise(head_gain=1.0)
        nn.init.constant_(self.log_std, log_std)

    def distribution(
        self, scaled: Tensor, memory: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """Action means and log deviations side by side, and the next memory."""
        mean, memory = self.policy(scaled, memory)
        return torch.cat([mean, self.log_std.expand_as(mean)], dim=-1), memory
