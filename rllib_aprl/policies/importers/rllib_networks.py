"""Rebuilds RLlib's default networks from their weights."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rllib_aprl.arrays import Floats
from rllib_aprl.errors import InputError
from rllib_aprl.games import Seat
from rllib_aprl.policies.importers import saved_spaces
from rllib_aprl.policies.importers.containers import Weights, read_data
from rllib_aprl.policies.importers.inert import Record, array_of, fields_of, text_of
from rllib_aprl.policies.importers.messages import UnsupportedError
from rllib_aprl.policies.importers.weights import (
    ACTIVATIONS,
    MAX_LAYERS,
    Dense,
    Layer,
    dense,
    lstm_stack,
    network_from,
    sequential,
)
from rllib_aprl.policies.networks import SQUASHED_LOG_STD, Activation, ActorCritic

_MODULE = re.compile(r"ray\.rllib\.algorithms\.[\w.]+\.Default(A?PPO|SAC|DQN)TorchRLModule")
# It is PPO's, on the part `observations`. Here the game's legal moves mask its logits.
_MASKING = "ray.rllib.examples.rl_modules.classes.action_masking_rlm.ActionMaskingTorchRLModule"
_CATALOG = re.compile(r"ray\.rllib\.algorithms\.[\w.]+\.(PPO|SAC|DQN)Catalog")
_OLD_POLICIES = ("PPOTorchPolicy", "APPOTorchPolicy", "ImpalaTorchPolicy")
# Settings that change what a network computes, in ways that a `NetworkSpec` cannot hold.
_OTHER_NETWORKS = (
    *("fcnet_use_layernorm", "head_fcnet_use_layernorm", "conv_filters", "use_attention"),
    *("lstm_use_prev_action", "lstm_use_prev_reward", "no_final_linear", "custom_model"),
    *("custom_action_dist", "custom_preprocessor"),
)
_LOG_STD_LIMIT = 20.0


def of_module(
    path: Path, maker: dict[str, Any], state_file: Path, seat: Seat, stretches: bool
) -> ActorCritic:
    """In the new API stack. `maker` is the record of the module's class and arguments."""
    match = _MODULE.fullmatch(maker["class"].name)
    if not match and not (maker["class"].name == _MASKING and seat.has_legal_moves):
        raise UnsupportedError(path, f"the module {text_of(maker['class'])}")
    algorithm = match[1] if match else "PPO"
    _, arguments = maker["ctor_args_and_kwargs"]
    saved_spaces.check_actions(path, arguments["action_space"], seat, same_bounds=False)
    catalog: Record | None = arguments.get("catalog_class")
    if catalog is not None and not _CATALOG.fullmatch(catalog.name):
        raise UnsupportedError(path, f"the catalog {text_of(catalog)}")
    model = fields_of(arguments.get("model_config") or {})
    _check_settings(path, model, _OTHER_NETWORKS)
    weights = _weights(read_data(state_file))
    if any(".cnn." in name for name in weights):
        raise UnsupportedError(path, "image observations")
    inner = _activation(path, model.get("fcnet_activation", "tanh"))
    outer = _activation(path, model.get("head_fcnet_activation", "relu"))

    def branch(encoder: str, head: str) -> tuple[Layer, ...]:
        *hidden, last = sequential(weights, f"{head}.net.mlp", outer)
        return (
            *sequential(weights, f"{encoder}.tokenizer.net.mlp", inner),
            *sequential(weights, f"{encoder}.net.mlp", inner),
            *lstm_stack(weights, f"{encoder}.lstm"),
            *hidden,
            last,
        )

    if algorithm == "DQN":
        if model.get("num_atoms", 1) != 1:
            raise UnsupportedError(path, "distributional Q-values")
        # A duelling network adds the same to each option's value, so the best stays the best.
        return network_from(path, seat, branch("encoder", "af"), greedy=True)
    if algorithm == "SAC":
        return _sac(path, branch("pi_encoder", "pi"), model, seat, stretches)
    shared = any(name.startswith("encoder.encoder.") for name in weights)
    actor, critic = ("encoder",) * 2 if shared else ("actor_encoder", "critic_encoder")
    has_critic = any(name.startswith("vf.net.") for name in weights)
    policy = branch(f"encoder.{actor}", "pi")
    value = branch(f"encoder.{critic}", "vf") if has_critic else ()
    limit = float(array_of(model.get("log_std_clip_param", _LOG_STD_LIMIT)))
    return _in_game_units(path, seat, policy, value, weights.get("pi.log_std"), limit, stretches)


