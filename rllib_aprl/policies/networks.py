"""The one network of zoo, trained and imported policies, and the spec that describes it."""

import copy
import itertools
import math
from collections.abc import Callable
from typing import Literal, Self

import torch
from pydantic import Field, FiniteFloat, NonNegativeInt, model_validator
from torch import Tensor, nn
from torch.nn import functional

from rllib_aprl.policies import symmetry
from rllib_aprl.policies.encoders import Encoder, EncoderSpec, Span, Spec, Width

# A log deviation so low that the sampled actions are the means.
NOISELESS = -100.0
# The limits that RLlib's SAC puts on a log deviation while it learns.
SQUASHED_LOG_STD = (-5, 2)
# The `observation_clip` of a network that has statistics, but no limit.
UNLIMITED = torch.finfo(torch.float32).max
_WORTH_FUSING = 3  # steps of an LSTM

Activation = Literal[
    "tanh", "relu", "elu", "selu", "leaky_relu", "gelu", "silu", "mish", "sigmoid", "linear"
]
Limit = float | tuple[float, ...]  # one for all of an action's entries, or one for each


class Layers(Spec):
    """An encoder, `hidden` layers, LSTMs, `head_hidden` layers. Any of them may be absent."""

    hidden: tuple[Width, ...] = Field(max_length=16)
    activation: Activation = "tanh"
    lstm: Width | None = None  # its size
    encoder: EncoderSpec | None = None
    symmetric: bool = False  # in place of an encoder, it takes a Sumo ant's view
    lstm_layers: int = Field(default=1, ge=1, le=16)
    head_hidden: tuple[Width, ...] = Field(default=(), max_length=16)
    head_activation: Activation = "tanh"


class Head(Spec):
    """How a policy reads its last layer, where that differs from how it is read in training."""

    greedy: bool = False  # it always takes the mean, or the best option
    gives_log_std: bool = False  # after the means, as a squashed one does unless it is greedy
    log_std_range: tuple[Limit, Limit] | None = None
    mean_clip: float | None = None


class NetworkSpec(Layers):
    """Everything but the weights that it takes to rebuild a network."""

    observation_size: int = Field(ge=1, le=10_000_000)
    action_size: Width
    observation_clip: float | None = Field(gt=0)
    # The observation's entries that the network reads, if not all.
    inputs: tuple[NonNegativeInt, ...] | None = Field(default=None, min_length=1)
    shared: bool = False  # whether the value is a second head on the policy's layers
    context_size: int = Field(default=0, ge=0, le=100_000)  # what only the value branch reads
    # Actions are Gaussian, unless one of these two says otherwise.
    choices: tuple[Width, ...] | None = None  # the number of options for each entry
    squashed_into: tuple[tuple[FiniteFloat, FiniteFloat], ...] | None = None  # each entry's bounds
    head: Head = Head()
    unclipped: tuple[Span, ...] = ()  # entries that `observation_clip` does not limit
    # How many observations it reads: oldest first, and zeros before the first.
    frames: int = Field(default=1, ge=1, le=1000)

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.inputs and max(self.inputs) >= self.observation_size:
            raise ValueError("an input lies beyond the observation")
        if self.encodes and (self.inputs or self.frames > 1):
            raise ValueError("an encoder chooses its own inputs, from one observation")
        ant = symmetry.OBSERVATION_SIZE, symmetry.ACTION_SIZE, None, True
        own = self.observation_size, self.action_size, self.encoder, self.gaussian
        if self.symmetric and (own != ant or self.gives_log_std):
            raise ValueError("only a Sumo ant's network can be symmetric")
        if self.encoder:
            self.encoder.others(self.observation_size)
        if any(len(s) != self.action_size for s in (self.choices, self.squashed_into) if s):
            raise ValueError("the action has another size than its description")
        return self

    @property
    def encodes(self) -> bool:
        return self.symmetric or self.encoder is not None

    @property
    def input_size(self) -> int:
        return self.frames * (len(self.inputs) if self.inputs else self.observation_size)

    @property
    def trainable(self) -> bool:
        """Whether it has only what training here can give a network."""
        usual = (1, (), Head(), (), 1)
        own = (self.lstm_layers, self.head_hidden, self.head, self.unclipped, self.frames)
        return own == usual and self.activation in ("tanh", "relu")

    @property
    def clips(self) -> Tensor:
        """The limit of each of the observation's entries, which is infinite if it has none."""
        clip = self.observation_clip
        limit = math.inf if clip is None or clip == UNLIMITED else clip
        clips = torch.full((self.observation_size,), limit, device="cpu")
        for start, stop in self.unclipped:
            clips[start:stop] = math.inf
        return clips

    @property
    def measured(self) -> slice | list[int]:
        """The observation's entries that have statistics. Pixels and an ant's view need none."""
        if self.encoder is None:
            return [] if self.symmetric else slice(None)
        return [i for span in self.encoder.others(self.observation_size) for i in range(*span)]

    @property
    def gaussian(self) -> bool:
        return not self.choices and not self.squashed_into

    @property
    def gives_log_std(self) -> bool:
        return self.head.gives_log_std or (bool(self.squashed_into) and not self.head.greedy)

    @property
    def log_std_range(self) -> tuple[Limit, Limit] | None:
        return self.head.log_std_range or (SQUASHED_LOG_STD if self.squashed_into else None)

    @property
    def output_size(self) -> int:
        """A logit per option, or a mean and perhaps a log deviation per entry."""
        return sum(self.choices) if self.choices else self.action_size * (1 + self.gives_log_std)


