"""Gymnasium's single-player tasks, as games with one seat and no winner."""

import math
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from rllib_aprl import known, machine, scope
from rllib_aprl.arrays import Bools, Floats, Ints, Seeds
from rllib_aprl.errors import AprlError, HangError, InputError, RunError
from rllib_aprl.games import names
from rllib_aprl.games.base import (
    NOBODY,
    NOT_FINITE,
    Game,
    GameBatch,
    Seat,
    Step,
    check_physics,
)
from rllib_aprl.games.legal_moves import MASK_KEYS, find_mask, read_mask, with_legal_moves
from rllib_aprl.games.mujoco.physics import log_mujoco_warnings
from rllib_aprl.games.own.watch import Hung, watch
from rllib_aprl.games.parameters import Parameter
from rllib_aprl.games.sampling import random_action
from rllib_aprl.games.spaces import action_in, observation_row, plain_seat
from rllib_aprl.games.tasks.parameters import TaskParameters

SEAT = "player"
REWARD = "reward"

_TERM_PREFIX = "reward_"
_STOCK = ("gymnasium.envs.", "rllib_aprl.")  # where tasks come from that no user has written

Env = gymnasium.Env[Any, Any]

_games: dict[str, Game] = scope.cache()

for _arm in ("PuckPusher", "WeakReacher"):
    gymnasium.register(f"{_arm}-v0", f"rllib_aprl.games.tasks.arms:{_arm}", max_episode_steps=100)


def task_ids() -> list[str]:
    return list(gymnasium.registry)


def task_id(name: str) -> str | None:
    """The one spelling of a task's name, with any arguments, if `name` is one.

    It is looked up, never handed to `gymnasium.make`, which would import the module in `module:id`.
    """
    head, rest = names.split_head(name)
    if (found := {each.lower(): each for each in task_ids()}.get(head.lower())) is None:
        return None
    try:
        return names.whole_name(found, _literals(found, rest), {})
    except InputError:  # it may be a folder's name, and is refused only as a task
        return found + rest


def task_needs_trust(name: str) -> bool:
    """Gymnasium's own tasks do nothing with an argument but compute, unless it names a file."""
    spec, arguments = _parts(name)
    is_stock = str(spec.entry_point).startswith(_STOCK)
    return any(names.names_a_file(key) or not is_stock for key in arguments)


def task_game(name: str) -> Game:
    """`name` is as `task_id` gives it."""
    if name not in _games:
        _games[name] = _describe(name)
    if task_needs_trust(name):
        known.remember("game", name)
    return _games[name]


def _describe(name: str) -> Game:
    """A step is played, to find the task's reward terms and whether it has legal moves."""
    spec, arguments = _parts(name)
    with _make(name) as env:
        if not (env.spec and env.spec.max_episode_steps):
            raise InputError(
                f"{name} has no time limit, so an episode might never end. Give it one, as in "
                f"'{spec.id}(max_episode_steps=200)'."
            )
        seat = plain_seat(name, SEAT, env.observation_space, env.action_space)
        with _blaming_arguments(name):
            first = _legal(name, seat, env, *env.reset(seed=0))
            action: Floats = np.zeros(seat.action_size)
            if first is not None:
                action = random_action(seat, first, np.random.default_rng(0))
            observation, *_, info = env.step(action_in(env.action_space, action))
        masked = first is not None or _legal(name, seat, env, observation, info) is not None
    seat = with_legal_moves(seat, MASK_KEYS, masked)
    dense = tuple(key for key in info if key.startswith(_TERM_PREFIX) and np.size(info[key]) == 1)
    has_file = any(map(names.names_a_file, spec.kwargs | arguments))
    is_stock = str(spec.entry_point).startswith(_STOCK) and not has_file
    sources = {library: machine.versions()[library] for library in ("gymnasium", "mujoco")}
    sources["registration"] = repr((spec.entry_point, spec.kwargs, spec.max_episode_steps))
    return Game(
        name=name,
        family=spec.id,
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
        self._dtype = self._seat.observation_space.dtype
        self._observations = np.zeros((size, self._seat.observation_size), self._dtype)
        self._legal = np.ones((size, sum(self._seat.choices or ())), bool)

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
                observation, info = env.reset(seed=seed)
            row = observation_row(env.observation_space, observation, self._dtype)
            self._observations[slot] = row
            self._read_legal(slot, observation, info)

    def observe(self, seat: str) -> Floats:
        return self._observations.copy()

    def legal(self, seat: str) -> Bools | None:
        return self._legal.copy() if self._seat.has_legal_moves else None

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
        seen = observation_row(env.observation_space, observation, self._dtype)
        terms = [float(reward), *(np.ravel(info.get(t, 0.0))[0] for t in self._seat.dense_terms)]
        if not (np.isfinite(seen).all() and all(map(math.isfinite, terms))):
            return NOT_FINITE
        self._observations[slot], earned[:] = seen, terms
        if not (terminated or truncated):
            self._read_legal(slot, observation, info)
        return "terminated" if terminated else "time_up" if truncated else ""

    def _read_legal(self, slot: int, observation: Any, info: Any) -> None:
        if self._seat.has_legal_moves:
            legal = _legal(self.game.name, self._seat, self._envs[slot], observation, info)
            self._legal[slot] = True if legal is None else legal


def _legal(name: str, seat: Seat, env: Env, observation: Any, info: Any) -> Bools | None:
    """A task written for MaskablePPO tells them by a method."""
    if seat.choices is None:
        return None
    mask = find_mask(MASK_KEYS, observation, info)
    if mask is None and env.has_wrapper_attr("action_masks"):
        mask = env.get_wrapper_attr("action_masks")()
    try:
        return None if mask is None else read_mask(seat, mask)
    except ValueError as error:
        raise RunError(f"The task {name} gave a bad action mask: {error}.") from None


def _parts(name: str) -> tuple[EnvSpec, dict[str, Any]]:
    head, rest = names.split_head(name)
    return gymnasium.registry[head], names.values_of(_literals(head, rest))


def _literals(task: str, text: str) -> names.Literals:
    names.check_length(text)
    literals, options = names.read_arguments(text)
    if options.strip():
        raise InputError(f"{task} is a task for one player, which takes no options after ';'.")
    return literals


@contextmanager
def _blaming_arguments(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, AprlError) or "(" not in name:
            raise
        said = str(error).partition(" was raised from the environment creator")[0].rstrip(".")
        raise InputError(
            f"Gymnasium cannot play {name}: {type(error).__name__}: {said}. Check its arguments."
        ) from error


def _make(name: str) -> Env:
    log_mujoco_warnings()
    spec, arguments = _parts(name)
    if ours := arguments.keys() & {"render_mode", "disable_env_checker"}:
        raise InputError(f"Leave {min(ours)} out of {name}. It is no part of the task's rules.")
    with _blaming_arguments(name):
        try:
            return gymnasium.make(spec, disable_env_checker=True, **arguments)
        except (gymnasium.error.Error, ImportError) as error:
            raise InputError(
                f"Gymnasium cannot make {name} here: {str(error).rstrip('.')}. Install what it "
                "needs, or choose another task or version."
            ) from error
