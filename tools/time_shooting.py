"""Times a random-shooting search: our batch beside a Gymnasium environment stepped in a loop.

python -m tools.time_shooting [TASK ...]
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from statistics import median

import gymnasium
import numpy as np

from rllib_aprl import machine
from rllib_aprl.arrays import Floats
from rllib_aprl.cli.output import print_table
from rllib_aprl.config.planning import Shooting
from rllib_aprl.planning.simulators import simulator
from rllib_aprl.planning.tasks import Snapshot, Task

TASKS = "Reacher-v5", "HalfCheetah-v5", "Hopper-v5"
LOOP = "loop"


def looped(env: gymnasium.Env, start: Snapshot, plans: Floats) -> Floats:
    """With no wrappers, which would only slow it down."""
    returns = np.zeros(len(plans))
    for number, plan in enumerate(plans):
        start.restore(env)
        for action in plan:
            _, reward, terminated, _, _ = env.step(action)
            returns[number] += reward
            if terminated:
                break
    return returns


def race(task: Task, rounds: int) -> dict[str, list[float]]:
    """Each contestant's seconds in each round. A round searches from an episode's next state."""
    env, search, rng = task.make(), Shooting(), np.random.default_rng(0)
    contestants: dict[str, Callable[[Snapshot, Floats], Floats]] = {
        LOOP: partial(looped, task.make()),
        "one core": simulator(task, 1).returns,
        "all cores": simulator(task, machine.available_cores()).returns,
    }
    seconds: dict[str, list[float]] = {name: [] for name in contestants}
    shape = search.samples, search.horizon, env.model.nu
    for _ in range(1 + rounds):
        start, found = Snapshot.of(env), {}
        plans = rng.uniform(env.action_space.low, env.action_space.high, shape)
        for name, returns in contestants.items():
            began = time.perf_counter()
            found[name] = returns(start, plans)
            seconds[name].append(time.perf_counter() - began)
            np.testing.assert_allclose(found[name], found[LOOP], atol=1e-9)
        env.step(plans[found[LOOP].argmax(), 0])
    return {name: laps[1:] for name, laps in seconds.items()}  # the first warms up


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS, metavar="TASK")
    parser.add_argument("--rounds", type=int, default=15)
    options, rows = parser.parse_args(), []
    for name in options.tasks:
        seconds = race(Task.named(name), options.rounds)
        loop = seconds.pop(LOOP)
        ratios = (np.percentile(np.divide(loop, laps), [50, 25, 75]) for laps in seconds.values())
        cells = ("{:.1f}x ({:.1f} to {:.1f})".format(*each) for each in ratios)
        rows.append((name, f"{1000 * median(loop):.0f} ms", *cells))
    print("Medians over the rounds, with quartiles.")
    print_table(
        ("Task", "Loop", "Batch, 1 core", f"Batch, {machine.available_cores()} cores"), rows
    )


if __name__ == "__main__":
    main()
