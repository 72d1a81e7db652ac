"""Reads a checkpoint's state as data. RLlib's own restore would run what its pickles name."""

from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rllib_aprl import files
from rllib_aprl.errors import InputError
from rllib_aprl.policies.importers.containers import old_torch_parts
from rllib_aprl.policies.importers.inert import Record, array_of, read_pickle, shape_of
from rllib_aprl.policies.importers.messages import printable
from rllib_aprl.runs import Checkpoint

# Of one file. Both lie beyond what the largest config writes.
MAX_BYTES = 8 << 30
MAX_OPCODES = 20_000_000

# Under which a method's own state lies, beside RLlib's.
OWN_STATE, STATE_VERSION = "attack", 2

# A pickle can mention one list or array any number of times.
_MOST_GROWTH = 4
_STORAGES = {"FloatStorage": "<f4", "DoubleStorage": "<f8", "LongStorage": "<i8"}


def read_state(checkpoint: Checkpoint) -> dict[str, Any]:
    """What a method's `set_state` takes. The connectors have no state, and are left out."""
    folder = checkpoint.path
    learner = folder / "learner_group" / "learner"
    modules = sorted(learner.glob("rl_module/*/module_state.pkl"))
    weights = {path.parent.name: _read(path, checkpoint) for path in modules}
    learning = _read(learner / "state.pkl", checkpoint) | {"rl_module": weights}
    state = _read(folder / "algorithm_state.pkl", checkpoint)
    if isinstance(own := state.get(OWN_STATE), dict):
        version = own.get("format_version", 1)
        files.check_version(folder / "algorithm_state.pkl", version, STATE_VERSION)
    return state | {
        "env_runner": _read(folder / "env_runner" / "state.pkl", checkpoint),
        "learner_group": {"learner": learning},
    }


def unusable(checkpoint: Checkpoint, problem: str) -> InputError:
    """Its checksums are right, so this is no accident, and it is not passed over."""
    return InputError(
        f"Cannot resume from {checkpoint.path}: {printable(problem, 300)}. Move that folder "
        "away, to go on from the checkpoint before it."
    )


def _read(path: Path, checkpoint: Checkpoint) -> dict[str, Any]:
    content = files.read_limited(path, MAX_BYTES)
    try:
        return dict(_Builder(_MOST_GROWTH * len(content)).build(read_pickle(content, MAX_OPCODES)))
    except Exception as error:  # a file can be wrong in more ways than can be listed
        name = path.relative_to(checkpoint.path).as_posix()
        raise unusable(checkpoint, f"{name} is not as training writes it ({error})") from error


class _Builder:
    """Makes containers, literals, arrays and tensors from an inert pickle, and nothing else."""

    def __init__(self, allowance: int) -> None:
        self._allowance = allowance

    def build(self, value: Any) -> Any:
        self._spend(1)
        match value:
            case None | int() | float():
                return value
            case str():
                self._spend(len(value) // 64)  # keys are short, and rightly repeated
                return str(value)
            case list() | tuple():
                return type(value)(map(self.build, value))
            case dict():
                return {self.build(key): self.build(entry) for key, entry in value.items()}
            case Record(name="collections.OrderedDict"):
                return OrderedDict(self.build(value.items))
            case Record(kind="_frombuffer" | "_reconstruct"):
                return self._copy(array_of(value))
            case Record(kind="scalar"):
                return array_of(value)[()]
            case Record(name="torch._utils._rebuild_tensor_v2"):
                return torch.from_numpy(self._copy(_tensor_of(value)))
        name = (value.name or "code") if isinstance(value, Record) else type(value).__name__
        raise ValueError(f"it holds {name}, where only data belongs. Nothing in it was run")

    def _copy(self, array: np.ndarray) -> np.ndarray:
        self._spend(array.nbytes)
        return array.copy(order="K")

    def _spend(self, size: int) -> None:
        self._allowance -= size
        if self._allowance < 0:
            raise ValueError(f"it unfolds to over {_MOST_GROWTH} times its size")


def _tensor_of(record: Record) -> np.ndarray:
    """Outside `torch.save`, a storage is pickled as the bytes of a file in torch's old format."""
    storage, offset, shape, strides = record.arguments[:4]
    if storage.name != "torch.storage._load_from_bytes":
        raise ValueError("a tensor has no storage")
    saved, _, stream = old_torch_parts(storage.arguments[0])
    dtype, values = np.dtype(_STORAGES[saved.arguments[1].kind]), stream.read()[8:]
    start, *steps = (dtype.itemsize * n for n in shape_of((offset, *strides)))
    return np.ndarray(shape_of(shape), dtype, values, start, tuple(steps))
