"""Runs the trial given as JSON, in a process of its own, and writes its laps to `laps.json`."""

import importlib
import json
import sys
from pathlib import Path

from tools.benchmark.trial import Trial

if __name__ == "__main__":
    trial = Trial(**json.loads(sys.argv[1]))
    laps = importlib.import_module(f"tools.benchmark.{trial.contestant}").laps(trial)
    Path("laps.json").write_text(json.dumps(laps), encoding="utf-8")