class Standardiser(nn.Module):
    """Holds statistics as buffers, so that they travel wherever the weights do."""

    mean: Tensor
    std: Tensor

    def __init__(self, size: int, clip: float | Tensor | None = None) -> None:
        super().__init__()
        self.clip = clip
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("std", torch.ones(size))

    def forward(self, values: Tensor, entries: Tensor | None = None) -> Tensor:
        mean, std, clip = self.mean, self.std, self.clip
        if entries is not None:
            values, mean, std = (part.index_select(-1, entries) for part in (values, mean, std))
            clip = clip[entries] if isinstance(clip, Tensor) else clip
        scaled = (values - mean).div_(std)
        return scaled if clip is None else scaled.clamp_(-clip, clip)  # type: ignore[arg-type]


def _function(activation: Activation) -> Callable[[Tensor], Tensor]:
    if activation == "linear":
        return torch.clone
    found: Callable[[Tensor], Tensor] = getattr(torch, activation, None) or getattr(
        functional, activation
    )
    return found


def _linear_layers(*sizes: int) -> nn.ModuleList:
    return nn.ModuleList(nn.Linear(*pair) for pair in itertools.pairwise(sizes))


def _recur(
    lstm: nn.Module, features: Tensor, memory: Tensor, starts: Tensor | None, acted: Tensor | None
) -> tuple[Tensor, Tensor]:
    state = tuple(memory.chunk(2, dim=-1))
    if starts is None:
        state = lstm(features, state)
        return state[0], torch.cat(state, dim=-1)
    # Between the steps at which some row starts anew or waits, torch's fused LSTM can take over.
    waits = torch.zeros(starts.shape[1], dtype=torch.bool) if acted is None else ~acted.all(dim=0)
    cuts = ((starts.any(dim=0) | waits)[1:] | waits[:-1]).nonzero()[:, 0] + 1
    outputs, first = [], 0
    for stretch in features.tensor_split(cuts, dim=1):
        kept = 1 - starts[:, first, None]
        before = state[0] * kept, state[1] * kept
        if stretch.shape[1] >= _WORTH_FUSING:
            weights: list[Tensor] = list(lstm.parameters())
            layer = [part[None] for part in before], weights, True, 1, 0.0
            output, *last = torch.lstm(stretch, *layer, torch.is_grad_enabled(), False, True)
            outputs.append(output)
            state = last[0][0], last[1][0]
        else:
            state = before
            for step in stretch.unbind(1):
                state = lstm(step, state)
                outputs.append(state[0][:, None])
        if acted is not None:
            moved = acted[:, first, None]
            state = state[0].where(moved, before[0]), state[1].where(moved, before[1])
        first += stretch.shape[1]
    return torch.cat(outputs, dim=1), torch.cat(state, dim=-1)


class Branch(nn.Module):
    """`Layers`, then a linear head."""

    def __init__(self, layers: Layers, inputs: int, outputs: int) -> None:
        super().__init__()
        self.encoder = Encoder(layers.encoder, inputs) if layers.encoder else None
        self.symmetric = layers.symmetric
        inputs += (symmetry.FEATURES - symmetry.OBSERVATION_SIZE) * layers.symmetric
        sizes = (layers.encoder.output_size(inputs) if layers.encoder else inputs, *layers.hidden)
        self.layers = _linear_layers(*sizes)
        self.activation = _function(layers.activation)
        self.lstm = nn.LSTMCell(sizes[-1], layers.lstm) if layers.lstm else None
        size = layers.lstm or sizes[-1]
        self.upper_lstms = nn.ModuleList(
            nn.LSTMCell(size, size) for _ in range(layers.lstm_layers - 1)
        )
        self.head_layers = _linear_layers(size, *layers.head_hidden)
        self.head_activation = _function(layers.head_activation)
        self.head = nn.Linear((size, *layers.head_hidden)[-1], outputs)
        self.memory_size = 2 * (layers.lstm or 0) * layers.lstm_layers

    @property
    def lstms(self) -> list[nn.Module]:
        return [] if self.lstm is None else [self.lstm, *self.upper_lstms]

    def forward(
        self,
        features: Tensor,
        memory: Tensor | None = None,
        starts: Tensor | None = None,
        acted: Tensor | None = None,
    ) -> tuple[Tensor, Tensor | None]:
        features, memory = self.trunk(features, memory, starts, acted)
        return self.head(features), memory

    def trunk(
        self,
        features: Tensor,
        memory: Tensor | None,
        starts: Tensor | None = None,
        acted: Tensor | None = None,
    ) -> tuple[Tensor, Tensor | None]:
        """`memory` is each LSTM's h and c side by side; without an LSTM it passes through.

        With `starts`, each row is a sequence: (games, steps, size). Memory is cleared before every
        step that starts an episode, and a step that is not among the `acted` leaves it as it was.
        """
        features = self.feed_forward(features)[-1]
        if lstms := self.lstms:
            assert memory is not None
            states = []
            for lstm, state in zip(lstms, memory.chunk(len(lstms), dim=-1), strict=True):
                features, state = _recur(lstm, features, state, starts, acted)
                states.append(state)
            memory = torch.cat(states, dim=-1)
        for layer in self.head_layers:
            features = self.head_activation(layer(features))
        return features, memory

    def feed_forward(self, features: Tensor) -> list[Tensor]:
        """The input, encoded, then each hidden layer's output."""
        features = symmetry.view(features) if self.symmetric else features
        outputs = [features if self.encoder is None else self.encoder(features)]
        for layer in self.layers:
            outputs.append(self.activation(layer(outputs[-1])))
        return outputs

    def initialise(self, head_gain: float) -> None:
        for layer in self.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):
                nn.init.orthogonal_(layer.weight, head_gain if layer is self.head else math.sqrt(2))
                nn.init.zeros_(layer.get_parameter("bias"))


