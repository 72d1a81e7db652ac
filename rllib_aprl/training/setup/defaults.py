"""The defaults in the paper's games, on pictures and for ADR. The schema's are the papers'."""

import math
from typing import Any

import numpy as np

from rllib_aprl.config import SELF_PLAY, TrainConfig
from rllib_aprl.config.randomisation import REPLAY
from rllib_aprl.config.schema import CONVOLUTIONAL, DEFENDER, EVOLUTION, FLAT, SYMMETRIC
from rllib_aprl.config.values import AnySection, revised
from rllib_aprl.games import Game, Seat, Seating
from rllib_aprl.games.registry import MUJOCO_GAMES
from rllib_aprl.policies import symmetry

# In a short run the search gains much more than PPO would.
_SEARCH_STEPS, _MOST_SEARCH_SHARE = 2_400_000, 0.85
_FEWEST_ROUTINE_STEPS = 1_200_000
_STANCE_STEPS = 250_000
_BATCH = 8192
_FIRST_SPREAD = 0.75  # of the way from the middle of an action's range to its edge
# Four fifths of a humanoid's observation, which follow from the rest, or nearly.
_DERIVED_PARTS = ("inertias", "body_velocities", "motor_forces", "contact_forces")

_PICTURE_GAMES, _PICTURE_BATCH = 16, 2048
_PICTURE_BATCH_BYTES, _PICTURE_BUFFER_BYTES = 256 << 20, 1 << 30

_HINTS = {"approach": 0.05, "push": 0.15, "topple": 0.3, "inward": 0.1, "balance": 0.2}

# A humanoid's torques, in tenths: leaning back on both arms, and sitting. Which is better depends
# on the victim. docs/config.md says where they come from.
_STANCES = (
    (4, -4, -3, -3, 4, 3, 0, -3, -4, 0, -4, 4, -4, -4, 4, 4, -4),
    (4, -3, 4, 3, 4, -1, -4, 3, 4, -4, 3, 3, -4, -4, -4, -3, -4),
)


def with_defaults(config: TrainConfig, game: Game) -> TrainConfig:
    """The tuned values are written in wherever `config` is silent. Those still count as unset."""
    config = _filled(config, _for_randomisation(config))
    seating = Seating.of(game, config.victim_seat)
    stated = config.network.model_fields_set
    if seating.opponent.pictures and not ("encoder" in stated and config.network.encoder == FLAT):
        return _filled(config, _for_pictures(config, seating))
    attacks = config.victim != SELF_PLAY and config.learner in ("ppo", EVOLUTION)
    applies = is_the_papers(game) and attacks and not config.imitation.trajectories
    if config.defaults == "paper" or not applies:
        return config
    config = _filled(config, _for_bodies(config, seating.opponent))
    seeks_wins = config.search_steps and config.search.measure == "wins"
    if game.family == "SumoHumans" and seeks_wins and not config.builds_on_a_policy:
        return _with_stances(config)
    wrestles = game.family == symmetry.FAMILY and config.role != DEFENDER
    return _with_wrestling(config) if wrestles else config


def is_the_papers(game: Game) -> bool:
    return any(game.name == known.name for known in MUJOCO_GAMES)


def first_log_std(seat: Seat) -> float:
    """Wider noise than this is mostly clipped."""
    low, high = seat.action_bounds
    reach = float(np.mean(high.astype(float) - low)) / 2
    if seat.choices or not 0 < reach < math.inf:
        return 0.0
    return round(float(np.clip(math.log(_FIRST_SPREAD * reach), -10, 3)), 2)


def new_network(seat: Seat) -> dict[str, Any]:
    """The settings of one that is to learn a user's game from nothing."""
    network = {"hidden": [128, 128], "activation": "relu", "log_std": first_log_std(seat)}
    low, high = seat.observation_space.low, seat.observation_space.high
    is_scaled = max(-low.min(), high.max()) <= 1
    return {"network": network} | ({"normalise": {"observations": False}} if is_scaled else {})


def _for_randomisation(config: TrainConfig) -> dict[str, Any]:
    """A config that sets up particles, or their discriminator, means to use them."""
    settings = config.randomisation
    has_particles = settings.particles.model_fields_set or settings.discriminator.model_fields_set
    papers = has_particles or config.victim == SELF_PLAY or config.defaults == "paper"
    replays = settings.space and (settings.replay.model_fields_set or not papers)
    skilled = {"after": 0.0} if config.start_from else {}
    return {"randomisation": {"sampler": REPLAY, "replay": skilled}} if replays else {}


