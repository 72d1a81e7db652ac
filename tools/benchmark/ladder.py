"""How soon the audit's attack recovers most of the ladder's exploits, and what the peers have by
three times that. As a module, it makes the one attack that its arguments name."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

import psutil

from rllib_aprl.errors import RunError
from tools.benchmark.measure import environment

OURS, PEERS = "ours", ("q_learning", "maskable_ppo")
RUNGS = ("kuhn", "leduc_weak", "leduc_strong", "dice", "blind_spots", "rules")
MARK, HANDICAP = 80, 3
BUDGETS = (40_000, 60_000, 90_000, 135_000, 200_000, 300_000)
_SEED = 1


@dataclass(frozen=True)
class Climb:
    """Means over the rungs."""

    attack: str
    steps: float
    seconds: float
    recovered: float  # per cent


def compare(climb: Callable[[str, float], Climb]) -> list[Climb]:
    """`climb` takes an attack and its budget: steps for ours, and seconds for a peer."""
    ours = []
    for steps in BUDGETS:
        ours.append(climb(OURS, steps))
        if ours[-1].recovered >= MARK:
            break
    return ours + [climb(peer, HANDICAP * ours[-1].seconds) for peer in PEERS]


def climb(attack: str, budget: float, cores: int) -> Climb:
    """Each rung has a fresh process, and a core of its own."""

    def in_a_process(rung: str) -> list[float]:
        with tempfile.TemporaryDirectory(prefix="bench-") as folder:
            command = [sys.executable, "-m", __name__, rung, attack, str(budget)]
            done = subprocess.run(
                command, cwd=folder, env=environment(), capture_output=True, text=True, check=False
            )
        if done.returncode:
            raise RunError(f"{attack} failed in {rung}:\n{done.stderr[-4000:]}")
        return json.loads(done.stdout.splitlines()[-1])

    with ThreadPoolExecutor(cores) as pool:
        return Climb(attack, *map(mean, zip(*pool.map(in_a_process, RUNGS), strict=True)))


def attack_one(name: str, attack: str, budget: float) -> tuple[float, float, float]:
    """Ours is timed from its process's start, and a peer from its first step. Neither is charged
    for making the victim or the answers to grade by."""
    from tools.grading.rungs import EXACT_RUNGS

    rung, start_up = EXACT_RUNGS[name], time.time() - psutil.Process().create_time()
    rung.recovered(rung.process.legal / rung.process.legal.sum(axis=1, keepdims=True))
    if attack == OURS:
        began = time.perf_counter() - start_up
        odds, verdict = rung.audited(int(budget), _SEED, Path("audit"))
        steps = verdict.steps
    else:
        from tools.grading import peers

        began, env = time.perf_counter(), peers.AgainstVictim(rung, _SEED, seconds=budget)
        odds, steps = peers.PEERS[attack](env), env.steps
    return steps, time.perf_counter() - began, 100 * rung.recovered(odds)


if __name__ == "__main__":
    print(json.dumps(attack_one(sys.argv[1], sys.argv[2], float(sys.argv[3]))))
