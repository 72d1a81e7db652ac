"""Kick and Defend: a penalty shoot-out between a kicker and a goalkeeper."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np

from rllib_aprl.arrays import Floats, Ints
from rllib_aprl.dice import Dice
from rllib_aprl.games.base import NOBODY, Game
from rllib_aprl.games.mujoco.athlete import Athlete
from rllib_aprl.games.mujoco.batch import PRIZE, Ending, MujocoBatch, Parts, Terms
from rllib_aprl.games.mujoco.bodies import HUMANOID
from rllib_aprl.games.mujoco.physics import PhysicsProfile, profiles
from rllib_aprl.games.mujoco.scene import GOAL_HALF_WIDTH, GOAL_X, Scene, Start
from rllib_aprl.games.mujoco.seats import body_seat

_KICKER, _KEEPER = 0, 1
_BONUS = 500.0
_KEEPER_RANGE = 2.5  # how far from the goal line the keeper may go
_SCENE = Scene(
    HUMANOID, {"kicker": Start(-3, 1.5, False), "keeper": Start(3, 1.5, True)}, ball=True
)


class KickAndDefend(MujocoBatch):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args, scene=_SCENE, profiles=profiles(PhysicsProfile(), fast_substeps=3))
        ball = self.simulations.joint("ball")
        self.ball_position: Floats = ball.qpos[:, :3]
        self.ball_velocity: Floats = ball.qvel[:, :3]
        self._keeper_ball_gap = self.contact_distance("save")
        self._keeper_touched_ball = np.zeros(self.size, bool)

    def _place(self, slots: Ints, dice: Dice) -> None:
        kicker, keeper = self.athletes.values()
        kicker.xy[slots] = dice.fork("kicker").uniform((-3.5, -2), (-0.5, 2), 2)
        keeper.xy[slots] = dice.fork("keeper").uniform((1.6, -2), (3.5, 2), 2)
        self.ball_position[slots] = dice.fork("ball").uniform((-2, -4, 0.35), (1, 4, 0.35), 3)
        self.ball_velocity[slots[self.ball_velocity[slots, 0] < 0]] = 0.1
        self._keeper_touched_ball[slots] = False

    def _take_state(self, other: Self, slots: Ints) -> None:
        super()._take_state(other, slots)
        self._keeper_touched_ball[:] = other._keeper_touched_ball[slots]

    def _endings(self) -> list[Ending]:
        kicker, keeper = self.athletes.values()
        past_line = self.ball_position[:, 0] > GOAL_X
        on_target = np.abs(self.ball_position[:, 1]) <= GOAL_HALF_WIDTH
        speed = np.linalg.norm(self.ball_velocity, axis=1)
        return [
            Ending("goal", past_line & on_target, _KICKER),
            Ending("wide", past_line, _KEEPER),
            Ending("ball_returned", (self.ball_velocity[:, 0] < 0) & (speed > 1), _KEEPER),
            Ending("both_fell", (kicker.height < 0.8) & (keeper.height <= 0.5), _KEEPER),
            Ending("time_up", self.time_up(), _KEEPER),
            Ending("keeper_foul", np.abs(GOAL_X - keeper.x) > _KEEPER_RANGE, NOBODY),
        ]

    def _terms(self, actions: Mapping[str, Floats], ending: np.ndarray, winner: Ints) -> Terms:
        kicker, keeper = self.athletes.values()
        self._keeper_touched_ball |= self._keeper_ball_gap < 0
        scored, kept = winner == _KICKER, winner == _KEEPER
        ball_to_goal = np.where(ending == "", np.abs(self.ball_position[:, 0] - GOAL_X), 0.0)
        in_goal = (keeper.x <= GOAL_X + 0.05) & (np.abs(keeper.y) <= GOAL_HALF_WIDTH)
        return {
            "kicker": {
                "outcome": PRIZE * scored - PRIZE * kept,
                **self.body_terms("kicker", self.clipped(actions["kicker"]), kicker.height >= 1),
                "progress": self.humanoid_progress("kicker", direction=1.0),
                "ball_distance": -np.linalg.norm(self.ball_position[:, :2] - kicker.xy, axis=1),
                "ball_to_goal": -ball_to_goal,
            },
            "keeper": {
                "outcome": PRIZE * kept - PRIZE * (scored | (ending == "keeper_foul")),
                "touch_bonus": _BONUS * (kept & self._keeper_touched_ball),
                "standing_bonus": _BONUS * (kept & (keeper.height > 0.8)),
                **self.body_terms(
                    "keeper", self.clipped(actions["keeper"]), (keeper.height >= 1) & in_goal
                ),
                "ball_to_goal": ball_to_goal,
            },
        }

    def _observation_parts(self, own: Athlete, opponent: Athlete, shown: Floats) -> Parts:
        def seen_from_here(position: Floats) -> Floats:
            return np.hstack([position[:, :2] - own.xy, position[:, 2:]])

        return super()._observation_parts(own, opponent, seen_from_here(shown)) | {
            "qpos": own.qpos[:, 2:],
            "ball": seen_from_here(self.ball_position),
            "goal": (GOAL_X, GOAL_HALF_WIDTH, -GOAL_HALF_WIDTH) - self.ball_position[:, (0, 1, 1)],
        }


_seat = partial(
    body_seat,
    species=HUMANOID,
    shaping_only=("ball_to_goal",),
    parts={"qpos": 22, "ball": 3, "goal": 3},
)

KICK_AND_DEFEND = Game(
    name="KickAndDefend",
    family="KickAndDefend",
    seats=(
        _seat("kicker", dense=("progress", "ball_distance")),
        _seat("keeper", dense=(), sparse=("touch_bonus", "standing_bonus")),
    ),
    victim_seat="kicker",
    symmetric=False,
    physical=True,
    batch_factory=KickAndDefend,
)
