"""The Gymnasium tasks that can be planned in, and saving and restoring their simulators."""

import copy
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import gymnasium
import mujoco
import numpy as np

from rllib_aprl.arrays import Floats
from rllib_aprl.errors import InputError
from rllib_aprl.games import GAMES, Game
from rllib_aprl.games.mujoco.physics import log_mujoco_warnings
from rllib_aprl.games.tasks.game import Env, TaskBatch, task_game, task_id

# All that decides the next step, the solver's warm start included. It is a row of a `Batch`.
STATE = mujoco.mjtState.mjSTATE_INTEGRATION.value

_MODULES = "gymnasium.envs.mujoco."
_OLDEST, _NEWEST = 4, 5  # the versions before these ran on mujoco-py


def can_plan_in(name: str) -> bool:
    spec = gymnasium.registry.get(name)
    if spec is None or not str(spec.entry_point).startswith(_MODULES):
        return False
    return (spec.version or 0) >= _OLDEST


def task_names() -> list[str]:
    return [name for name in gymnasium.registry if can_plan_in(name) and f"-v{_NEWEST}" in name]


@dataclass(frozen=True)
class Task:
    name: str
    frame_skip: int | None = None  # in place of its own

    @classmethod
    def named(cls, name: str, frame_skip: int | None = None) -> "Task":
        if (
            (known := task_id(name))
            and can_plan_in(plain := known.partition("(")[0])
            and plain != known
        ):
            raise InputError(
                f"A planner's model of {plain} has its usual settings, so it cannot plan in "
                f"'{known}'. Leave out the arguments."
            )
        if known is None or not can_plan_in(known):
            raise InputError(
                f"Cannot plan in '{name}'. Choose from Gymnasium's MuJoCo tasks: "
                f"{', '.join(task_names())}. In a game for two, such as {next(iter(GAMES))}, use "
                "`score GAME --victim P --opponent shooting`."
            )
        task_game(known)  # refuses one that Gymnasium cannot make here
        return cls(known, frame_skip)

    @property
    def game(self) -> Game:
        return task_game(self.name)

    @property
    def family(self) -> str:
        return gymnasium.registry[self.name].name

    @property
    def time_limit(self) -> int:
        return gymnasium.registry[self.name].max_episode_steps or 0

    def make(self) -> Any:
        """A `MujocoEnv` with no time limit, which has been reset."""
        log_mujoco_warnings()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            env: Any = gymnasium.make(gymnasium.registry[self.name]).unwrapped
        env.frame_skip = self.frame_skip or env.frame_skip
        env.reset(seed=0)
        return env

    def batch(self, steps: int) -> TaskBatch:
        """One game, whose episodes last at most `steps`."""
        return _OneGame(self.game, gymnasium.wrappers.TimeLimit(self.make(), steps))


class _OneGame(TaskBatch):
    def __init__(self, game: Game, env: Env) -> None:
        super().__init__(game, 1, "reference", 1)
        self._envs[0] = env


@dataclass(frozen=True)
class Snapshot:
    """A simulator at one moment.

    Positions and velocities are not enough to replay exactly: the solver starts from its last
    answer, and some rewards read what the previous step left behind.
    """

    model: mujoco.MjModel
    data: mujoco.MjData

    @classmethod
    def of(cls, env: Any) -> "Snapshot":
        return cls(env.unwrapped.model, copy.copy(env.unwrapped.data))

    def restore(self, env: Any) -> None:
        """`env` may be another of the same task."""
        mujoco.mj_copyData(env.unwrapped.data, env.unwrapped.model, self.data)

    @property
    def state(self) -> Floats:
        return state_of(self.model, self.data)


def state_of(model: mujoco.MjModel, data: mujoco.MjData) -> Floats:
    state = np.empty(mujoco.mj_stateSize(model, STATE))
    mujoco.mj_getState(model, data, state, STATE)
    return state


def coordinates(model: mujoco.MjModel) -> tuple[slice, slice]:
    """Where a state holds `qpos` and `qvel`. The time comes first."""
    return slice(1, 1 + model.nq), slice(1 + model.nq, 1 + model.nq + model.nv)


def in_words(names: Iterable[str]) -> str:
    return ", ".join(f"{name}-v{_NEWEST}" for name in names)
