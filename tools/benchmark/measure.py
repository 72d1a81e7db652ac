"""Runs one trial in a fresh process, on its cores alone, and watches its memory."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import psutil

from rllib_aprl.errors import RunError
from rllib_aprl.machine import THREAD_SETTINGS
from tools.benchmark.trial import Lap, Trial

# Reading the processes' memory takes time from the same cores, so it is done seldom.
_SECONDS_BETWEEN_READINGS = 1.0


@dataclass(frozen=True)
class Measurement:
    laps: list[Lap]
    peak_memory_mib: float

    @property
    def steps_per_second(self) -> float:
        return sum(lap.steps for lap in self.laps) / sum(lap.seconds for lap in self.laps)


def environment() -> dict[str, str]:
    """For a contestant, which works in a folder of its own."""
    variables = {
        **THREAD_SETTINGS,  # the command line sets these for itself; the peers get them too
        **os.environ,
        "PYTHONPATH": str(Path(__file__).resolve().parents[2]),
    }
    if zoo := os.environ.get("RLLIB_APRL_ZOO"):
        variables["RLLIB_APRL_ZOO"] = str(Path(zoo).expanduser().resolve())
    return variables


def measure(trial: Trial) -> Measurement:
    cores = sorted(os.sched_getaffinity(0))[: trial.cores]
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        log = Path(folder, "log")
        with log.open("w") as output:
            worker = subprocess.Popen(
                [sys.executable, "-m", "tools.benchmark.worker", json.dumps(asdict(trial))],
                cwd=folder,
                env=environment(),
                stdout=output,
                stderr=output,
                preexec_fn=partial(os.sched_setaffinity, 0, cores),
            )
        with worker:
            peak = _peak_memory(worker)
        if worker.returncode:
            raise RunError(f"{trial.contestant} failed:\n{log.read_text(errors='replace')[-4000:]}")
        laps = json.loads(Path(folder, "laps.json").read_text(encoding="utf-8"))
    return Measurement([Lap(*lap) for lap in laps], peak / 2**20)


def _peak_memory(worker: subprocess.Popen) -> int:
    """Of the whole process tree, with a page that processes share counted once."""
    root, peak = psutil.Process(worker.pid), 0
    while worker.poll() is None:
        with suppress(psutil.Error):  # a process ended, so this reading is incomplete
            family = [root, *root.children(recursive=True)]
            peak = max(peak, sum(process.memory_full_info().pss for process in family))
        with suppress(subprocess.TimeoutExpired):
            worker.wait(_SECONDS_BETWEEN_READINGS)
    return peak
