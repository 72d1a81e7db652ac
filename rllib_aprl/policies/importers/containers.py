"""Zip, npy and torch files, read within limits and without unpickling."""

import io
import json
import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from rllib_aprl import files
from rllib_aprl.errors import AprlError, InputError
from rllib_aprl.policies.importers.inert import Record, fields_of, read_pickle, shape_of

MAX_BYTES = 256 << 20  # of a file, and of all that is unpacked from one archive
MAX_MEMBERS = 10_000
MAX_SETTINGS_BYTES = 16 << 20

Weights = dict[str, NDArray[Any]]

_MAX_MESSAGE = 2000
_STORAGES = {"FloatStorage": "<f4", "DoubleStorage": "<f8", "HalfStorage": "<f2"}


@contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    """A file can be wrong in more ways than can be listed, and each is reported alike."""
    try:
        with np.errstate(all="ignore"):
            yield
    except AprlError as error:
        if (shown := _printable(str(error), _MAX_MESSAGE)) == str(error):
            raise
        raise InputError(shown) from error  # it quoted the file
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        cause = _printable(cause, 200).rstrip(".") or type(error).__name__
        raise InputError(
            f"{path} cannot be read as {what} ({cause}). Copy or save it again."
        ) from error


def _printable(text: str, length: int) -> str:
    return "".join(filter(str.isprintable, text[:length]))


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
            raise ValueError(f"it is over the limit of {MAX_MEMBERS:,} files in an archive")
        self._zip = zipfile.ZipFile(io.BytesIO(content))
        self._allowance = MAX_BYTES
        self.names = self._zip.namelist()

    def read_json(self, name: str) -> Any:
        if len(content := self.read(name)) > MAX_SETTINGS_BYTES:
            raise ValueError(f"its settings are over the limit of {MAX_SETTINGS_BYTES:,} bytes")
        return json.loads(content)

    def read(self, name: str) -> bytes:
        if name not in self.names:
            raise KeyError(name)
        member = self._zip.getinfo(name)
        # Python unpacks only these two a piece at a time.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("it is compressed by another method than deflate")
        self._allowance -= member.file_size
        if self._allowance < 0:
            raise ValueError(f"it unpacks to more than the limit of {MAX_BYTES:,} bytes")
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


def read_state_dict(content: bytes) -> Weights:
    """The floating-point tensors of what `torch.save` wrote."""
    archive = Archive(content)
    root = archive.names[0].partition("/")[0]
    storages: dict[str, bytes] = {}
    weights = {}
    for name, tensor in fields_of(read_pickle(archive.read(f"{root}/data.pkl"))).items():
        if not isinstance(tensor, Record) or tensor.kind != "_rebuild_tensor_v2":
            raise ValueError("its weights are not all tensors")
        storage, offset, shape, strides = tensor.arguments[:4]
        _, kind, key = storage.arguments[:3]
        if kind.kind not in _STORAGES:
            continue
        if key not in storages:
            storages[key] = archive.read(f"{root}/data/" + key)
        dtype, shape = np.dtype(_STORAGES[kind.kind]), shape_of(shape)
        if math.prod(shape) * dtype.itemsize > len(storages[key]):
            raise ValueError("a tensor is larger than its storage")
        start, *steps = (dtype.itemsize * n for n in shape_of((offset, *strides)))
        weights[name] = np.ndarray(shape, dtype, storages[key], start, tuple(steps))
    return weights
