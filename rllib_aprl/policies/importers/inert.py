"""Reads a pickle as data: nothing that it names is imported, and nothing is called.

Lists, dictionaries and literals are built. Every other object becomes a `Record` of how it would
have been made.
"""

import io
import math
import pickletools
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_OPCODES = 1_000_000

_LITERALS = re.compile(r"(SHORT_)?(BIN)?(INT|LONG|FLOAT|STRING|BYTES|UNICODE|BYTEARRAY)\d?")
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_TUPLE_SIZES = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_JOBLIB_ARRAY = "NumpyArrayWrapper"


class LimitError(ValueError):
    """A file may be sound, and yet be more than is read here."""


@dataclass(eq=False, repr=False)
class Record:
    """A class or function by `name`, or a call of one. A name is empty if it is itself code."""

    name: str
    arguments: Any = ()
    state: Any = None
    items: dict[Any, Any] = field(default_factory=dict)  # if it is a kind of dictionary
    payload: bytes = b""  # what joblib writes after an array's record

    @property
    def kind(self) -> str:
        """Its name without the module, which libraries change from version to version."""
        return self.name.rpartition(".")[2]


class _Text(str):
    """Before protocol 3, bytes were saved as text. Any number of arrays may share these."""

    @cached_property
    def raw(self) -> bytes:
        return self.encode("latin-1")


def read_pickle(content: bytes, max_opcodes: int | None = None) -> Any:
    """A tuple that holds containers comes back as a list, so that hashing one cannot run away."""
    return _Machine(content).run(max_opcodes or MAX_OPCODES)


def fields_of(value: Any) -> dict[Any, Any]:
    """The entries of a dictionary of any kind, or the attributes of an object."""
    if isinstance(value, Record):
        if value.kind == "OrderedDict" and value.arguments:  # as Python 2 wrote them
            return {key: entry for key, entry in value.arguments[0] if _is_plain(key)}
        value = value.items or value.state or {}
    if not isinstance(value, dict):
        raise ValueError("a dictionary is missing")
    return value


def text_of(value: Any) -> str:
    """A name, or a class's. Printing anything else could take for ever."""
    if isinstance(value, Record):
        return value.kind or "of its author"
    if not isinstance(value, str):
        raise ValueError("a name is missing")
    return value[:200]


def array_of(value: Any) -> NDArray[Any]:
    """The NumPy array or scalar that `value` describes. It must hold plain numbers."""
    if isinstance(value, np.ndarray | int | float):
        return np.asarray(value)
    kind = value.kind if isinstance(value, Record) else None
    if kind == "_reconstruct":
        _, shape, dtype, fortran, raw = value.state
    elif kind == "_frombuffer":
        raw, dtype, shape, order = value.arguments[:4]
        fortran = order == "F"
    elif kind == "scalar":
        (dtype, raw), shape, fortran = value.arguments, (), False
    elif kind == _JOBLIB_ARRAY:
        shape, dtype, raw = value.state["shape"], value.state["dtype"], value.payload
        fortran = value.state["order"] == "F"
    else:
        raise ValueError("an array is missing")
    flat = np.frombuffer(_bytes_of(raw), dtype_of(dtype))
    return flat.reshape(shape_of(shape), order="F" if fortran else "C")


def dtype_of(record: Record) -> np.dtype[Any]:
    code, order = record.arguments[0], record.state[1]
    if not re.fullmatch(r"[fiub][1248]", code) or order not in ("<", ">", "|", "="):
        raise ValueError("an array holds something other than numbers")
    return np.dtype(order + code)


def shape_of(sizes: Any) -> tuple[int, ...]:
    if any(isinstance(size, Record) and size.kind != "scalar" for size in sizes[:33]):
        raise ValueError("an array's shape is not made of numbers")
    shape = tuple(int(array_of(size)) for size in sizes[:33])
    if len(shape) > 32 or min(shape, default=0) < 0:
        raise ValueError("an array has an impossible shape")
    return shape


def _bytes_of(raw: Any) -> bytes:
    if isinstance(raw, Record) and raw.kind in ("encode", "bytes"):  # before protocol 3
        raw = raw.arguments[0] if raw.arguments else b""
    return raw.raw if isinstance(raw, _Text) else raw


def _is_plain(value: Any) -> bool:
    """Whether it can be a key. Huge integers could be chosen so that all their hashes collide."""
    if isinstance(value, int):
        return abs(value) < 1 << 60
    return value is None or isinstance(value, str | bytes | float | Record)


