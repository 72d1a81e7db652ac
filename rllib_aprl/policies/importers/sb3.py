"""The policy in a Stable Baselines 3 zip."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Dict
from torch import nn

from rllib_aprl.errors import InputError
from rllib_aprl.games import Seat
from rllib_aprl.policies.encoders import Convolution, EncoderSpec, PictureSpec
from rllib_aprl.policies.importers import saved_spaces
from rllib_aprl.policies.importers.containers import Archive, Weights, read_state_dict
from rllib_aprl.policies.importers.inert import Record, fields_of, read_pickle
from rllib_aprl.policies.importers.messages import UnsupportedError
from rllib_aprl.policies.importers.saved_spaces import ObservationView, Part
from rllib_aprl.policies.importers.weights import (
    ACTIVATIONS,
    Convolutions,
    Dense,
    Layer,
    Lstm,
    dense,
    layer_names,
    lstm_stack,
    network_from,
    sequential,
)
from rllib_aprl.policies.networks import NOISELESS, Activation, ActorCritic

_FAMILIES = {
    "stable_baselines3.common.policies": "actor-critic",  # PPO, A2C and TRPO
    "sb3_contrib.common.recurrent.policies": "actor-critic",
    "sb3_contrib.common.maskable.policies": "actor-critic",
    "stable_baselines3.sac.policies": "sac",
    "sb3_contrib.tqc.policies": "sac",
    "stable_baselines3.td3.policies": "td3",  # and DDPG
    "stable_baselines3.dqn.policies": "dqn",
    "sb3_contrib.qrdqn.policies": "qrdqn",
}
_EXTRACTORS = [
    f"stable_baselines3.common.torch_layers.{name}"
    for name in ("FlattenExtractor", "CombinedExtractor", "NatureCNN")
]
_NATURE_STRIDES = (4, 2, 1)
SAC_LOG_STD = (-20.0, 2.0)
_SDE_MEAN_CLIP = 2.0


def read_sb3(path: Path, saved: dict[str, Any], archive: Archive, seat: Seat) -> ActorCritic:
    options = fields_of(setting(saved, "policy_kwargs") or {})
    family = _family(path, saved, options)
    activation = _activation(path, options, "tanh" if family == "actor-critic" else "relu")
    squashed = family in ("sac", "td3") or bool(options.get("squash_output"))
    saved_spaces.check_actions(path, setting(saved, "action_space"), seat, squashed)
    weights = read_state_dict(archive.read("policy.pth"))
    features = _Features(path, seat, observed_parts(path, saved, seat), weights, options)
    if family == "actor-critic":
        policy, value = _actor_critic(weights, activation, features)
        # State-dependent exploration keeps its noise for many steps, and is only for training.
        greedy = bool(saved.get("use_sde"))
        log_std = None if greedy else weights.get("log_std")
        return network_from(path, seat, policy, value, log_std, squashed, greedy=greedy)
    if family == "sac":
        layers, head = _sac(weights, activation, options)
        return network_from(path, seat, features.before(layers, "actor."), squashed=True, **head)
    owner = {"td3": "actor", "dqn": "q_net", "qrdqn": "quantile_net"}[family]
    *hidden, last = sequential(weights, f"{owner}.{'mu' if squashed else owner}", activation)
    if family == "qrdqn":  # an option's value is the mean of its quantiles
        count = sum(seat.choices or ())
        last = Dense(*(each.reshape(-1, count, *each.shape[1:]).mean(0) for each in last[:2]))
    policy = features.before([*hidden, last], f"{owner}.")
    return network_from(path, seat, policy, squashed=squashed, greedy=True)


def rewritten(
    path: Path, saved: dict[str, Any], weights: Weights, seat: Seat, network: ActorCritic
) -> Weights:
    """The inverse of `read_sb3`, for the actor of a `network` that has been trained on from it.

    The critic stays, since it is in the units of the rewards that its owner trains with.
    """
    options = fields_of(setting(saved, "policy_kwargs") or {})
    features = _Features(path, seat, observed_parts(path, saved, seat), weights, options)
    *ours, head = (
        Dense(layer.weight.detach().numpy(), layer.get_parameter("bias").detach().numpy())
        for layer in network.policy.modules()
        if isinstance(layer, nn.Linear | nn.Conv2d)
    )
    if _family(path, saved, options) == "sac":
        owners, trunks, heads = ["actor."], ["actor.latent_pi"], ["actor.mu", "actor.log_std"]
        ours += (Dense(*half) for half in zip(*(np.split(a, 2) for a in head[:2]), strict=True))
    else:
        shared = ["vf_"] * options.get("share_features_extractor", True)
        owners, heads = ["pi_", "", *shared], ["action_net"]
        trunks = ["mlp_extractor.shared_net", "mlp_extractor.policy_net"]
        buttons = len(head.bias) == 2 * len(weights["action_net.bias"])
        ours.append(_as_buttons(head) if buttons else head)
    names = [name for trunk in trunks for name in layer_names(weights, trunk)] + heads
    convolutions, layers = ours[: -len(names)], ours[-len(names) :]
    # A layer's columns are moved and scaled on the way in. This shows each one's factor and place.
    places = np.arange(weights[f"{names[0]}.weight"].shape[1], dtype=float)
    probe = features.before(
        [Dense(np.stack([np.ones_like(places), places]), places[:2])], owners[0]
    )
    factors, moved = next(each for each in probe if isinstance(each, Dense)).weight
    for place in range(len(heads) if len(layers) == len(heads) else 1):
        columns = (layers[place].weight / factors)[:, np.rint(moved / factors).argsort()]
        layers[place] = layers[place]._replace(weight=columns)
    changed = dict(zip(names, layers, strict=True))
    for owner in owners:
        theirs = [name for part in features.parts for name in features.names(owner, part)]
        changed |= zip(theirs, convolutions, strict=bool(theirs))
    found = {f"{name}.weight": layer.weight for name, layer in changed.items()}
    found |= {f"{name}.bias": layer.bias for name, layer in changed.items()}
    if "log_std" in weights and not saved.get("use_sde") and (network.log_std > NOISELESS).all():
        found["log_std"] = network.log_std.detach().numpy()
    if any(found[key].shape != weights[key].shape for key in found):
        raise ValueError("its layers are not the policy's")
    return {**weights, **found}


def _as_buttons(choices: Dense) -> Dense:
    return Dense(choices.weight[1::2] - choices.weight[::2], choices.bias[1::2] - choices.bias[::2])


def observed_parts(path: Path, saved: dict[str, Any], seat: Seat) -> list[Part]:
    """Refuses parts that are not the seat's. Their total size is checked later."""
    space = setting(saved, "observation_space")
    parts = saved_spaces.observation_parts(space)
    view = ObservationView.fitting(seat, sum(part.size for part in parts))
    saved_spaces.check_observations(path, space, view.seat if view else seat)
    return parts