def of_policy(path: Path, state: dict[str, Any], seat: Seat, stretches: bool) -> ActorCritic:
    """In the old API stack."""
    spec = state["policy_spec"]
    kind, model = text_of(spec["policy_class"]), fields_of(spec["config"]["model"])
    if kind not in _OLD_POLICIES:
        raise UnsupportedError(path, f"the policy class {kind}")
    _check_settings(path, model, (*_OTHER_NETWORKS, "use_lstm"))
    if (spec["action_space"]["space"]["space"] == "box") == bool(seat.choices):
        raise InputError(
            f"{path} has another kind of action than '{seat.name}'. Name the game and seat that "
            "it was trained for."
        )
    # Its observations do honour a start, and that of a MultiDiscrete is not saved.
    if spec["action_space"]["space"].get("start", True):
        saved_spaces.check_start(path, seat, saved_spaces.ACTIONS)
    weights = _weights(state["weights"])
    if "_logits._model.0.weight" not in weights or any("_convs" in name for name in weights):
        raise UnsupportedError(path, "another network than the fully connected one")
    chosen = model["fcnet_activation" if model["fcnet_hiddens"] else "post_fcnet_activation"]
    activation = _activation(path, chosen)

    def hidden(name: str) -> list[Dense]:
        names = (f"{name}.{number}._model.0" for number in range(MAX_LAYERS + 1))
        return [dense(weights, each, activation) for each in names if f"{each}.bias" in weights]

    actor = hidden("_hidden_layers")
    critic = hidden("_value_branch_separate") or actor
    policy = (*actor, dense(weights, "_logits._model.0"))
    value = (*critic, dense(weights, "_value_branch._model.0"))
    log_std = weights.get("_append_free_log_std.log_std")
    return _in_game_units(path, seat, policy, value, log_std, np.inf, stretches)


def _weights(state: Any) -> Weights:
    return {name: array_of(values) for name, values in fields_of(state).items()}


def _check_settings(path: Path, model: dict[str, Any], keys: tuple[str, ...]) -> None:
    for key in keys:
        if model.get(key):
            raise UnsupportedError(path, f"the model setting {key}")


def _activation(path: Path, chosen: Any) -> Activation:
    if chosen in (None, "linear"):
        return "linear"
    if not isinstance(chosen, str):
        raise UnsupportedError(path, "an activation of its author")
    name = {"swish": "silu", "leakyrelu": "leaky_relu"}.get(chosen.lower(), chosen.lower())
    if name not in ACTIVATIONS:
        raise UnsupportedError(path, f"the activation {chosen}")
    return ACTIVATIONS[name]


def _sac(
    path: Path, layers: tuple[Layer, ...], model: dict[str, Any], seat: Seat, stretches: bool
) -> ActorCritic:
    _check_settings(path, model, ("free_log_std",))
    if seat.choices:
        return network_from(path, seat, layers)
    if not stretches and not np.allclose(seat.action_bounds, [[-1], [1]]):
        raise UnsupportedError(path, "squashed actions that are not normalised")
    return network_from(path, seat, layers, squashed=True, log_std_range=SQUASHED_LOG_STD)


def _in_game_units(
    path: Path,
    seat: Seat,
    policy: Sequence[Layer],
    value: Sequence[Layer],
    log_std: Floats | None,
    log_std_limit: float,
    stretches: bool,
) -> ActorCritic:
    """Stretching a Gaussian is linear, so it can be done to the last layer's weights."""
    unstretched = network_from(path, seat, policy, value, log_std)  # which checks its sizes
    if seat.choices:
        return unstretched
    size, head = seat.action_size, policy[-1]
    low, high = seat.action_bounds if stretches else (-np.ones(size), np.ones(size))
    half = np.maximum((high - low) / 2, np.finfo(np.float32).tiny)
    weight, bias = (np.array(array, np.float64) for array in head[:2])
    weight[:size] *= half[:, None]
    bias[:size] = bias[:size] * half + (high + low) / 2
    shift, policy = np.log(half), (*policy[:-1], Dense(weight, bias))
    if log_std is not None:
        clipped = log_std.clip(-log_std_limit, log_std_limit)
        return network_from(path, seat, policy, value, clipped + shift)
    bias[size:] += shift
    limits = (shift - log_std_limit).tolist(), (shift + log_std_limit).tolist()
    return network_from(path, seat, policy, value, log_std_range=limits)
