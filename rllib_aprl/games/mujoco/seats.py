"""Describes a body's seat in a MuJoCo game."""

from collections.abc import Mapping

import numpy as np
from gymnasium.spaces import Box

from rllib_aprl.games.base import Seat
from rllib_aprl.games.mujoco.bodies import HUMANOID, Species

BODY_TERMS = ("survival", "control", "contact")

_BODIES = 13  # in the ant and the humanoid alike


def body_seat(
    name: str,
    species: Species,
    *,
    dense: tuple[str, ...],
    sparse: tuple[str, ...] = (),
    shaping_only: tuple[str, ...] = (),
    hints: tuple[str, ...] = (),
    parts: Mapping[str, int] | None = None,
) -> Seat:
    """The arguments add to the terms and observation parts that every body has, or resize one."""
    all_parts = {**_body_parts(species), **(parts or {})}
    return Seat(
        name,
        Box(-np.inf, np.inf, (sum(all_parts.values()),), np.float32),
        species.action_space,
        sparse_terms=("outcome", *sparse),
        dense_terms=(*BODY_TERMS, *dense, *shaping_only),
        shaping_only_terms=shaping_only,
        hints=hints,
        observation_parts=all_parts,
    )


def _body_parts(species: Species) -> dict[str, int]:
    positions, velocities = 7 + species.motors, 6 + species.motors
    dynamics = {
        "inertias": 10 * _BODIES,
        "body_velocities": 6 * _BODIES,
        "motor_forces": velocities,
    }
    return {
        "qpos": positions,
        "qvel": velocities,
        **(dynamics if species == HUMANOID else {}),
        "contact_forces": 6 * _BODIES,
        "opponent_qpos": positions,
    }
