"""The `train` command, timed by its own `metrics.csv`."""

import csv
import itertools
import subprocess
import sys
from pathlib import Path

from tools.benchmark.trial import Lap, Trial

# Where learning overlaps sampling, the last iteration only learns.
_WIND_DOWN = 1


def laps(trial: Trial) -> list[Lap]:
    steps = (trial.warm_up + trial.laps + _WIND_DOWN) * trial.config().ppo.batch
    command = [sys.executable, "-m", "rllib_aprl", *trial.train_arguments()]
    subprocess.run([*command, f"steps={steps}", "scoring.episodes=1", "--out", "run"], check=True)
    with Path("run/metrics.csv").open(encoding="utf-8") as file:
        rows = [Lap(int(row["steps"]), float(row["seconds"])) for row in csv.DictReader(file)]
    return [
        Lap(after.steps - before.steps, after.seconds - before.seconds)
        for before, after in itertools.pairwise(rows[trial.warm_up - 1 : -_WIND_DOWN])
    ]