class ActorCritic(nn.Module):
    """Policy and value branches. Both take observations that have been through `read`."""

    def __init__(self, architecture: NetworkSpec) -> None:
        super().__init__()
        self.architecture = architecture
        inputs, size = architecture.inputs, architecture.input_size
        # The device is named so that this is real even in a network that awaits its weights.
        self._inputs = None if inputs is None else torch.tensor(inputs, device="cpu")
        self._measured = measured = architecture.measured
        self.observation_filter = Standardiser(
            len(measured) if isinstance(measured, list) else architecture.observation_size,
            architecture.clips[measured]
            if architecture.unclipped
            else architecture.observation_clip,
        )
        # The value branch's output times this deviation, plus this mean, is in reward units.
        self.return_filter = Standardiser(1)
        self.policy = Branch(architecture, size, architecture.output_size)
        if architecture.shared:
            self.value = Branch(Layers(hidden=()), self.policy.head.in_features, 1)
        else:
            self.value = Branch(architecture, size + architecture.context_size, 1)
        # It does not depend on the state, and only a Gaussian has one.
        fixed = architecture.gaussian and not architecture.gives_log_std
        self.log_std = nn.Parameter(torch.zeros(architecture.action_size * fixed))
        self._earlier = size - size // architecture.frames  # entries of the frames before this one
        self.memory_size = self._earlier + self.policy.memory_size

    def initialise(self, log_std: float) -> None:
        """As PPO2 does: orthogonal weights, and action means that start near zero."""
        self.policy.initialise(head_gain=0.01)
        self.value.initialise(head_gain=1.0)
        nn.init.constant_(self.log_std, log_std)

    def without_noise(self) -> Self:
        """A frozen copy, which takes its likeliest options, or its Gaussians' means."""
        quiet = copy.deepcopy(self).requires_grad_(False)
        quiet.log_std.fill_(NOISELESS)
        if self.architecture.choices:
            quiet.architecture = self.architecture.model_copy(update={"head": Head(greedy=True)})
        return quiet

    def read(self, raw: Tensor) -> Tensor:
        """The entries that the network reads, scaled.

        Pixels are left to the encoder, so rows with nothing else to scale can stay bytes.
        """
        scaled: Tensor
        if not self.architecture.encodes:
            scaled = self.observation_filter(raw, self._inputs)
        elif not self._measured or self.architecture.observation_clip is None:
            scaled = raw
        else:
            scaled = raw.to(torch.float32, copy=True)
            scaled[..., self._measured] = self.observation_filter(scaled[..., self._measured])
        return scaled

    def distribution(
        self, read: Tensor, memory: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """The action distribution's parameters, and the next memory."""
        if not self._earlier:
            features, memory = self.policy.trunk(read, memory)
            return self.distribution_from(features, read), memory
        assert memory is not None
        frames = torch.cat([memory[:, : self._earlier], read], dim=1)
        features, state = self.policy.trunk(frames, memory[:, self._earlier :])
        assert state is not None
        memory = torch.cat([frames[:, -self._earlier :], state], 1)
        return self.distribution_from(features, read), memory

    def distribution_from(self, features: Tensor, read: Tensor) -> Tensor:
        """Logits, or else means and log deviations side by side. The `features` are of `read`."""
        outputs: Tensor = self.policy.head(features)
        if self.architecture.symmetric:
            outputs = symmetry.real_actions(outputs, read)
        if not len(self.log_std):
            return outputs
        return torch.cat([outputs, self.log_std.expand_as(outputs)], dim=-1)
