"""Makes a player of a blueprint: an `ActorCritic` if that can hold it, or else an ONNX graph."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rllib_aprl.games import Seat
from rllib_aprl.policies.base import Player
from rllib_aprl.policies.blueprint import Blueprint, Dense, Layer, Lstm, Scaling
from rllib_aprl.policies.importers.messages import SAMPLED, tell_how
from rllib_aprl.policies.network_player import NetworkPlayer, torch_threads
from rllib_aprl.policies.networks import NOISELESS, ActorCritic, Architecture, Branch, Layers


def player_from(path: Path, blueprint: Blueprint, seat: Seat, observations: str) -> Player:
    """`observations` is a phrase for the user, on how they are scaled."""
    blueprint.check(path, seat)
    player: Player
    if (architecture := _architecture(blueprint, seat)) is not None:
        player = NetworkPlayer(_network(architecture, blueprint))
    else:
        # Imported late, since most commands never need ONNX's libraries.
        from rllib_aprl.policies.importers.onnx_player import OnnxPlayer
        from rllib_aprl.policies.importers.onnx_wiring import Wiring
        from rllib_aprl.policies.onnx_graph import graph_of

        player = OnnxPlayer(graph_of(blueprint, seat).SerializeToString(), seat, path, Wiring())
    tell_how(
        path,
        observations,
        f"the last {blueprint.frames} stacked" * (blueprint.frames > 1),
        f"actions {SAMPLED if blueprint.sampled else 'never sampled'}",
        "squashed into the bounds" * blueprint.squashed,
    )
    return player


def _architecture(blueprint: Blueprint, seat: Seat) -> Architecture | None:
    layers, clips = _layers(blueprint.layers), _clips(blueprint.scaling, seat)
    if layers is None or len(clips) > 1 or blueprint.frames > 1 or not _head_fits(blueprint, seat):
        return None
    bounds = tuple(map(tuple, np.transpose(seat.action_bounds).tolist()))
    return Architecture(
        **layers.model_dump(),
        observation_size=seat.observation_size,
        action_size=seat.action_size,
        observation_clip=clips[0] if clips else None,
        # A critic of another shape is left behind, and a new head takes its place. SAC has no use
        # for either, and does not share layers.
        shared=not blueprint.squashed
        and (_shares(blueprint) or _layers(blueprint.value) != layers),
        choices=seat.choices,
        squashed_into=bounds if blueprint.squashed else None,
    )


def _layers(layers: Sequence[Layer]) -> Layers | None:
    """None unless they are hidden layers with one activation, perhaps an LSTM, and a head."""
    if not layers:
        return None
    hidden = list(layers[:-1])
    lstm = hidden.pop().outputs if hidden and isinstance(hidden[-1], Lstm) else None
    activations = {layer.activation if isinstance(layer, Dense) else None for layer in hidden}
    if activations not in (set(), {"tanh"}, {"relu"}):
        return None
    sizes = tuple(layer.outputs for layer in hidden)
    return Layers(hidden=sizes, activation="relu" if "relu" in activations else "tanh", lstm=lstm)


def _head_fits(blueprint: Blueprint, seat: Seat) -> bool:
    if seat.choices or blueprint.squashed:
        return blueprint.sampled
    return blueprint.log_std is not None or not blueprint.sampled


def _clips(scaling: Scaling | None, seat: Seat) -> list[float]:
    """The limits that the observation needs. An `ActorCritic` has one for all its entries."""
    if scaling is None:
        return []
    clipped = np.isfinite(scaling.clip)
    limits = np.unique(scaling.clip[clipped]).tolist()
    if not limits:
        return [float(np.finfo(np.float32).max)]  # it has statistics, so it must have a limit
    space = seat.observation_space
    reach = np.maximum(space.high - scaling.mean, scaling.mean - space.low) / scaling.std
    return limits if (reach[~clipped] <= limits[0]).all() else [*limits, np.inf]


def _shares(blueprint: Blueprint) -> bool:
    policy, value = blueprint.layers[:-1], blueprint.value[:-1]
    return bool(value) and len(policy) == len(value) and all(map(_same, policy, value))


def _same(first: Layer, second: Layer) -> bool:
    return all(map(np.array_equal, first.arrays, second.arrays))


def _network(architecture: Architecture, blueprint: Blueprint) -> ActorCritic:
    # Weights that the file lacks must come out the same every time, for the fingerprint's sake.
    with torch.random.fork_rng(devices=[]), torch_threads(1), torch.no_grad():
        torch.manual_seed(0)
        network = ActorCritic(architecture)
        for values in network.value.parameters():
            values.copy_(torch.randint_like(values, -64, 65) / 1024)
        _fill(network.policy, blueprint.layers)
        if architecture.shared and _shares(blueprint):
            _fill(network.value, blueprint.value[-1:])
        elif not architecture.shared and blueprint.value:
            _fill(network.value, blueprint.value)
        if architecture.gaussian:
            network.log_std[:] = _tensor(blueprint.log_std if blueprint.sampled else NOISELESS)
        if blueprint.scaling is not None:
            network.observation_filter.mean[:] = _tensor(blueprint.scaling.mean)
            network.observation_filter.std[:] = _tensor(blueprint.scaling.std)
    return network


def _fill(branch: Branch, layers: Sequence[Layer]) -> None:
    arrays = (array for layer in layers for array in layer.arrays)
    for parameter, array in zip(branch.parameters(), arrays, strict=True):
        parameter.copy_(_tensor(array))


def _tensor(values: Any) -> torch.Tensor:
    return torch.from_numpy(np.array(values, np.float32))
