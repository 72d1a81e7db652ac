"""The policy in a Stable Baselines 3 zip."""

import base64
from dataclasses import replace
from pathlib import Path
from typing import Any

from rllib_aprl.games import Seat
from rllib_aprl.policies.blueprint import ACTIVATIONS, Blueprint, Dense, Layer
from rllib_aprl.policies.importers import saved_spaces
from rllib_aprl.policies.importers.containers import Archive, Weights, read_state_dict
from rllib_aprl.policies.importers.inert import Record, fields_of, read_pickle
from rllib_aprl.policies.importers.layers import dense, lstm_stack, sequential
from rllib_aprl.policies.importers.messages import UnsupportedError

_FAMILIES = {
    "stable_baselines3.common.policies": "actor-critic",  # PPO, A2C and TRPO
    "sb3_contrib.common.recurrent.policies": "actor-critic",
    "stable_baselines3.sac.policies": "sac",
    "sb3_contrib.tqc.policies": "sac",
    "stable_baselines3.td3.policies": "td3",  # and DDPG
    "stable_baselines3.dqn.policies": "dqn",
}
_PLAIN_EXTRACTORS = ("FlattenExtractor", "CombinedExtractor")
_SAC_LOG_STD = (-20.0, 2.0)
_SDE_MEAN_CLIP = 2.0


def read_sb3(path: Path, saved: dict[str, Any], archive: Archive, seat: Seat) -> Blueprint:
    options = fields_of(setting(saved, "policy_kwargs") or {})
    family = _family(path, saved, options)
    weights = read_state_dict(archive.read("policy.pth"))
    if any("features_extractor" in name for name in weights):
        raise UnsupportedError(path, "a features extractor with weights of its own")
    activation = _activation(path, options, "tanh" if family == "actor-critic" else "relu")
    if family == "actor-critic":
        blueprint = _actor_critic(weights, activation, options, saved.get("use_sde", False))
    elif family == "sac":
        blueprint = _sac(weights, activation, options)
    else:
        layers = sequential(weights, "actor.mu" if family == "td3" else "q_net.q_net", activation)
        head = replace(layers[-1], activation=None)
        blueprint = Blueprint((*layers[:-1], head), squashed=family == "td3", sampled=False)
    saved_spaces.check_actions(path, setting(saved, "action_space"), seat, blueprint.squashed)
    saved_spaces.check_observations(path, setting(saved, "observation_space"), seat)
    return blueprint


def had_vec_normalize(saved: dict[str, Any]) -> bool:
    """Only then does an on-policy model keep a raw observation. An off-policy one always does."""
    return (
        "n_steps" in saved and "buffer_size" not in saved and bool(saved.get("_last_original_obs"))
    )


def setting(saved: dict[str, Any], key: str) -> Any:
    """Both versions of Stable Baselines pickle what JSON cannot hold."""
    value = saved.get(key)
    if isinstance(value, dict) and ":serialized:" in value:
        return read_pickle(base64.b64decode(value[":serialized:"]))
    return value


def _family(path: Path, saved: dict[str, Any], options: dict[str, Any]) -> str:
    """A class of the user's own could compute anything with these weights."""
    policy: Record = setting(saved, "policy_class")
    module = policy.name.rpartition(".")[0]
    if module not in _FAMILIES:
        raise UnsupportedError(path, f"the policy class {policy.name or 'of its author'}")
    if "Cnn" in policy.kind or saved_spaces.holds_image(setting(saved, "observation_space")):
        raise UnsupportedError(path, "image observations")
    extractor = options.get("features_extractor_class")
    if extractor is not None and extractor.kind not in _PLAIN_EXTRACTORS:
        raise UnsupportedError(path, f"the features extractor {extractor.kind or 'of its author'}")
    return _FAMILIES[module]


def _activation(path: Path, options: dict[str, Any], usual: str) -> str:
    if (chosen := options.get("activation_fn")) is None:
        return usual
    name = chosen.kind.lower().replace("leaky", "leaky_")
    if not chosen.name.startswith("torch.nn.") or name not in ACTIVATIONS:
        raise UnsupportedError(path, f"the activation {chosen.kind or 'of its author'}")
    return name


def _actor_critic(
    weights: Weights, activation: str, options: dict[str, Any], use_sde: bool
) -> Blueprint:
    def branch(name: str, head: str) -> tuple[Layer, ...]:
        shared = sequential(weights, "mlp_extractor.shared_net", activation)  # before version 1.8
        own = sequential(weights, f"mlp_extractor.{name}", activation)
        return *shared, *own, dense(weights, head)

    memory = lstm_stack(weights, "lstm_actor")
    return Blueprint(
        (*memory, *branch("policy_net", "action_net")),
        value=() if memory else branch("value_net", "value_net"),
        log_std=None if use_sde else weights.get("log_std"),
        squashed=bool(options.get("squash_output")),
        # State-dependent exploration keeps its noise for many steps, and is only for training.
        sampled=not use_sde,
    )


def _sac(weights: Weights, activation: str, options: dict[str, Any]) -> Blueprint:
    hidden = sequential(weights, "actor.latent_pi", activation)
    if "actor.log_std" in weights:  # state-dependent exploration
        if "actor.mu.weight" in weights:
            return Blueprint((*hidden, dense(weights, "actor.mu")), squashed=True, sampled=False)
        clip = float(options.get("clip_mean", _SDE_MEAN_CLIP))
        mean = dense(weights, "actor.mu.0")
        return Blueprint((*hidden, mean), squashed=True, sampled=False, mean_clip=clip)
    head = Dense.stacked(dense(weights, "actor.mu"), dense(weights, "actor.log_std"))
    return Blueprint((*hidden, head), squashed=True, log_std_range=_SAC_LOG_STD)
