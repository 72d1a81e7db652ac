"""Training on from a saved or zoo policy, which keeps its layers and its statistics."""

from typing import Any

import torch

from rllib_aprl.config import TrainConfig
from rllib_aprl.config.schema import CONVOLUTIONAL, FLAT, SYMMETRIC
from rllib_aprl.config.values import revised
from rllib_aprl.errors import InputError
from rllib_aprl.games import Game, Seat, Seating
from rllib_aprl.policies.composite import NoiseBall
from rllib_aprl.policies.loading import PlayerSpec, load_player
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.policies.networks import NOISELESS, ActorCritic, Head, NetworkSpec


def load(name: str, config: TrainConfig, game: Game) -> ActorCritic:
    player = load_player(name, game, Seating.of(game, config.victim_seat).opponent)
    if isinstance(player, NoiseBall) != (config.noise_ball.epsilon is not None):
        raise InputError(
            f"{name} and this config must both have a noise_ball, or neither. To "
            "learn corrections to a policy, name it as noise_ball.base instead."
        )
    player = player.corrector if isinstance(player, NoiseBall) else player
    if not isinstance(player, NetworkPlayer):
        raise InputError(f"'{name}' has no weights to train.")
    spec, described = player.network.architecture, PlayerSpec.parse(name).description()
    if spec.choices and described and described.steps is not None:  # trained here, with samples
        spec = spec.model_copy(update={"head": Head()})
    if not spec.trainable:
        raise InputError(
            f"'{name}' has a form of network that is not trained here. "
            "See docs/importing.md, Training one further."
        )
    return player.network


def adopt(config: TrainConfig, theirs: NetworkSpec, seat: Seat) -> TrainConfig:
    """With the policy's settings written in, so that the run's config says what it trains."""
    read = set(theirs.inputs or ())
    parts = tuple(part for part in seat.observation_parts if read >= set(seat.entries([part])))
    layers = {key: getattr(theirs, key) for key in ("hidden", "activation", "lstm", "shared")}
    encoder = CONVOLUTIONAL if theirs.encoder else SYMMETRIC if theirs.symmetric else FLAT
    wanted: dict[str, dict[str, Any]] = {
        "network": layers | {"inputs": parts or None, "encoder": encoder},
        "normalise": {"observations": theirs.observation_clip is not None, "uncentred": ()},
    }
    if theirs.observation_clip is not None:
        wanted["normalise"]["observation_clip"] = theirs.observation_clip
    for name, settings in wanted.items():
        section = getattr(config, name)
        for key in sorted(settings.keys() & section.model_fields_set):
            stated, fixed = getattr(section, key), settings[key]
            if stated != fixed and not (key == "inputs" and set(stated or ()) == set(parts)):
                raise InputError(
                    f"start_from: {config.start_from} brings its own network and observation "
                    f"statistics, in which {name}.{key} is {fixed}, not {stated}. Leave that key "
                    "out, as the config `fine_tune` does."
                )
        config = revised(config, **{name: revised(section, **settings)})
    return config


def check_fit(config: TrainConfig, theirs: NetworkSpec, ours: NetworkSpec) -> None:
    if theirs.squashed_into != ours.squashed_into:
        raise InputError(
            f"start_from: {config.start_from} does not combine with learner={config.learner}. "
            "SAC's policies are squashed and the others' are not, so each trains on only its own."
        )
    if theirs.inputs != ours.inputs:
        raise InputError(f"start_from: {config.start_from} reads broken parts of the observation.")


def copy_weights(start: ActorCritic, network: ActorCritic, least_log_std: float | None) -> None:
    weights, own = start.state_dict(), network.state_dict()
    if (start.log_std <= NOISELESS).all():  # without noise it would never try anything new
        weights["log_std"] = own["log_std"]
    if least_log_std is not None:
        weights["log_std"] = weights["log_std"].clamp(min=least_log_std)
    if start.architecture.context_size != network.architecture.context_size:
        # The value starts as it was, heeding the observation alone.
        layers = (key for key in own if key.startswith("value.") and ".encoder." not in key)
        size = own[first := next(layers)].shape[1] - network.architecture.context_size
        weights[first] = torch.cat([weights[first][:, :size], 0 * own[first][:, size:]], dim=1)
    network.load_state_dict(weights)
