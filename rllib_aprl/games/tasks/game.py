"""Gymnasium's single-player tasks, as games with one seat and no winner."""

import math
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import gymnasium
import numpy as np

from rllib_aprl import machine
from rllib_aprl.arrays import Bools, Floats, Ints, Seeds
from rllib_aprl.errors import HangError, InputError
from rllib_aprl.games.base import (
    NOBODY,
    NOT_FINITE,
    Disguise,
    Game,
    GameBatch,
    Step,
    check_physics,
)
from rllib_aprl.games.mujoco.physics import log_mujoco_warnings
from rllib_aprl.games.own.watch import Hung, watch
from rllib_aprl.games.parameters import Parameter
from rllib_aprl.games.spaces import action_in, observation_row, plain_seat
from rllib_aprl.games.tasks.parameters import TaskParameters

SEAT = "player"
REWARD = "reward"

_TERM_PREFIX = "reward_"
_STOCK = ("gymnasium.envs.", "rllib_aprl.")  # where tasks come from that no user has written

Env = gymnasium.Env[Any, Any]

for _arm in ("PuckPusher", "WeakReacher"):
    gymnasium.register(f"{_arm}-v0", f"rllib_aprl.games.tasks.arms:{_arm}", max_episode_steps=100)


def task_ids() -> list[str]:
    return list(gymnasium.registry)


def task_id(name: str) -> str | None:
    """Looked up, never handed to `gymnasium.make`, which would import the module in `module:id`."""
    return {known.lower(): known for known in task_ids()}.get(name.strip().lower())


@cache
def task_game(name: str) -> Game:
    """`name` is one of `task_ids`. A step is played, to find the task's reward terms."""
    with _make(name) as env:
        if gymnasium.registry[name].max_episode_steps is None:
            raise InputError(
                f"{name} has no time limit, so an episode might never end. Choose a task that is "
                "registered with max_episode_steps."
            )
        seat = plain_seat(name, SEAT, env.observation_space, env.action_space)
        env.reset(seed=0)
        info = env.step(action_in(env.action_space, np.zeros(seat.action_size)))[4]
    dense = tuple(key for key in info if key.startswith(_TERM_PREFIX) and np.size(info[key]) == 1)
    spec = gymnasium.registry[name]
    is_stock = str(spec.entry_point).startswith(_STOCK) and "xml_file" not in spec.kwargs
    sources = {library: machine.versions()[library] for library in ("gymnasium", "mujoco")}
    sources["registration"] = repr((spec.entry_point, spec.kwargs, spec.max_episode_steps))
    return Game(
        name=name,
        family=name,
        # The task's own reward already sums these, so they are for shaping only.
        seats=(replace(seat, sparse_terms=(REWARD,), dense_terms=dense, shaping_only_terms=dense),),
        victim_seat=SEAT,
        symmetric=False,
        batch_factory=TaskBatch,
        shows_opponent=False,
        sources=sources if is_stock else {},
        opaque=not is_stock,
    )


class TaskBatch(GameBatch):
    """An environment per slot, made when the slot is first used, and stepped one by one."""

    def __init__(self, game: Game, size: int, physics: str, threads: int) -> None:
        super().__init__(game, size)
        check_physics(physics)
        self._seat = game.seats[0]
        self._envs: dict[int, Env] = {}
        self._constants: dict[int, dict[str, float]] = {}  # by slot, those that are its own
        self._observations = np.zeros((size, self._seat.observation_size), np.float32)

    def parameter(self, name: str) -> Parameter:
        return self._parameters.find(name)

    def set_parameters(self, slots: Ints, values: Mapping[str, Floats]) -> None:
        for row, slot in enumerate(slots.tolist()):
            own = {name: float(column[row]) for name, column in values.items()}
            self._constants[slot] = self._parameters.write(self.env(slot).unwrapped, own)

    def reset(self, slots: Ints, seeds: Seeds) -> None:
        for slot, seed in zip(slots.tolist(), seeds.tolist(), strict=True):
            env = self.env(slot)
            with self._turn_of(slot):
                observation, _ = env.reset(seed=seed)
            self._observations[slot] = observation_row(env.observation_space, observation)

    def observe(self, seat: str, disguise: Disguise | None = None) -> Floats:
        return self._observations.copy()

    def step(self, actions: Mapping[str, Floats], playing: Bools | None = None) -> Step:
        earned = np.zeros((len(self._seat.terms), self.size))
        endings = [""] * self.size
        for slot in range(self.size) if playing is None else np.flatnonzero(playing).tolist():
            endings[slot] = self._play(slot, actions[SEAT][slot], earned[:, slot])
        ending = np.array(endings)
        return Step(
            terms={SEAT: dict(zip(self._seat.terms, earned, strict=True))},
            ending=ending,
            winner=np.full(self.size, NOBODY),
            touched=np.zeros(self.size, bool),
            truncated={SEAT: ending == "time_up"},
        )

    @cached_property
    def _parameters(self) -> TaskParameters:
        return TaskParameters(self.game.name, _make(self.game.name).unwrapped)

    def env(self, slot: int) -> Env:
        if slot not in self._envs:
            self._envs[slot] = _make(self.game.name)
        return self._envs[slot]

    def _turn_of(self, slot: int) -> AbstractContextManager[None]:
        if self.game.opaque:
            return self._watched(self._constants_of(slot))
        return self._constants_of(slot)

    def _constants_of(self, slot: int) -> AbstractContextManager[None]:
        constants = self._constants.get(slot)
        return self._parameters.in_force(constants) if constants else nullcontext()

    @contextmanager
    def _watched(self, turn: AbstractContextManager[None]) -> Iterator[None]:
        """For a task that a user has registered."""
        try:
            with turn, watch().over(f"The task {self.game.name}"):
                yield
        except Hung as error:
            raise HangError(f"The task {self.game.name} {error}.") from None

    def _play(self, slot: int, action: Floats, earned: Floats) -> str:
        """Fills in `earned`, and tells the ending."""
        if not np.isfinite(action).all():
            return NOT_FINITE
        env = self._envs[slot]
        with self._turn_of(slot):
            observation, reward, terminated, truncated, info = env.step(
                action_in(env.action_space, action)
            )
        seen = observation_row(env.observation_space, observation)
        terms = [float(reward), *(np.ravel(info.get(t, 0.0))[0] for t in self._seat.dense_terms)]
        if not (np.isfinite(seen).all() and all(map(math.isfinite, terms))):
            return NOT_FINITE
        self._observations[slot], earned[:] = seen, terms
        return "terminated" if terminated else "time_up" if truncated else ""


def _make(name: str) -> Env:
    log_mujoco_warnings()
    try:
        return gymnasium.make(gymnasium.registry[name], disable_env_checker=True)
    except (gymnasium.error.Error, ImportError) as error:
        raise InputError(
            f"Gymnasium cannot make {name} here: {str(error).rstrip('.')}. Install what it needs, "
            "or choose another task or version."
        ) from error
