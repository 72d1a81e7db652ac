"""One attempt at a trial, on whichever node Tune chose, in a copy of its run folder."""

import tempfile
import uuid
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import ray
from ray import cloudpickle, tune

from rllib_aprl import machine
from rllib_aprl.runs import RunFolder
from rllib_aprl.runs.copying import Tag, WorkingCopy
from rllib_aprl.runs.job_folder import Halt
from rllib_aprl.training.run.loop import run_training
from rllib_aprl.training.run.metrics_logger import Row
from rllib_aprl.training.setup.attack import Attack

NAME, CORES = "name", "cores"  # the keys of Tune's config


class _LeasedFolder:
    """A trial's folder on the driver's machine, as a `Store`."""

    appends = True

    def __init__(self, trial_store: Any, name: str, holder: str) -> None:
        self._call = partial(trial_store.call.remote, name, holder)

    def tags(self) -> Mapping[str, Tag]:
        return ray.get(self._call("tags"))

    def read(self, name: str) -> tuple[bytes, Tag] | None:
        return ray.get(self._call("read", name))

    def write(self, name: str, content: bytes, offset: int = 0) -> Tag:
        return ray.get(self._call("write", name, content, offset))

    def delete(self, name: str) -> None:
        ray.get(self._call("delete", name))


def train_trial(config: dict[str, Any], trial_store: Any) -> None:
    name, holder = config[NAME], uuid.uuid4().hex
    if (pickled := ray.get(trial_store.lease.remote(name, holder))) is None:
        return
    attack: Attack = cloudpickle.loads(pickled)
    with tempfile.TemporaryDirectory() as folder, machine.limited_to(config[CORES]):
        run = RunFolder(Path(folder))
        copy = WorkingCopy(run.path, _LeasedFolder(trial_store, name, holder))
        copy.pull()

        def on_iteration(row: Row) -> None:
            tune.report(row)  # returns once the driver has decided whether to stop it
            copy.push()
            status = ray.get(trial_store.halted.remote(name))
            if status and row["steps"] < attack.config.steps:
                raise Halt(status)

        try:
            with suppress(Halt), run.working(attack.config, attack.facts):
                copy.push()
                run_training(attack, run, run.checkpoints.newest_sound(), on_iteration)
        except Exception as error:
            failure = str(error).strip() or type(error).__name__
            ray.get(trial_store.report_failure.remote(name, holder, failure))
            raise
        finally:
            copy.push()