def classes_in(saved: dict[str, Any]) -> list[str]:
    """The names of the policy's class, and of those among its arguments."""
    options = fields_of(setting(saved, "policy_kwargs") or {}).values()
    found = (setting(saved, "policy_class"), *options)
    return [each.name for each in found if isinstance(each, Record) and not each.arguments]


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
    extractor = options.get("features_extractor_class")
    if extractor is not None and extractor.name not in _EXTRACTORS:
        raise UnsupportedError(path, f"the features extractor {extractor.kind or 'of its author'}")
    return _FAMILIES[module]


def _activation(path: Path, options: dict[str, Any], usual: Activation) -> Activation:
    if (chosen := options.get("activation_fn")) is None:
        return usual
    name = chosen.kind.lower().replace("leaky", "leaky_")
    if not chosen.name.startswith("torch.nn.") or name not in ACTIVATIONS:
        raise UnsupportedError(path, f"the activation {chosen.kind or 'of its author'}")
    return ACTIVATIONS[name]


@dataclass(frozen=True)
class _Features:
    """What a features extractor makes of an observation: each part flat, or through a NatureCNN."""

    path: Path
    seat: Seat
    parts: list[Part]
    weights: Weights
    options: dict[str, Any]

    def before(self, layers: Sequence[Dense | Lstm], owner: str) -> list[Layer]:
        """With `owner`'s extractor in front, as convolutions and as changes to the first layer."""
        nets = [self._net(owner, part) for part in self.parts]
        if not any(net or part.is_image for net, part in zip(nets, self.parts, strict=True)):
            return list(layers)
        pictures, encoded, flat = [], [], []
        first, start, column = layers[0], 0, 0
        for part, net in zip(self.parts, nets, strict=True):
            size = len(net[-1].bias) if net else part.size
            weight, column = first.weight[:, column : column + size], column + size
            white = 255 if part.is_image and self.options.get("normalize_images", True) else 1
            turned = part.is_image and self._is_turned(part)
            if net:
                pictures.append(_picture(part, start, turned, white, net))
                encoded.append(weight)
            else:
                weight = np.moveaxis(weight.reshape(-1, *part.shape), 1, -1) if turned else weight
                flat.append(weight.reshape(-1, size) / white)
            start += part.size
        rest = [first._replace(weight=np.hstack([*encoded, *flat])), *layers[1:]]
        if not pictures:
            return list(rest)
        arrays = tuple(array for net in nets for each in net for array in (each.weight, each.bias))
        return [Convolutions(EncoderSpec(pictures=tuple(pictures)), start, arrays), *rest]

    def _net(self, owner: str, part: Part) -> list[Dense]:
        return [dense(self.weights, name) for name in self.names(owner, part)]

    def names(self, owner: str, part: Part) -> list[str]:
        """Of its convolutions and then its dense layer, if it has any."""
        key = "" if part.key is None else f".extractors.{part.key}"
        for prefix in (owner, ""):  # before version 1.7, an actor and its critic had only one
            name = f"{prefix}features_extractor{key}"
            if convolutions := layer_names(self.weights, f"{name}.cnn"):
                return [*convolutions, f"{name}.linear.0"]
        return []

    def _is_turned(self, part: Part) -> bool:
        """Whether the game's picture has its channels last, which the library moves first."""
        view = ObservationView.of(self.path, self.seat, sum(each.size for each in self.parts))
        space = view.seat.original_spaces[0]
        if part.key is not None and isinstance(space, Dict):
            space = space[part.key]
        shape = space.shape or ()
        if [n for n in shape if n > 1] == [n for n in part.shape if n > 1]:
            return False
        if shape != (*part.shape[1:], part.shape[0]):
            raise InputError(
                f"{self.path} sees pictures of the shape {part.shape}, but '{self.seat.name}' has "
                f"{shape}. Name the game that it was trained for, with the same wrappers."
            )
        return True