def _sequence(items: list[Any]) -> Any:
    return tuple(items) if all(map(_is_plain, items)) else items


class _Machine:
    def __init__(self, content: bytes) -> None:
        self._stream = io.BytesIO(content)
        self._stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}

    def run(self, max_opcodes: int) -> Any:
        for count, (opcode, argument, _) in enumerate(pickletools.genops(self._stream)):
            if count == max_opcodes:
                raise LimitError(f"it is over the limit of {max_opcodes:,} pickle instructions")
            if _LITERALS.fullmatch(opcode.name):
                self._stack.append(_Text(argument) if isinstance(argument, str) else argument)
            elif not (self._keep_house(opcode.name, argument) or self._collect(opcode.name)):
                self._record(opcode.name, argument)
        return self._stack.pop()

    def _keep_house(self, name: str, argument: Any) -> bool:
        stack = self._stack
        match name:
            case "PROTO" | "FRAME" | "STOP" | "READONLY_BUFFER":
                pass
            case "MARK":
                self._marks.append(len(stack))
            case "POP":
                stack.pop()
            case "POP_MARK":
                self._since_mark()
            case "DUP":
                stack.append(stack[-1])
            case "MEMOIZE":
                self._memo[len(self._memo)] = stack[-1]
            case "PUT" | "BINPUT" | "LONG_BINPUT" if _is_plain(argument):
                self._memo[argument] = stack[-1]
            case "GET" | "BINGET" | "LONG_BINGET":
                stack.append(self._memo[argument])
            case _:
                return False
        return True

    def _collect(self, name: str) -> bool:
        stack = self._stack
        match name:
            case "NONE" | "NEWTRUE" | "NEWFALSE":
                stack.append(_CONSTANTS[name])
            case "EMPTY_LIST" | "EMPTY_SET":
                stack.append([])
            case "EMPTY_DICT":
                stack.append({})
            case "EMPTY_TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(_sequence(self._last(_TUPLE_SIZES[name])))
            case "TUPLE" | "FROZENSET":
                stack.append(_sequence(self._since_mark()))
            case "LIST":
                stack.append(self._since_mark())
            case "DICT":
                items = self._since_mark()
                stack.append({})
                self._set_items(items)
            case "SETITEM" | "SETITEMS":
                self._set_items(self._last(2) if name == "SETITEM" else self._since_mark())
            case "APPEND" | "APPENDS" | "ADDITEMS":
                items = self._last(1) if name == "APPEND" else self._since_mark()
                if not isinstance(stack[-1], Record):  # no format here needs a deque's items
                    stack[-1].extend(items)
            case _:
                return False
        return True

    def _record(self, name: str, argument: Any) -> None:
        stack = self._stack
        match name:
            case "GLOBAL":
                stack.append(Record(argument.replace(" ", ".")[:200]))
            case "STACK_GLOBAL":
                stack.append(Record(".".join(part[:100] for part in self._last(2))))
            case "REDUCE" | "NEWOBJ" | "NEWOBJ_EX":
                maker, arguments, *_ = self._last(3 if name == "NEWOBJ_EX" else 2)
                by_value = maker.arguments or maker.kind.startswith("_make_")  # cloudpickle's
                stack.append(Record("" if by_value else maker.name, arguments))
            case "BINPERSID":
                stack.append(Record("persistent", stack.pop()))
            case "BUILD":
                state = stack.pop()
                stack[-1].state = state
                if stack[-1].kind == _JOBLIB_ARRAY:
                    stack[-1].payload = self._joblib_payload(state)
            case _:
                raise ValueError(f"it holds the pickle instruction {name}")

    def _last(self, count: int) -> list[Any]:
        return [self._stack.pop() for _ in range(count)][::-1]

    def _since_mark(self) -> list[Any]:
        return self._last(len(self._stack) - self._marks.pop())

    def _set_items(self, flat: list[Any]) -> None:
        target = self._stack[-1]
        entries = target.items if isinstance(target, Record) else fields_of(target)
        for key, value in zip(flat[::2], flat[1::2], strict=True):
            entries[key if _is_plain(key) else Record("key")] = value

    def _joblib_payload(self, state: dict[str, Any]) -> bytes:
        if state.get("numpy_array_alignment_bytes") is not None:
            self._stream.read(self._stream.read(1)[0])
        size = math.prod(shape_of(state["shape"])) * dtype_of(state["dtype"]).itemsize
        return self._stream.read(size)
