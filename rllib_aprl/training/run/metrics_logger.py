"""Writes each iteration to a run's `metrics.csv`, `episodes.csv`, TensorBoard and captures."""

import math
import time
from typing import Any

from ray.rllib.utils.metrics import LEARNER_RESULTS
from tensorboardX import SummaryWriter

from rllib_aprl.rollout.trajectories import writing_archive
from rllib_aprl.runs import Results, RunFolder

Row = dict[str, float]


class MetricsLogger:
    def __init__(self, run: RunFolder, steps: int, module_id: str) -> None:
        """Goes on from `steps`. Whatever was logged beyond is dropped, as it will be redone."""
        last = run.metrics.rewind(steps)
        run.episodes.rewind(steps)
        self._results = Results(run.path)
        for captured_at, path in self._results.training_captures().items():
            if captured_at > steps:
                path.unlink()
        self._run, self._module_id = run, module_id
        self._steps = steps
        self._seconds = float(last["seconds"]) if last else 0.0
        self._clock = time.perf_counter()
        # The logger reads a name that begins with `s3:` or `gs:` as an address.
        self._events = SummaryWriter(str(run.tensorboard.resolve()), purge_step=steps + 1)

    def record(self, steps: int, result: dict[str, Any], reported: tuple[str, ...]) -> Row:
        """`reported` names the learner's own figures."""
        now = time.perf_counter()
        elapsed = now - self._clock
        self._seconds += elapsed
        losses = result.get(LEARNER_RESULTS, {}).get(self._module_id, {})
        headings = {
            "time": {"seconds": self._seconds, "steps_per_second": (steps - self._steps) / elapsed},
            "outcomes": result["outcomes"],
            **result["figures"],
            "learner": {name: float(losses.get(name, math.nan)) for name in reported},
        }
        self._steps, self._clock = steps, now

        row: Row = {"steps": steps, "iteration": result["training_iteration"]}
        for heading, values in headings.items():
            row |= values
            for name, value in values.items():
                if not math.isnan(value):
                    self._events.add_scalar(f"{heading}/{name}", value, steps)
        self._events.flush()
        if result.get("activations"):
            with writing_archive(self._results.training_capture(steps)) as archive:
                archive.write(result["activations"])
        self._run.episodes.append([{"steps": steps, **e.as_row()} for e in result["episodes"]])
        self._run.metrics.append([row])
        return row

    def close(self) -> None:
        self._events.close()