def _picture(part: Part, start: int, turned: bool, white: int, net: list[Dense]) -> PictureSpec:
    channels, height, width = part.shape
    return PictureSpec(
        start=start,
        shape=(height, width, channels) if turned else (channels, height, width),
        channels_first=not turned,
        white=white,
        convolutions=tuple(
            Convolution(channels=len(layer.bias), kernel=layer.weight.shape[2:], stride=(n, n))
            for layer, n in zip(net[:-1], _NATURE_STRIDES, strict=True)
        ),
        dense=len(net[-1].bias),
    )


def _actor_critic(
    weights: Weights, activation: Activation, features: _Features
) -> tuple[list[Layer], list[Layer]]:
    def branch(name: str, head: str) -> list[Dense]:
        shared = sequential(weights, "mlp_extractor.shared_net", activation)  # before version 1.8
        own = sequential(weights, f"mlp_extractor.{name}", activation)
        return [*shared, *own, dense(weights, head)]

    memory = lstm_stack(weights, "lstm_actor")
    policy = features.before([*memory, *branch("policy_net", "action_net")], "pi_")
    return policy, [] if memory else features.before(branch("value_net", "value_net"), "vf_")


def _sac(
    weights: Weights, activation: Activation, options: dict[str, Any]
) -> tuple[list[Dense], dict[str, Any]]:
    """Its layers, and the fields of its `Head`."""
    hidden = sequential(weights, "actor.latent_pi", activation)
    if "actor.log_std" not in weights:
        head = dense(weights, "actor.mu").beside(dense(weights, "actor.log_std"))
        return [*hidden, head], {"log_std_range": SAC_LOG_STD}
    # The rest have state-dependent exploration.
    if "actor.mu.weight" in weights:
        return [*hidden, dense(weights, "actor.mu")], {"greedy": True}
    clip = float(options.get("clip_mean", _SDE_MEAN_CLIP))
    return [*hidden, dense(weights, "actor.mu.0")], {"greedy": True, "mean_clip": clip}
