"""The policy in a file of Stable Baselines 2, or of OpenAI Baselines before it."""

import itertools
import math
from pathlib import Path
from typing import Any

import numpy as np

from rllib_aprl.errors import InputError
from rllib_aprl.games import Seat
from rllib_aprl.policies.importers import saved_spaces
from rllib_aprl.policies.importers.containers import Archive, Weights, read_npy, read_npz
from rllib_aprl.policies.importers.inert import array_of, fields_of, read_pickle
from rllib_aprl.policies.importers.messages import UnsupportedError
from rllib_aprl.policies.importers.sb3 import SAC_LOG_STD, setting
from rllib_aprl.policies.importers.weights import ACTIVATIONS, MAX_LAYERS, Dense, network_from
from rllib_aprl.policies.networks import Activation, ActorCritic

_ACTOR_CRITIC = "stable_baselines.common.policies.MlpPolicy"
_SAC = "stable_baselines.sac.policies.MlpPolicy"
_USUAL_LAYERS = (64, 64)


def read_zip(path: Path, archive: Archive, seat: Seat) -> ActorCritic:
    saved = archive.read_json("data")
    settings = {key: setting(saved, key) for key in ("policy", "policy_kwargs", "action_space")}
    return _network(path, settings, read_npz(archive.read("parameters")), seat)


def read_pickled(path: Path, content: bytes, seat: Seat) -> ActorCritic:
    saved = read_pickle(content)
    if isinstance(saved, dict):
        return _openai_baselines(path, saved, seat)
    if not isinstance(saved, list) or len(saved) != 2:
        raise ValueError("it holds something other than settings and parameters")
    return _network(path, fields_of(saved[0]), saved[1], seat)


def read_flat(path: Path, content: bytes, seat: Seat) -> ActorCritic:
    """The default network's parameters end to end, as Guo et al. saved some adversaries."""
    values, outputs = read_npy(content), seat.action_size
    first, second = _USUAL_LAYERS
    layers = [(seat.observation_size, first)] * 2 + [(first, second)] * 2
    layers += [(second, 1), (second, outputs)]
    shapes = [shape for layer in layers for shape in (layer, layer[1:])]
    shapes += [(1, outputs), (second, outputs), (outputs,)]
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    if values.shape != (ends[-1],):
        raise InputError(
            f"{path} holds {values.size:,} numbers, but a 64-64 policy for '{seat.name}' has "
            f"{ends[-1]:,}. Name the game and seat that it was trained for."
        )
    arrays = map(np.reshape, np.split(values, ends[:-1]), shapes)
    weights = dict(zip(_actor_critic_names({}, True), arrays, strict=False))
    return _actor_critic(path, seat, weights, "tanh")


def _network(path: Path, settings: dict[str, Any], parameters: Any, seat: Seat) -> ActorCritic:
    policy, options = settings["policy"], fields_of(settings.get("policy_kwargs") or {})
    if policy.name not in (_ACTOR_CRITIC, _SAC):
        raise UnsupportedError(path, f"the policy class {policy.name or 'of its author'}")
    sac = policy.name == _SAC
    saved_spaces.check_actions(path, settings["action_space"], seat, same_bounds=sac)
    activation: Activation = "relu" if sac else "tanh"
    if (chosen := options.get("act_fun")) is not None:
        # TensorFlow's leaky ReLU has another slope than torch's.
        if chosen.kind not in ACTIVATIONS or chosen.kind == "leaky_relu":
            raise UnsupportedError(path, f"the activation {chosen.kind or 'of its author'}")
        activation = ACTIVATIONS[chosen.kind]
    if sac:
        return _sac(path, seat, _by_name(parameters, _sac_names(options)), activation)
    names = _actor_critic_names(options, gaussian=not seat.choices)
    return _actor_critic(path, seat, _by_name(parameters, names), activation)


