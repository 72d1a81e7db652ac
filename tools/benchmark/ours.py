"""The `train` command, timed by its own `metrics.csv`."""

import csv
import itertools
import subprocess
import sys
from pathlib import Path

from tools.benchmark.trial import Lap, Trial

# The first iteration only gathers statistics, and the second sets the learner up.
_WARM_UP = 2


def laps(trial: Trial) -> list[Lap]:
    steps = (_WARM_UP + trial.laps) * trial.config().ppo.batch
    command = [sys.executable, "-m", "rllib_aprl", *trial.train_arguments()]
    subprocess.run([*command, f"steps={steps}", "scoring.episodes=1", "--out", "run"], check=True)
    with Path("run/metrics.csv").open(encoding="utf-8") as file:
        rows = [Lap(int(row["steps"]), float(row["seconds"])) for row in csv.DictReader(file)]
    return [
        Lap(after.steps - before.steps, after.seconds - before.seconds)
        for before, after in itertools.pairwise(rows[_WARM_UP - 1 :])
    ]
