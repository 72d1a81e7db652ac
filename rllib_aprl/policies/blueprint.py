"""A policy as plain arrays: what importers read out of a file, and what ONNX is written from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rllib_aprl.arrays import Floats
from rllib_aprl.errors import InputError
from rllib_aprl.games import Seat
from rllib_aprl.policies import distributions
from rllib_aprl.policies.importers.messages import UnsupportedError
from rllib_aprl.policies.networks import ActorCritic

ACTIVATIONS = ("tanh", "relu", "elu", "selu", "leaky_relu", "gelu", "silu", "mish", "sigmoid")
MAX_LAYERS = 16
MAX_WEIGHTS = 64_000_000


@dataclass(frozen=True, eq=False)
class Dense:
    weight: Floats  # (outputs, inputs)
    bias: Floats
    activation: str | None = None

    @classmethod
    def stacked(cls, first: "Dense", second: "Dense") -> "Dense":
        """Two heads as one."""
        return cls(np.vstack([first.weight, second.weight]), np.hstack([first.bias, second.bias]))

    @property
    def arrays(self) -> tuple[Floats, ...]:
        return self.weight, self.bias

    @property
    def outputs(self) -> int:
        return len(self.bias)

    def shapes(self, inputs: int) -> list[tuple[int, ...]]:
        return [(self.outputs, inputs), (self.outputs,)]


@dataclass(frozen=True, eq=False)
class Lstm:
    """In torch's layout, with the gates in the order i, f, g, o."""

    weight_ih: Floats
    weight_hh: Floats
    bias_ih: Floats
    bias_hh: Floats

    @property
    def arrays(self) -> tuple[Floats, ...]:
        return self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh

    @property
    def outputs(self) -> int:
        return len(self.bias_ih) // 4

    def shapes(self, inputs: int) -> list[tuple[int, ...]]:
        gates = 4 * self.outputs
        return [(gates, inputs), (gates, self.outputs), (gates,), (gates,)]


Layer = Dense | Lstm


@dataclass(frozen=True, eq=False)
class Scaling:
    """clip((observation - mean) / std, ±clip), with an entry of each for each observation."""

    mean: Floats
    std: Floats
    clip: Floats  # infinite where there is no limit

    @classmethod
    def none(cls, size: int) -> "Scaling":
        return cls(np.zeros(size), np.ones(size), np.full(size, np.inf))

    @classmethod
    def joined(cls, parts: Sequence["Scaling"]) -> "Scaling":
        return cls(
            *(np.hstack([getattr(p, key) for p in parts]) for key in ("mean", "std", "clip"))
        )


@dataclass(frozen=True, eq=False)
class Blueprint:
    """The last layer gives a logit per option, or else means.

    If those are sampled and there is no `log_std`, the log deviations follow them.
    """

    layers: tuple[Layer, ...]
    value: tuple[Layer, ...] = ()  # the critic, if it is known
    scaling: Scaling | None = None
    inputs: tuple[int, ...] | None = None  # the scaled entries that it reads, if not all
    frames: int = 1  # how many scaled observations it reads: oldest first, zeros before the first
    sampled: bool = True  # or else it always takes the mean, or the best option
    log_std: Floats | None = None
    log_std_range: tuple[Any, Any] | None = None  # numbers, or one for each entry
    mean_clip: float | None = None
    squashed: bool = False  # by tanh, into the seat's bounds

    @classmethod
    def of(cls, network: ActorCritic) -> "Blueprint":
        architecture, policy = network.architecture, network.policy

        def arrays(module: torch.nn.Module) -> list[Any]:
            return [values.numpy() for values in module.state_dict().values()]

        def dense(module: torch.nn.Module, activation: str | None = None) -> Dense:
            weight, bias = arrays(module)
            return Dense(weight, bias, activation)

        hidden = [dense(layer, architecture.activation) for layer in policy.layers]
        memory = [Lstm(*arrays(policy.lstm))] if policy.lstm else []
        mean, std = arrays(network.observation_filter)
        squashed = bool(architecture.squashed_into)
        return cls(
            (*hidden, *memory, dense(policy.head)),
            scaling=Scaling(mean, std, np.full(len(mean), architecture.observation_clip or np.inf)),
            inputs=architecture.inputs,
            log_std=network.log_std.detach().numpy() if architecture.gaussian else None,
            log_std_range=distributions.SQUASHED_LOG_STD if squashed else None,
            squashed=squashed,
        )

    @property
    def input_size(self) -> int:
        return int(self.layers[0].arrays[0].shape[-1])

    def check(self, path: Path, seat: Seat) -> None:
        """Raises ValueError if it is damaged, and InputError if it is for another seat."""
        if max(len(self.layers), len(self.value)) > MAX_LAYERS:
            raise UnsupportedError(path, f"more than the limit of {MAX_LAYERS} layers")
        arrays = [array for layer in (*self.layers, *self.value) for array in layer.arrays]
        if sum(array.size for array in arrays) > MAX_WEIGHTS:
            raise UnsupportedError(path, f"more than the limit of {MAX_WEIGHTS:,} weights")
        inputs = self.input_size
        outputs = _outputs(self.layers, inputs)
        if self.value and _outputs(self.value, inputs) != 1:
            raise ValueError("its critic gives more than one value")
        spread = self.sampled and not seat.choices and self.log_std is None
        wanted = sum(seat.choices or [seat.action_size]) * (2 if spread else 1)
        if (inputs, outputs) != (seat.observation_size * self.frames, wanted):
            raise InputError(
                f"{path} maps {inputs:,} observations to {outputs:,} outputs, but '{seat.name}' "
                f"needs {seat.observation_size:,} to {wanted:,}. Name the game and seat that it "
                "was trained for, with the same wrappers."
            )
        if self.log_std is not None:
            if seat.choices or self.log_std.shape != (seat.action_size,):
                raise ValueError("its deviations do not fit the seat's actions")
            arrays.append(np.exp(self.log_std))
        if (scaling := self.scaling) is not None:
            if not scaling.mean.shape == scaling.std.shape == (seat.observation_size,):
                raise ValueError("its statistics do not fit its network")
            if not (scaling.clip > 0).all():
                raise ValueError("its observations are clipped to nothing")
            arrays += [scaling.mean, scaling.std, 1 / scaling.std]
        if not all(np.isfinite(array.astype(np.float32)).all() for array in arrays):
            raise InputError(
                f"{path} has weights or statistics that are not finite. Use an earlier checkpoint."
            )


def _outputs(layers: Sequence[Layer], size: int) -> int:
    for layer in layers:
        if [array.shape for array in layer.arrays] != layer.shapes(size) or not layer.outputs:
            raise ValueError("its layers do not fit together")
        size = layer.outputs
    return size
