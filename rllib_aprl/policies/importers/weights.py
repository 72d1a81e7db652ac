"""The weights and statistics that importers pick out of a file, and the network that they fill."""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np
import torch

from rllib_aprl.arrays import Floats
from rllib_aprl.errors import InputError
from rllib_aprl.games import Seat
from rllib_aprl.policies.encoders import EncoderSpec
from rllib_aprl.policies.importers.containers import Weights
from rllib_aprl.policies.importers.messages import UnsupportedError
from rllib_aprl.policies.network_player import torch_threads
from rllib_aprl.policies.networks import (
    Activation,
    ActorCritic,
    Branch,
    Head,
    Layers,
    NetworkSpec,
)

ACTIVATIONS: dict[str, Activation] = {name: name for name in get_args(Activation)}
MAX_LAYERS = 16
MAX_WEIGHTS = 64_000_000


class Dense(NamedTuple):
    weight: Floats  # (outputs, inputs)
    bias: Floats
    activation: Activation = "linear"

    def beside(self, other: "Dense") -> "Dense":
        """Two heads as one."""
        return Dense(np.vstack([self.weight, other.weight]), np.hstack([self.bias, other.bias]))


class Lstm(NamedTuple):
    """In torch's layout."""

    weight: Floats
    weight_hh: Floats
    bias: Floats
    bias_hh: Floats


class Convolutions(NamedTuple):
    """The first layer of a policy that sees pictures."""

    spec: EncoderSpec
    inputs: int  # the size of the row that they lie in
    arrays: tuple[Floats, ...]  # each weight and its bias, in the spec's order


Layer = Dense | Lstm | Convolutions


class Scaling(NamedTuple):
    """clip((observation - mean) / std, ±clip), with an entry of each for each observation."""

    mean: Floats
    std: Floats
    clip: Floats  # infinite where there is no limit

    @classmethod
    def none(cls, size: int) -> "Scaling":
        return cls(np.zeros(size), np.ones(size), np.full(size, np.inf))

    @classmethod
    def joined(cls, parts: Sequence["Scaling"]) -> "Scaling":
        return cls(*map(np.hstack, zip(*parts, strict=True)))

    def __call__(self, rows: Floats) -> Floats:
        return ((rows - self.mean) / self.std).clip(-self.clip, self.clip)


def dense(weights: Weights, name: str, activation: Activation = "linear") -> Dense:
    return Dense(weights[f"{name}.weight"], weights[f"{name}.bias"], activation)


def sequential(weights: Weights, name: str, activation: Activation) -> list[Dense]:
    """The linear layers of an `nn.Sequential`, each followed by `activation`."""
    return [dense(weights, layer, activation) for layer in layer_names(weights, name)]


def layer_names(weights: Weights, name: str) -> list[str]:
    """Of those in an `nn.Sequential` that have weights."""
    found = (re.fullmatch(rf"{re.escape(name)}\.(\d+)\.weight", key) for key in weights)
    return [f"{name}.{number}" for number in sorted(int(match[1]) for match in found if match)]


def lstm_stack(weights: Weights, name: str) -> list[Lstm]:
    """The layers of an `nn.LSTM`, if there is one."""
    parts = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    numbers = itertools.takewhile(lambda n: f"{name}.weight_ih_l{n}" in weights, itertools.count())
    return [Lstm(*(weights[f"{name}.{part}_l{n}"] for part in parts)) for n in numbers]


def network_from(
    path: Path,
    seat: Seat,
    policy: Sequence[Layer],
    value: Sequence[Layer] = (),
    log_std: Floats | None = None,
    squashed: bool = False,
    **head: Any,
) -> ActorCritic:
    """With no statistics yet. `head` has fields of `Head`. Raises ValueError if it is damaged.

    The last layer gives a logit per option or per button, or else means. If those are sampled and
    there is no `log_std`, the log deviations follow them.
    """
    _check_limits(path, policy, value)
    if seat.choices and set(seat.choices) == {2} and _outputs(policy) == seat.action_size:
        policy = (*policy[:-1], _as_choices(policy[-1]))
    first, layers = policy[0], _layers(policy)
    spread = not (seat.choices or squashed or head.get("greedy")) and log_std is None
    # A critic of another shape is left behind, and a new head takes its place. SAC has no use for
    # either, and does not share layers.
    value = value if value and not squashed and _layers(value) == layers else ()
    value = value[-1:] if (shares := _shares(policy, value)) else value
    spec = NetworkSpec(
        **dict(layers),
        observation_size=first.inputs if isinstance(first, Convolutions) else first[0].shape[-1],
        action_size=seat.action_size,
        observation_clip=None,
        shared=not squashed and (shares or not value),
        choices=seat.choices,
        squashed_into=np.transpose(seat.action_bounds).tolist() if squashed else None,
        head=Head(gives_log_std=spread, **head),
    )
    if _outputs(policy) != spec.output_size:
        raise InputError(
            f"{path} has {_outputs(policy):,} outputs, but '{seat.name}' needs "
            f"{spec.output_size:,}. Name the game and seat that it was trained for."
        )
    if log_std is not None and (seat.choices or log_std.shape != (seat.action_size,)):
        raise ValueError("its deviations do not fit the seat's actions")
    network = _filled(spec, _arrays(policy), _arrays(value))
    if log_std is not None:
        network.log_std.data[:] = tensor_of(log_std)
    if not all(each.isfinite().all() for each in (*network.parameters(), network.log_std.exp())):
        raise not_finite(path)
    return network


