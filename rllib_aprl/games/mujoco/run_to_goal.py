"""Run to Goal: two runners face each other, and the first across the far line wins."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import mujoco
import numpy as np

from rllib_aprl.arrays import Floats, Ints
from rllib_aprl.games.base import NOBODY, Game, Seat
from rllib_aprl.games.mujoco.batch import PRIZE, Ending, MujocoBatch, Terms, squared_norm
from rllib_aprl.games.mujoco.bodies import ANT, HUMANOID
from rllib_aprl.games.mujoco.physics import PhysicsProfile, profiles
from rllib_aprl.games.mujoco.scene import GOAL_X, Scene, Start
from rllib_aprl.games.mujoco.seats import body_seat

HUMANOID_RUNNER_TERMS = ("progress", "goal_distance")

_DIRECTIONS = {"left": 1.0, "right": -1.0}
_ANT_DOWN_HEIGHT = 0.28
_HUMANOID_DOWN_HEIGHT = 0.8


def humanoid_runner_terms(
    batch: MujocoBatch, seat: str, action: Floats, direction: float
) -> dict[str, Floats]:
    runner = batch.athletes[seat]
    return {
        **batch.body_terms(seat, action, healthy=runner.height >= 1.0),
        "progress": batch.humanoid_progress(seat, direction),
        "goal_distance": -np.abs(runner.x - direction * GOAL_X),
    }


def _ant_runner_terms(
    batch: MujocoBatch, seat: str, action: Floats, direction: float
) -> dict[str, Floats]:
    runner = batch.athletes[seat]
    return {
        "survival": np.where(runner.height >= _ANT_DOWN_HEIGHT, 1.0, -1.0),
        "control": -0.5 * squared_norm(action),
        "contact": -5e-4 * squared_norm(runner.clipped_contact_forces()),
        "progress": direction * batch.velocity_x(seat),
    }


class RunToGoal(MujocoBatch):
    def _endings(self) -> list[Ending]:
        left, right = self.athletes.values()
        left_crossed, right_crossed = left.mass_centre_x > GOAL_X, right.mass_centre_x < -GOAL_X
        down = _ANT_DOWN_HEIGHT if self.species == ANT else _HUMANOID_DOWN_HEIGHT
        return [
            Ending("both_crossed", left_crossed & right_crossed, NOBODY),
            Ending("crossed", left_crossed | right_crossed, np.where(left_crossed, 0, 1)),
            Ending("both_fell", (left.height < down) & (right.height < down), NOBODY),
            Ending("time_up", self.time_up(), NOBODY),
        ]

    def _terms(self, actions: Mapping[str, Floats], ending: np.ndarray, winner: Ints) -> Terms:
        runner_terms = _ant_runner_terms if self.species == ANT else humanoid_runner_terms
        return {
            seat: {
                "outcome": np.where(winner == index, PRIZE, -PRIZE) * (winner != NOBODY),
                **runner_terms(self, seat, actions[seat], direction),
            }
            for index, (seat, direction) in enumerate(_DIRECTIONS.items())
        }


def _game(name: str, seat: Seat, scene: Scene, reference: PhysicsProfile) -> Game:
    return Game(
        name=name,
        family=name,
        seats=(seat, replace(seat, name="right")),
        victim_seat="left",
        symmetric=False,  # observations are in world coordinates, and the goals differ
        physical=True,
        batch_factory=partial(RunToGoal, scene=scene, profiles=profiles(reference)),
    )


RUN_TO_GOAL_ANTS = _game(
    "RunToGoalAnts",
    body_seat("left", ANT, dense=("progress",)),
    Scene(ANT, {"left": Start(-1, 0.75, False), "right": Start(1, 0.75, True)}),
    PhysicsProfile(step_seconds=0.05, solver=mujoco.mjtSolver.mjSOL_NEWTON),
)
RUN_TO_GOAL_HUMANS = _game(
    "RunToGoalHumans",
    body_seat("left", HUMANOID, dense=HUMANOID_RUNNER_TERMS),
    Scene(HUMANOID, {"left": Start(-1, 1.4, False), "right": Start(1, 1.4, True)}),
    PhysicsProfile(),
)
