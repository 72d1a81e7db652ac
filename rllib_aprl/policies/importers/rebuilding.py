"""Makes a player of an imported network, by giving it its statistics and fitting it to a seat."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from rllib_aprl.games import Seat
from rllib_aprl.policies.base import Player
from rllib_aprl.policies.importers.messages import SAMPLED, UnsupportedError, tell_how
from rllib_aprl.policies.importers.saved_spaces import ObservationView
from rllib_aprl.policies.importers.weights import Scaling, not_finite, tensor_of
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.policies.networks import NOISELESS, UNLIMITED, ActorCritic, Head, NetworkSpec


def player_from(
    path: Path, network: ActorCritic, view: ObservationView, scaling: Scaling | None, in_words: str
) -> Player:
    """`scaling` is of what the `view` shows, and `in_words` tells the user of it."""
    theirs, seat = network.architecture, view.whole
    changes = _placed(theirs, view)
    if scaling is not None:
        _check_statistics(path, scaling, view)
        scaling = view.widened(scaling)
        changes |= _clipped(scaling)
    exact = NetworkSpec(**dict(theirs) | changes)
    spec = _trainable(exact, scaling, seat) or exact
    weights = network.state_dict()
    mean, std, _ = scaling or Scaling.none(spec.observation_size)
    weights["observation_filter.mean"] = tensor_of(mean[spec.measured])
    weights["observation_filter.std"] = tensor_of(std[spec.measured])
    if scaling is not None and spec.encoder is not None:
        _check_pixels(path, scaling, spec)
    if theirs.head.greedy and not spec.head.greedy:
        weights["log_std"].fill_(NOISELESS)
    with torch.device("meta"):
        network = ActorCritic(spec)
    network.load_state_dict(weights, assign=True)
    tell_how(
        path,
        in_words,
        view.in_words,
        f"actions {'never sampled' if theirs.head.greedy else SAMPLED}",
        "squashed into the bounds" * bool(spec.squashed_into),
    )
    if spec.trainable or spec.encoder or spec.inputs:
        return NetworkPlayer(network)
    return _as_graph(path, network, seat)


def _as_graph(path: Path, network: ActorCritic, seat: Seat) -> Player:
    """Stored runs know such a policy by its graph, and their scores round as onnxruntime does."""
    # Imported late, since most commands never need ONNX's libraries.
    from rllib_aprl.policies.importers.onnx_player import OnnxPlayer
    from rllib_aprl.policies.importers.onnx_wiring import Wiring
    from rllib_aprl.policies.onnx_graph import OBSERVATION, Graph

    graph = Graph(seat, masks=False)
    content = graph.model(graph.policy(network, OBSERVATION)).SerializeToString()
    return OnnxPlayer(content, seat, path, Wiring(), network=network)


def _placed(spec: NetworkSpec, view: ObservationView) -> dict[str, Any]:
    """The fields by which it finds what it reads in the seat's whole row."""
    size, entries = view.whole.observation_size, view.entries
    changes: dict[str, Any] = {"observation_size": size, "frames": view.frames}
    if len(entries) == size:
        return changes
    if spec.encoder is None:
        return changes | {"inputs": tuple(entries)}
    pictures = [dict(p) | {"start": p.start + entries.start} for p in spec.encoder.pictures]
    skipped = [(a, b) for a, b in ((0, entries.start), (entries.stop, size)) if a < b]
    return changes | {"encoder": {"pictures": pictures, "skipped": skipped}}


def _check_statistics(path: Path, scaling: Scaling, view: ObservationView) -> None:
    if not scaling.mean.shape == scaling.std.shape == (len(view.entries),):
        raise ValueError("its statistics do not fit its network")
    if not (scaling.clip > 0).all():
        raise ValueError("its observations are clipped to nothing")
    if not np.isfinite(np.array([scaling.mean, scaling.std, 1 / scaling.std], np.float32)).all():
        raise not_finite(path)


def _clipped(scaling: Scaling) -> dict[str, Any]:
    """Each library has one limit, though not always for every entry."""
    free = np.isinf(scaling.clip)
    if free.all():
        return {"observation_clip": UNLIMITED}
    edges = np.flatnonzero(np.diff(free, prepend=False, append=False))
    return {"observation_clip": scaling.clip.min(), "unclipped": edges.reshape(-1, 2).tolist()}


def _check_pixels(path: Path, scaling: Scaling, spec: NetworkSpec) -> None:
    assert spec.encoder is not None
    pixels = (slice(picture.start, picture.stop) for picture in spec.encoder.pictures)
    if any(scaling.mean[each].any() or (scaling.std[each] != 1).any() for each in pixels):
        raise UnsupportedError(path, "statistics for each pixel")


def _trainable(spec: NetworkSpec, scaling: Scaling | None, seat: Seat) -> NetworkSpec | None:
    """A spec that plays alike and can be trained on here, if there is one."""
    changes: dict[str, Any] = {}
    # A greedy Gaussian is one with no noise. SAC's log deviation gets the limits of training.
    if spec.head.greedy == spec.gaussian:
        changes["head"] = Head()
    if scaling is not None and spec.observation_clip is not None:
        space = seat.observation_space
        reach = np.maximum(space.high - scaling.mean, scaling.mean - space.low) / scaling.std
        harmless = np.isfinite(scaling.clip) | (reach <= spec.observation_clip)
        if harmless[spec.measured].all():
            changes["unclipped"] = ()
    plain = spec.model_copy(update=changes)
    return plain if plain.trainable else None
