"""Turns a zoo file's bytes into a network, without unpickling them."""

import math
import pickletools

import numpy as np
import torch
from torch import Tensor, nn

from rllib_aprl.games import Seat
from rllib_aprl.policies.networks import ActorCritic, Branch, NetworkSpec, Standardiser

_OBSERVATION_CLIP = 5.0
_LEAST_VARIANCE = 0.01


def read_zoo_network(pickled: bytes, seat: Seat, recurrent: bool) -> ActorCritic:
    """`pickled` must have passed its checksum: it holds one flat float32 array."""
    payload = next(data for op, data, _ in pickletools.genops(pickled) if op.name == "BINBYTES")
    assert isinstance(payload, bytes)
    values = _Cursor(torch.from_numpy(np.frombuffer(payload, "<f4").copy()))
    network = ActorCritic(
        NetworkSpec(
            observation_size=seat.observation_size,
            action_size=seat.action_size,
            hidden=(128,) if recurrent else (64, 64),
            activation="relu" if recurrent else "tanh",
            lstm=128 if recurrent else None,
            observation_clip=_OBSERVATION_CLIP,
        )
    )
    with torch.no_grad():
        _read_filter(values, network.return_filter)
        _read_filter(values, network.observation_filter)
        _read_branch(values, network.value)
        _read_branch(values, network.policy)
        network.log_std.copy_(values.take(len(network.log_std)))
    assert values.exhausted
    return network


class _Cursor:
    def __init__(self, values: Tensor) -> None:
        self._rest = values

    def take(self, *shape: int) -> Tensor:
        size = math.prod(shape)
        taken, self._rest = self._rest[:size], self._rest[size:]
        return taken.reshape(shape)

    @property
    def exhausted(self) -> bool:
        return len(self._rest) == 0


def _read_filter(values: _Cursor, target: Standardiser) -> None:
    total, squares = values.take(2, len(target.mean))
    count = values.take(1)
    target.mean.copy_(total / count)
    variance = (squares / count - target.mean**2).clamp(min=_LEAST_VARIANCE)
    # torch's root rounds differently on different processors, which would change the fingerprint.
    target.std.copy_(torch.from_numpy(np.sqrt(variance.numpy())))


def _read_branch(values: _Cursor, branch: Branch) -> None:
    for layer in branch.children():
        if isinstance(layer, nn.LSTMCell):
            _read_lstm(values, layer)
            continue
        for linear in layer.modules():
            if isinstance(linear, nn.Linear):
                linear.weight.copy_(values.take(linear.in_features, linear.out_features).T)
                linear.bias.copy_(values.take(linear.out_features))


def _read_lstm(values: _Cursor, cell: nn.LSTMCell) -> None:
    """TensorFlow orders the gates i, g, f, o and adds 1 to f; torch orders them i, f, g, o."""
    inputs, size = cell.input_size, cell.hidden_size
    torch_order = [0, 2, 1, 3]
    kernel = values.take(inputs + size, 4, size)[:, torch_order].flatten(1).T
    cell.weight_ih.copy_(kernel[:, :inputs])
    cell.weight_hh.copy_(kernel[:, inputs:])
    cell.bias_ih.copy_(values.take(4, size)[torch_order].flatten())
    cell.bias_hh.zero_()
    cell.bias_hh[size : 2 * size] = 1.0
