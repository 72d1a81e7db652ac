"""Notices an edited config in a run by the first release, which recorded it only in checkpoints."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from rllib_aprl import files
from rllib_aprl.config import TrainConfig
from rllib_aprl.config.loading import flatten
from rllib_aprl.config.schema import ADJUSTABLE
from rllib_aprl.policies.importers.inert import Record, read_pickle
from rllib_aprl.runs import Checkpoint
from rllib_aprl.training.run.restoring import MAX_BYTES, MAX_OPCODES


def edits(config: TrainConfig, checkpoint: Checkpoint) -> Iterator[str]:
    """In words, the settings with which the checkpoint was not trained, though it had to be."""
    trained = _pickled_config(checkpoint)
    for key, value in flatten(config.model_dump(exclude=set(ADJUSTABLE))) if trained else ():
        was = trained
        for part in key.split("."):
            was = _fields(was).get(part)
        if isinstance(was, int | float | str) and was != value:
            yield f"{key} from {was} to {value}"


def _pickled_config(checkpoint: Checkpoint) -> Any:
    content = files.read_limited(checkpoint.path / "class_and_ctor_args.pkl", MAX_BYTES)
    waiting, seen = [], set()
    with suppress(ValueError):  # it may hold a user's player, which can be anything
        waiting.append(pickled := read_pickle(content, MAX_OPCODES))
        seen.add(id(pickled))
    while waiting:
        value = waiting.pop()
        if isinstance(value, Record):
            if value.kind == TrainConfig.__name__ and value.state:
                return value
            inside = [value.arguments, value.state]
        else:
            inside = list(value.values() if isinstance(value, dict) else value)
        fresh = [each for each in inside if isinstance(each, Record | dict | list | tuple)]
        waiting += (each for each in fresh if id(each) not in seen)
        seen.update(map(id, fresh))
    return None


def _fields(value: Any) -> dict[Any, Any]:
    """Of a pickled section, or of a mapping within one."""
    if isinstance(value, Record) and isinstance(value.state, dict):
        value = value.state.get("__dict__")
    return value if isinstance(value, dict) else {}