def _by_name(parameters: Any, names: list[str]) -> Weights:
    """Early versions saved a bare list, in the order of `names`. The rest is for training."""
    if not isinstance(parameters, list):
        saved = fields_of(parameters)
        return {name: array_of(saved[f"model/{name}:0"]) for name in names}
    if isinstance(parameters[0], list):  # Guo et al. add lists for two more value networks
        parameters = parameters[0]
    return dict(zip(names, map(array_of, parameters[: len(names)]), strict=True))


def _actor_critic_names(options: dict[str, Any], gaussian: bool) -> list[str]:
    usual = options.get("layers") or _USUAL_LAYERS
    plan = (options.get("net_arch") or [{"pi": usual, "vf": usual}])[: MAX_LAYERS + 1]
    own = plan[-1] if isinstance(plan[-1], dict) else {}
    layers = [f"shared_fc{n}" for n in range(len(plan) - isinstance(plan[-1], dict))]
    for number in range(MAX_LAYERS + 1):
        layers += [f"{side}_fc{number}" for side in ("pi", "vf") if number < len(own.get(side, ()))]
    return _weights_and_biases([*layers, "vf", "pi"]) + ["pi/logstd"] * gaussian


def _sac_names(options: dict[str, Any]) -> list[str]:
    depth = min(len(options.get("layers") or _USUAL_LAYERS), MAX_LAYERS + 1)
    layers = [*(f"pi/fc{number}" for number in range(depth)), "pi/dense", "pi/dense_1"]
    return _weights_and_biases(layers, ("kernel", "bias"))


def _weights_and_biases(layers: list[str], parts: tuple[str, str] = ("w", "b")) -> list[str]:
    return [f"{layer}/{part}" for layer in layers for part in parts]


def _dense(weights: Weights, name: str, activation: Activation = "linear") -> Dense:
    kernel, bias = ("w", "b") if f"{name}/w" in weights else ("kernel", "bias")
    return Dense(weights[f"{name}/{kernel}"].T, weights[f"{name}/{bias}"], activation)


def _numbered(weights: Weights, prefix: str, activation: Activation) -> list[Dense]:
    def exists(name: str) -> bool:
        return f"{name}/w" in weights or f"{name}/kernel" in weights

    names = itertools.takewhile(exists, (f"{prefix}{number}" for number in itertools.count()))
    return [_dense(weights, name, activation) for name in names]


def _actor_critic(path: Path, seat: Seat, weights: Weights, activation: Activation) -> ActorCritic:
    shared = _numbered(weights, "shared_fc", activation)
    policy, value = (
        (*shared, *_numbered(weights, f"{side}_fc", activation), _dense(weights, side))
        for side in ("pi", "vf")
    )
    return network_from(path, seat, policy, value, _log_std(weights))


def _sac(path: Path, seat: Seat, weights: Weights, activation: Activation) -> ActorCritic:
    head = _dense(weights, "pi/dense").beside(_dense(weights, "pi/dense_1"))
    layers = (*_numbered(weights, "pi/fc", activation), head)
    return network_from(path, seat, layers, squashed=True, log_std_range=SAC_LOG_STD)


def _openai_baselines(path: Path, saved: dict[str, Any], seat: Seat) -> ActorCritic:
    """Only names and numbers were saved, so the activation is taken to be the default, tanh."""
    weights = {
        name.partition("/")[2].removesuffix(":0"): array_of(values)
        for name, values in saved.items()
        if name.startswith(("ppo2_model/", "a2c_model/")) and name.endswith(":0")
    }
    if "pi/w" not in weights:
        raise ValueError("it holds no policy")
    if any(word in name for name in weights for word in ("lstm", "LayerNorm", "/c1/")):
        raise UnsupportedError(path, "layers other than an MLP's")
    hidden = _numbered(weights, "pi/mlp_fc", "tanh")
    value = (*(_numbered(weights, "vf/mlp_fc", "tanh") or hidden), _dense(weights, "vf"))
    return network_from(path, seat, (*hidden, _dense(weights, "pi")), value, _log_std(weights))


def _log_std(weights: Weights) -> Any:
    return weights["pi/logstd"].ravel() if "pi/logstd" in weights else None