def tensor_of(values: Any) -> torch.Tensor:
    return torch.from_numpy(np.array(values, np.float32))


def not_finite(path: Path) -> InputError:
    return InputError(
        f"{path} has weights or statistics that are not finite. Use an earlier checkpoint."
    )


def _arrays(layers: Sequence[Layer]) -> list[Any]:
    """In the order of a `Branch`'s parameters."""
    parts = (each.arrays if isinstance(each, Convolutions) else each for each in layers)
    return [array for part in parts for array in part if isinstance(array, np.ndarray)]


def _outputs(layers: Sequence[Layer]) -> int:
    return len(_arrays(layers)[-1])


def _check_limits(path: Path, policy: Sequence[Layer], value: Sequence[Layer]) -> None:
    if max(len(policy), len(value)) > MAX_LAYERS:
        raise UnsupportedError(path, f"more than the limit of {MAX_LAYERS} layers")
    if sum(array.size for array in _arrays([*policy, *value])) > MAX_WEIGHTS:
        raise UnsupportedError(path, f"more than the limit of {MAX_WEIGHTS:,} weights")


def _as_choices(buttons: Layer) -> Dense:
    """A button with the logit x is a choice between the logits 0 and x."""
    weight, bias = (np.repeat(array, 2, axis=0) for array in _arrays([buttons]))
    weight[::2], bias[::2] = 0, 0
    return Dense(weight, bias)


def _layers(layers: Sequence[Layer]) -> Layers:
    """Dense layers are `hidden` until an LSTM comes, or another activation."""
    inner = [each for each in layers[:-1] if not isinstance(each, Convolutions)]
    lstms = [each for each in inner if isinstance(each, Lstm)]
    linear = [each for each in inner if isinstance(each, Dense)]
    first = inner[0].activation if inner and isinstance(inner[0], Dense) else "tanh"
    count = len(list(itertools.takewhile(lambda x: getattr(x, "activation", "") == first, inner)))
    return Layers(
        encoder=layers[0].spec if isinstance(layers[0], Convolutions) else None,
        hidden=tuple(len(each.bias) for each in linear[:count]),
        activation=first,
        lstm=len(lstms[0].bias) // 4 if lstms else None,
        lstm_layers=max(len(lstms), 1),
        head_hidden=tuple(len(each.bias) for each in linear[count:]),
        head_activation=linear[-1].activation if linear[count:] else "tanh",
    )


def _shares(policy: Sequence[Layer], value: Sequence[Layer]) -> bool:
    own, other = _arrays(policy[:-1]), _arrays(value[:-1])
    return bool(other) and len(own) == len(other) and all(map(np.array_equal, own, other))


def _filled(spec: NetworkSpec, policy: list[Any], value: list[Any]) -> ActorCritic:
    def pairs(network: ActorCritic) -> list[tuple[Branch, list[Any]]]:
        return [(network.policy, policy), *[(network.value, value)] * bool(value)]

    with torch.device("meta"):  # where a damaged file's huge layers take no memory
        for branch, arrays in pairs(ActorCritic(spec)):
            if [each.shape for each in branch.parameters()] != [each.shape for each in arrays]:
                raise ValueError("its layers do not fit together")
    # Weights that the file lacks must come out the same every time, for the fingerprint's sake.
    with torch.random.fork_rng(devices=[]), torch_threads(1), torch.no_grad():
        torch.manual_seed(0)
        network = ActorCritic(spec)
        for values in network.value.parameters():
            values.copy_(torch.randint_like(values, -64, 65) / 1024)
        for branch, arrays in pairs(network):
            for parameter, array in zip(branch.parameters(), arrays, strict=True):
                parameter.copy_(tensor_of(array))
    return network
