"""Private copies of a task, which try many actions at once on several cores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from rllib_aprl.arrays import Bools, Floats, Ints
from rllib_aprl.planning.rewards import FIELDS, RULES, Transition
from rllib_aprl.planning.tasks import STATE, Snapshot, Task

CAPACITY = 1024  # simulations in a batch; more are run in turns


class Simulator(ABC):
    """Results do not depend on the number of threads. A simulation that blows up earns NaN."""

    @abstractmethod
    def returns(self, start: Snapshot, plans: Floats) -> Floats:
        """What each of the (plans, horizon, action size) earns, until the task terminates."""

    @abstractmethod
    def rewards(self, states: Floats, actions: Floats) -> Floats:
        """Of one step from each state."""


def simulator(task: Task, threads: int) -> Simulator:
    return (BatchSimulator if task.name in RULES else EnvSimulator)(task, threads)


def turns(rows: int, capacity: int = CAPACITY) -> Iterator[slice]:
    return (slice(first, first + capacity) for first in range(0, rows, capacity))


def step_batch(batch: Batch, ids: Ints, substeps: int) -> Bools:
    """Tells which of `ids` blew up. MuJoCo resets those, which only its counters reveal."""
    batch.warning[ids] = 0
    try:
        batch.step(ids, substeps)
    except SimulationError as error:
        batch.warning[error.ids] = 1
    return np.asarray(batch.warning[ids, :, 1].any(axis=1))


class BatchSimulator(Simulator):
    """For a task in `RULES`. No Python runs for a single simulation."""

    def __init__(self, task: Task, threads: int) -> None:
        env = task.make()
        self._model, self._substeps, self._seconds = env.model, env.frame_skip, env.dt
        self._rules = RULES[task.name]
        self._threads = threads
        self._batches: dict[int, Batch] = {}

    def returns(self, start: Snapshot, plans: Floats) -> Floats:
        state = start.state
        return np.concatenate([self._play(state, plans[rows]) for rows in turns(len(plans))])

    def rewards(self, states: Floats, actions: Floats) -> Floats:
        parts = [self._play(states[rows], actions[rows, None]) for rows in turns(len(states))]
        return np.concatenate(parts)

    def _play(self, states: Floats, plans: Floats) -> Floats:
        batch = self._batch(len(plans))
        batch.state[:] = states
        totals, going = np.zeros(len(plans)), np.arange(len(plans))
        efforts = np.square(plans, dtype=np.float64).sum(axis=2)
        controls, position = batch.ctrl, batch.qpos[:, 0]
        for step in range(plans.shape[1]):
            controls[:], before = plans[:, step], position.copy()
            broken = step_batch(batch, going, self._substeps)
            speed = (position - before) / self._seconds
            rewards, ended = self._rules(Transition(batch, speed, efforts[:, step]))
            totals[going] += np.where(broken, np.nan, rewards[going])
            going = going[~(broken | np.broadcast_to(ended, len(plans))[going])]
            if not len(going):
                break
        return totals

    def _batch(self, size: int) -> Batch:
        if size not in self._batches:
            self._batches[size] = Batch(self._model, size, min(self._threads, size))
            for name in FIELDS:
                self._batches[size].bind(name)
        return self._batches[size]


class EnvSimulator(Simulator):
    """For any task: an environment on each thread. MuJoCo lets go of Python's lock as it steps."""

    def __init__(self, task: Task, threads: int) -> None:
        self._task = task
        self._threads = threads
        self._envs: list[Any] = []

    def returns(self, start: Snapshot, plans: Floats) -> Floats:
        def play(env: Any, row: int) -> float:
            start.restore(env)
            return _earned(env, plans[row])

        return self._share_out(play, len(plans))

    def rewards(self, states: Floats, actions: Floats) -> Floats:
        def play(env: Any, row: int) -> float:
            mujoco.mj_setState(env.model, env.data, states[row], STATE)
            mujoco.mj_kinematics(env.model, env.data)  # a reward may read where the bodies began
            return _earned(env, actions[row, None])

        return self._share_out(play, len(states))

    def _share_out(self, play: Callable[[Any, int], float], rows: int) -> Floats:
        workers, results = min(self._threads, rows), np.empty(rows)
        self._envs += [self._task.make() for _ in range(workers - len(self._envs))]
        waiting = list(range(rows))

        def work(env: Any) -> None:
            while True:
                try:
                    row = waiting.pop()
                except IndexError:
                    return
                results[row] = play(env, row)

        with ThreadPoolExecutor(workers) as pool:
            try:
                list(pool.map(work, self._envs[:workers]))
            finally:
                waiting.clear()  # so that Ctrl-C need not wait for the whole search
        return results


def _earned(env: Any, actions: Floats) -> float:
    total, warnings = 0.0, env.data.warning.number
    warnings[:] = 0
    for action in actions:
        _, reward, terminated, _, _ = env.step(action)
        total += float(reward)
        if terminated:
            break
    return np.nan if warnings.any() else total