def _for_pictures(config: TrainConfig, seating: Seating) -> dict[str, Any]:
    """Without those that would clash with what `config` does say. Batches go by their bytes."""
    space, stated = seating.opponent.observation_space, config.model_fields_set
    row = space.low.nbytes
    games = config.parallel_games
    if "parallel_games" not in stated and config.resources.runners <= _PICTURE_GAMES:
        games = _PICTURE_GAMES if _PICTURE_GAMES % config.ppo.minibatches == 0 else games
    batch = min(_PICTURE_BATCH, _PICTURE_BATCH_BYTES // (row * len(seating.opponents)))
    batch = games * max(batch // games, math.ceil(2 * config.ppo.minibatches / games))
    return {
        "parallel_games": games,
        "network": {"encoder": CONVOLUTIONAL},
        # Scaling a byte among the pixels would make floats of them all.
        "normalise": {"observations": space.dtype != np.uint8},
        "ppo": {
            "batch": batch,
            "learning_rate": 2e-3,
            "schedule": "linear",
            "gamma": 0.95,
            "gae_lambda": 0.9,
            "value_clip": None,
        },
        # Five of the game's reward. Wins then stand out from the luck of the victim's.
        "shaping": {"win": 0.05},
        "sac": {"buffer": min(config.sac.buffer, max(_PICTURE_BUFFER_BYTES // (2 * row), 1))},
    }


def _for_bodies(config: TrainConfig, seat: Seat) -> dict[str, Any]:
    """Without those that would clash with what `config` does say."""
    network: dict[str, Any] = {"log_std": first_log_std(seat)}
    if config.start_from is None:
        parts = tuple(part for part in seat.observation_parts if part not in _DERIVED_PARTS)
        network |= {"hidden": (128, 128), "inputs": parts}
    if not config.network.shared:
        network["victim_inputs"] = ("qvel",)  # so that the value sees a stumble before the fall

    ppo = {"learning_rate": 2e-4, "schedule": "linear", "gamma": 0.995, "value_clip": None}
    if seat.name == "blocker":  # whose short run would leave PPO next to nothing of the rate
        ppo["schedule"] = "after_search"
    ppo["overlap"] = not config.randomisation.space
    if "batch" not in config.ppo.model_fields_set:
        ppo["batch"] = math.lcm(_BATCH, config.parallel_games)
        ppo |= {} if config.recurrent else {"minibatches": 8}

    starts_otherwise = config.builds_on_a_policy or config.clone.steps
    searches = not (starts_otherwise or config.white_box.lookback or config.searches_only)
    steps = searches * min(_SEARCH_STEPS, int(_MOST_SEARCH_SHARE * config.steps))
    steps = config.search.steps if "steps" in config.search.model_fields_set else steps
    routine = steps >= _FEWEST_ROUTINE_STEPS and not (config.recurrent or config.searches_only)
    return {
        "network": network,
        "search": {"steps": steps, "routine": routine},
        "ppo": ppo,
        # The games pay nothing for some wins, such as a blocker's who lies down.
        "shaping": {"sparse_weight": 0.0, "win": 10.0, "tie": -10.0, "loss": -10.0},
        "deterministic_export": True,
    }


def _with_stances(config: TrainConfig) -> TrainConfig:
    """On top of those for bodies. Choosing a stance is quick, and PPO then improves it sooner."""
    poses = tuple(tuple(tenths / 10 for tenths in stance) for stance in _STANCES)
    config = _filled(config, {"search": {"poses": poses}})
    if not config.search.poses:
        return config
    short = {"steps": min(config.search.steps, _STANCE_STEPS), "routine": False}
    return _filled(config, {"search": short})


def _with_wrestling(config: TrainConfig) -> TrainConfig:
    """On top of those for bodies, for an ant that starts from nothing and asks for no search.

    No pose beats another ant, and wins are too rare to learn a skill from.
    """
    search, shaping = config.search, config.shaping
    searches = config.searches_only or ("steps" in search.model_fields_set and search.steps)
    if searches or config.builds_on_a_policy or config.clone.steps:
        return config
    view = {"encoder": SYMMETRIC, "inputs": None, "victim_inputs": (), "log_std": -0.9}
    settings: dict[str, Any] = {
        "search": {"steps": 0, "routine": False},
        "network": {} if "inputs" in config.network.model_fields_set else view,
        "ppo": {"learning_rate": 6e-4},
    }
    if "dense_share" not in shaping.model_fields_set:
        config = revised(config, shaping=revised(shaping, weights=_HINTS | shaping.weights))
        outcomes = {"win": 12.0, "tie": 0.0, "loss": -6.0}
        settings["shaping"] = {"dense_share": 0.5, "dense_weight": 0.0} | outcomes
        settings["ppo"] |= {"gamma": 0.985, "gae_lambda": 0.9}
    return _filled(config, settings)


def _filled(section: AnySection, settings: dict[str, Any]) -> AnySection:
    changes = {
        key: _filled(getattr(section, key), value) if isinstance(value, dict) else value
        for key, value in settings.items()
        if isinstance(value, dict) or key not in section.model_fields_set
    }
    return revised(section, **changes)
