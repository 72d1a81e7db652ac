"""One attempt at a trial, on whichever node Tune chose, in a copy of its run folder."""

import tempfile
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray
from ray import cloudpickle, tune

from rllib_aprl import machine
from rllib_aprl.runs import RunFolder
from rllib_aprl.runs.parcel import Packer
from rllib_aprl.runs.work_folder import Halt, Status
from rllib_aprl.training.run.loop import run_training
from rllib_aprl.training.run.metrics_logger import Row
from rllib_aprl.training.setup.attack import Attack

NAME, CORES = "name", "cores"  # the keys of Tune's config


def train_trial(config: dict[str, Any], trial_store: Any) -> None:
    name, holder = config[NAME], uuid.uuid4().hex
    if (loan := ray.get(trial_store.lend.remote(name, holder))) is None:
        return
    attack: Attack = cloudpickle.loads(loan[0])
    with tempfile.TemporaryDirectory() as folder, machine.limited_to(config[CORES]):
        run = RunFolder(Path(folder))
        loan[1].unpack(run.path)
        packer = Packer(run.path)

        def deliver() -> Status | None:
            return ray.get(trial_store.deliver.remote(name, holder, packer.pack()))

        def on_iteration(row: Row) -> None:
            tune.report(row)  # returns once the driver has judged it
            if (status := deliver()) and row["steps"] < attack.config.steps:
                raise Halt(status)

        try:
            with suppress(Halt), run.working(attack.config, attack.facts):
                deliver()
                run_training(attack, run, run.checkpoints.newest_sound(), on_iteration)
        except Exception as error:
            ray.get(
                trial_store.complain.remote(
                    name, holder, str(error).strip() or type(error).__name__
                )
            )
            raise
        finally:
            deliver()
