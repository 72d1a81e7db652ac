"""Zip, npy and torch files, read within limits and without unpickling."""

import functools
import io
import itertools
import json
import math
import pickletools
import zipfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from rllib_aprl import files
from rllib_aprl.errors import AprlError, InputError
from rllib_aprl.policies.importers.inert import (
    MAX_OPCODES,
    LimitError,
    Record,
    fields_of,
    read_pickle,
    shape_of,
)
from rllib_aprl.policies.importers.messages import printable

MAX_BYTES = 256 << 20  # of a file, and of all that is unpacked from one archive
MAX_MEMBERS = 10_000
MAX_SETTINGS_BYTES = 16 << 20

Weights = dict[str, NDArray[Any]]

_STORAGES = {"FloatStorage": "<f4", "DoubleStorage": "<f8", "HalfStorage": "<f2"}
_ITEM_BYTES = {"Double": 8, "Long": 8, "Float": 4, "Int": 4, "Half": 2, "Short": 2, "BFloat16": 2}
_TORCH_MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")


@contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    """A file can be wrong in more ways than can be listed, and each is reported alike."""
    try:
        with np.errstate(all="ignore"):
            yield
    except AprlError as error:
        if (shown := printable(str(error))) == str(error):
            raise
        raise InputError(shown) from error  # it quoted the file
    except LimitError as error:
        raise InputError(
            f"{path} is beyond what can be read here: {error}. Wrap it in a Python object with an "
            "`act` method."
        ) from error
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        cause = printable(cause, 200).rstrip(".") or type(error).__name__
        raise InputError(
            f"{path} cannot be read as {what} ({cause}). If its own library opens it, its form is "
            "not known here: wrap it in a Python object with an `act` method. If not, copy or save "
            "it again."
        ) from error


def read_file(path: Path) -> bytes:
    return files.read_limited(path, MAX_BYTES)


def read_data(path: Path) -> dict[Any, Any]:
    """The entries or attributes of what is pickled there."""
    return fields_of(read_pickle(read_file(path)))


def first_bytes(path: Path, count: int) -> bytes:
    """Nothing, if `path` is not a file that can be read."""
    try:
        if not path.is_file():
            return b""
        with path.open("rb") as stream:
            return stream.read(count)
    except OSError:
        return b""


class Archive:
    def __init__(self, content: bytes) -> None:
        if content.count(b"PK\x01\x02") > MAX_MEMBERS:
            raise LimitError(f"it is over the limit of {MAX_MEMBERS:,} files in an archive")
        self._zip = zipfile.ZipFile(io.BytesIO(content))
        self._allowance = MAX_BYTES
        self.names = self._zip.namelist()

    @property
    def is_torch_file(self) -> bool:
        return any(name.endswith("/data.pkl") for name in self.names)

    def read_json(self, name: str) -> Any:
        if len(content := self.read(name)) > MAX_SETTINGS_BYTES:
            raise LimitError(f"its settings are over the limit of {MAX_SETTINGS_BYTES:,} bytes")
        return json.loads(content)

    def read(self, name: str) -> bytes:
        if name not in self.names:
            raise KeyError(name)
        member = self._zip.getinfo(name)
        # Python unpacks only these two a piece at a time.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise LimitError("only archives that are compressed by deflate are unpacked")
        self._allowance -= member.file_size
        if self._allowance < 0:
            raise LimitError(f"it unpacks to more than the limit of {MAX_BYTES:,} bytes")
        with self._zip.open(member) as stream:
            return stream.read(member.file_size)


def read_npy(content: bytes) -> NDArray[Any]:
    """Unlike `np.load`, this does not believe a header that claims more than the file holds."""
    stream = io.BytesIO(content)
    first = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
    shape, fortran, dtype = read_header(stream)
    if dtype.kind not in "fiub":
        raise ValueError("an array holds something other than numbers")
    return np.frombuffer(stream.read(), dtype).reshape(shape, order="F" if fortran else "C")


def read_npz(content: bytes) -> Weights:
    archive = Archive(content)
    return {name.removesuffix(".npy"): read_npy(archive.read(name)) for name in archive.names}


def is_old_torch_file(content: bytes) -> bool:
    """Whether it has the format from before torch 1.6."""
    return _TORCH_MAGIC in content[:32]


def read_state_dict(content: bytes) -> Weights:
    """The floating-point tensors of what `torch.save` wrote."""
    saved, storage_of = (_old_torch_file if is_old_torch_file(content) else _torch_zip)(content)
    weights = {}
    for name, tensor in saved.items():
        kind, key = _storage(tensor)
        if kind not in _STORAGES:
            continue
        _, offset, shape, strides = tensor.arguments[:4]
        dtype, shape = np.dtype(_STORAGES[kind]), shape_of(shape)
        if math.prod(shape) * dtype.itemsize > len(storage_of(key)):
            raise ValueError("a tensor is larger than its storage")
        start, *steps = (dtype.itemsize * n for n in shape_of((offset, *strides)))
        weights[name] = np.ndarray(shape, dtype, storage_of(key), start, tuple(steps))
    return weights


def _storage(tensor: Any) -> tuple[str, str]:
    """Its class and its key."""
    if not isinstance(tensor, Record) or tensor.kind != "_rebuild_tensor_v2":
        raise ValueError("its weights are not all tensors")
    _, kind, key = tensor.arguments[0].arguments[:3]
    return kind.kind, key


def _torch_zip(content: bytes) -> tuple[dict[str, Any], Callable[[str], bytes]]:
    archive = Archive(content)
    root = archive.names[0].partition("/")[0]
    saved = fields_of(read_pickle(archive.read(f"{root}/data.pkl")))
    return saved, functools.cache(lambda key: archive.read(f"{root}/data/" + key))


def old_torch_parts(content: bytes) -> tuple[Any, list[str], io.BytesIO]:
    """What was saved, its storages' keys, and the storages: each a count, and so many numbers."""
    stream = io.BytesIO(content)

    def next_pickle() -> Any:
        start = stream.tell()
        deque(itertools.islice(pickletools.genops(stream), MAX_OPCODES + 1), maxlen=0)
        return read_pickle(content[start : stream.tell()])

    _magic, _version, _machine, saved, keys = (next_pickle() for _ in range(5))
    return saved, keys, stream


def _old_torch_file(content: bytes) -> tuple[dict[str, Any], Callable[[str], bytes]]:
    saved, keys, stream = old_torch_parts(content)
    kinds = {key: kind for kind, key in map(_storage, fields_of(saved).values())}
    storages = {}
    for key in keys:
        count = int.from_bytes(stream.read(8), "little")
        storages[key] = stream.read(count * _ITEM_BYTES.get(kinds[key].removesuffix("Storage"), 1))
    return fields_of(saved), storages.__getitem__
