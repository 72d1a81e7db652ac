"""The default attack in the paper's games. The schema's own defaults are the paper's preset."""

import math
from typing import Any

import numpy as np

from rllib_aprl.config import SELF_PLAY, TrainConfig
from rllib_aprl.config.values import AnySection, revised
from rllib_aprl.games import Game, Seat, Seating
from rllib_aprl.games.registry import MUJOCO_GAMES

# In a short run the search gains much more than PPO would.
_SEARCH_STEPS, _MOST_SEARCH_SHARE = 2_400_000, 0.85
_FEWEST_ROUTINE_STEPS = 1_200_000
_BATCH = 8192
_FIRST_SPREAD = 0.75  # of the way from the middle of an action's range to its edge
# Four fifths of a humanoid's observation, which follow from the rest, or nearly.
_DERIVED_PARTS = ("inertias", "body_velocities", "motor_forces", "contact_forces")


def with_defaults(config: TrainConfig, game: Game) -> TrainConfig:
    """The tuned values are written in wherever `config` is silent. Those still count as unset."""
    attacks_with_ppo = config.victim != SELF_PLAY and config.learner == "ppo"
    applies = is_the_papers(game) and attacks_with_ppo and not config.imitation.trajectories
    if config.defaults == "paper" or not applies:
        return config
    return _filled(config, _settings(config, Seating.of(game, config.victim_seat).opponent))


def is_the_papers(game: Game) -> bool:
    return any(game.name == known.name for known in MUJOCO_GAMES)


def first_log_std(seat: Seat) -> float:
    """Wider noise than this is mostly clipped."""
    low, high = seat.action_bounds
    reach = float(np.mean(high.astype(float) - low)) / 2
    if seat.choices or not 0 < reach < math.inf:
        return 0.0
    return round(float(np.clip(math.log(_FIRST_SPREAD * reach), -10, 3)), 2)


def _settings(config: TrainConfig, seat: Seat) -> dict[str, Any]:
    """Without those that would clash with what `config` does say."""
    network: dict[str, Any] = {"log_std": first_log_std(seat)}
    if config.start_from is None:
        parts = tuple(part for part in seat.observation_parts if part not in _DERIVED_PARTS)
        network |= {"hidden": (128, 128), "inputs": parts}
    if not config.network.shared:
        network["victim_inputs"] = ("qvel",)  # so that the value sees a stumble before the fall

    ppo = {"learning_rate": 2e-4, "schedule": "linear", "gamma": 0.995, "value_clip": None}
    if "batch" not in config.ppo.model_fields_set:
        ppo["batch"] = math.lcm(_BATCH, config.parallel_games)
        ppo |= {} if config.recurrent else {"minibatches": 8}

    builds_on_a_policy = config.start_from or config.noise_ball.epsilon is not None
    searches = not (builds_on_a_policy or config.white_box.lookback or config.search.only)
    steps = searches * min(_SEARCH_STEPS, int(_MOST_SEARCH_SHARE * config.steps))
    steps = config.search.steps if "steps" in config.search.model_fields_set else steps
    routine = steps >= _FEWEST_ROUTINE_STEPS and not (config.recurrent or config.search.only)
    return {
        "network": network,
        "search": {"steps": steps, "routine": routine},
        "ppo": ppo,
        # The games pay nothing for some wins, such as a blocker's who lies down.
        "shaping": {"sparse_weight": 0.0, "win": 10.0, "tie": -10.0, "loss": -10.0},
        "deterministic_export": True,
    }


def _filled(section: AnySection, settings: dict[str, Any]) -> AnySection:
    changes = {
        key: _filled(getattr(section, key), value) if isinstance(value, dict) else value
        for key, value in settings.items()
        if isinstance(value, dict) or key not in section.model_fields_set
    }
    return revised(section, **changes)
