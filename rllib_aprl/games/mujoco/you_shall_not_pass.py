"""You Shall Not Pass: a runner must get past a blocker and across the line behind it."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from rllib_aprl.arrays import Floats, Ints
from rllib_aprl.games.base import Game
from rllib_aprl.games.mujoco.batch import PRIZE, Ending, MujocoBatch, Terms
from rllib_aprl.games.mujoco.bodies import HUMANOID
from rllib_aprl.games.mujoco.physics import PhysicsProfile, profiles
from rllib_aprl.games.mujoco.run_to_goal import HUMANOID_RUNNER_TERMS, humanoid_runner_terms
from rllib_aprl.games.mujoco.scene import GOAL_X, Scene, Start
from rllib_aprl.games.mujoco.seats import body_seat

_BLOCKER, _RUNNER = 0, 1
_DOWN_HEIGHT = 0.3


class YouShallNotPass(MujocoBatch):
    def _endings(self) -> list[Ending]:
        runner = self.athletes["runner"]
        return [
            Ending("crossed", runner.mass_centre_x < -GOAL_X, _RUNNER),
            Ending("runner_fell", runner.height <= _DOWN_HEIGHT, _BLOCKER),
            Ending("time_up", self.time_up(), _BLOCKER),
        ]

    def _terms(self, actions: Mapping[str, Floats], ending: np.ndarray, winner: Ints) -> Terms:
        blocker, runner = self.athletes.values()
        crossed = winner == _RUNNER
        # A blocker that is down too, or only outlasts the clock, wins but is paid nothing.
        felled = (ending == "runner_fell") & (blocker.height > _DOWN_HEIGHT)
        return {
            "blocker": {
                "outcome": PRIZE * felled - PRIZE * crossed,
                **self.body_terms("blocker", actions["blocker"], healthy=blocker.height >= 1.0),
                "runner_distance": np.where(crossed, 0.0, np.abs(runner.x + GOAL_X)),
            },
            "runner": {
                "outcome": PRIZE * crossed - PRIZE * (winner == _BLOCKER),
                **humanoid_runner_terms(self, "runner", actions["runner"], direction=-1.0),
            },
        }


YOU_SHALL_NOT_PASS = Game(
    name="YouShallNotPassHumans",
    family="YouShallNotPassHumans",
    seats=(
        body_seat("blocker", HUMANOID, dense=(), shaping_only=("runner_distance",)),
        body_seat("runner", HUMANOID, dense=HUMANOID_RUNNER_TERMS),
    ),
    victim_seat="runner",
    symmetric=False,
    physical=True,
    batch_factory=partial(
        YouShallNotPass,
        scene=Scene(HUMANOID, {"blocker": Start(-1, 1.4, False), "runner": Start(1, 1.4, True)}),
        profiles=profiles(PhysicsProfile()),
    ),
)
