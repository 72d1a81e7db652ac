"""Snapshots of all that a user's object holds, from which independent copies of it are made.

State may also lie outside the object: in its classes, in closures and default arguments, and in
the globals that its code names. Those cannot be copied, so a copy keeps its own values for them,
and puts them in place while it is called.
"""

import inspect
import io
import pickle
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Space

from rllib_aprl.games.own.luck import seed_generators

Values = dict[str, Any]

_PACKAGE = __name__.partition(".")[0]
_PROTOCOL = 4  # with a later one, a copy's arrays could be read-only
_IMMUTABLE = 1 << 8  # the flag of a class that is written in C
_FEW_WEIGHTS = 256
_GENERATORS: dict[type, Callable[[], Any]] = {
    random.Random: partial(random.Random, 0),
    np.random.Generator: partial(np.random.default_rng, 0),
    np.random.RandomState: partial(np.random.RandomState, 0),
    torch.Generator: torch.Generator,
}
# Under these names, a decorator or a descriptor keeps the function that it stands for.
_WRAPPED = ("__wrapped__", "__func__", "fget", "fset", "func")


class CopyError(Exception):
    """An object's own methods failed while it was being copied."""


@dataclass(frozen=True)
class _Namespace:
    """Some variables outside an object."""

    read: Callable[[], Values]
    assign: Callable[[str, Any], None]
    delete: Callable[[str], None]

    def replace(self, values: Values) -> Values:
        """Returns those that were there."""
        before = self.read()
        for name in before.keys() - values.keys():
            self.delete(name)
        for name, value in values.items():
            if name not in before or before[name] is not value:
                self.assign(name, value)
        return before


@dataclass
class Copy:
    content: Any
    _outside: list[tuple[_Namespace, Values]]

    @contextmanager
    def in_place(self) -> Iterator[Any]:
        """Within this, its code finds this copy's variables."""
        originals = [namespace.replace(values) for namespace, values in self._outside]
        try:
            yield self.content
        finally:
            # Two functions may share a variable, so all are read before any is put back.
            self._outside = [(namespace, namespace.read()) for namespace, _ in self._outside]
            for (namespace, _), values in zip(self._outside[::-1], originals[::-1], strict=True):
                namespace.replace(values)


class StateSnapshot(pickle.Pickler):
    """`data` is equal while nothing has changed but the states of random generators.

    Copies share code, torch's large parameters, read-only arrays, and whatever cannot be pickled.
    """

    def __init__(self, content: Any) -> None:
        super().__init__(stream := io.BytesIO(), _PROTOCOL)
        self.generators: list[Any] = []
        self.coroutines: set[int] = set()  # by id: they hold state, and cannot be copied
        self._shared: dict[int, Any] = {}
        self._namespaces: dict[int, _Namespace] = {}
        self._names: dict[str, None] = {}  # that the user's code mentions
        owner = getattr(content, "__self__", content)
        self._home = (owner if inspect.isroutine(owner) else type(owner)).__module__
        saved: dict[int, Values] = {}
        try:
            self.dump(content)
            # Saving a variable may bring more code to light, and that code more variables.
            while found := {
                key: values
                for key, namespace in list(self._namespaces.items())
                if len(values := namespace.read()) > len(saved.get(key, ())) or key not in saved
            }:
                self.dump(found)
                saved |= found
        except Exception as error:
            raise CopyError(f"{type(error).__name__}: {error}") from error
        self.clear_memo()
        self.data = stream.getvalue()

    def copy(self, seed: int) -> Copy:
        """Its random generators are seeded anew, or all copies would draw alike."""
        stream, generators = io.BytesIO(self.data), list[Any]()
        reader = _Reader(stream, self._shared, generators)
        outside: dict[int, Values] = {}
        try:
            content = reader.load()
            while stream.tell() < len(self.data):
                outside |= reader.load()
        except Exception as error:
            raise CopyError(f"{type(error).__name__}: {error}") from error
        seed_generators(generators, seed)
        return Copy(content, [(self._namespaces[key], values) for key, values in outside.items()])

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if value is _shared or value is _generator:
            return NotImplemented
        if kind in _GENERATORS:
            self.generators.append(value)
            return _generator, (kind,)
        if kind is np.ndarray and value.flags.writeable:
            return _reduce_array(value)
        if kind is MethodType:
            return MethodType, (value.__func__, value.__self__)
        if isinstance(value, Space):
            _ = value.np_random  # which it would otherwise make later, with no seed
        if not self._is_shared(value):
            with suppress(Exception):
                if not isinstance(reduced := value.__reduce_ex__(_PROTOCOL), str):
                    return reduced
        self._share(value)
        return _shared, (id(value),)

    def _is_shared(self, value: Any) -> bool:
        kind = type(value)
        if isinstance(value, torch.nn.Parameter):
            return value.numel() > _FEW_WEIGHTS
        if isinstance(value, type | FunctionType | ModuleType) or kind is np.ndarray:
            return True
        # A library's `__del__` would close what the original still uses, and its proxies break.
        is_proxy = hasattr(kind, "__getattr__") and not hasattr(kind, "__setstate__")
        module = getattr(kind, "__module__", "")  # SWIG's types have none
        fragile = (is_proxy or hasattr(kind, "__del__")) and not self._is_users(module)
        return fragile or is_ours(module)

    def _is_users(self, module: object) -> bool:
        name = str(module)
        if is_ours(name) or name.partition(".")[0] in sys.stdlib_module_names:
            return False
        file = str(getattr(sys.modules.get(name), "__dict__", {}).get("__file__"))
        return name == self._home or not ("site-packages" in file or "dist-packages" in file)

    def _share(self, value: Any) -> None:
        if id(value) in self._shared:
            return
        self._shared[id(value)] = value
        if inspect.isgenerator(value):
            self.coroutines.add(id(value))
        elif isinstance(value, ModuleType):
            if self._is_users(value.__name__) and "__file__" in vars(value):
                self._note_globals(vars(value))
        elif isinstance(value, type):
            if (
                self._is_users(getattr(value, "__module__", ""))
                and not value.__flags__ & _IMMUTABLE
            ):
                self._namespaces[id(value)] = _class_namespace(value)
                for base in value.__bases__:
                    self._share(base)
        elif isinstance(value, FunctionType) and self._is_users(value.__globals__.get("__name__")):
            self._names |= dict.fromkeys(_names_in(value.__code__))
            self._namespaces[id(value)] = _function_namespace(value)
            self._note_globals(value.__globals__)
        else:
            for name in _WRAPPED:
                with suppress(Exception):
                    if isinstance(inner := object.__getattribute__(value, name), FunctionType):
                        self._share(inner)

    def _note_globals(self, variables: Values) -> None:
        names = self._names
        self._namespaces[id(variables)] = _Namespace(
            lambda: {name: variables[name] for name in names if name in variables},
            variables.__setitem__,
            variables.__delitem__,
        )


def _shared(key: int) -> None:
    """Stands in a snapshot for a function of `_Reader`'s."""


def _generator(kind: type) -> None:
    """Stands in a snapshot for a function of `_Reader`'s."""


class _Reader(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, shared: dict[int, Any], generators: list[Any]) -> None:
        super().__init__(stream)

        def generator(kind: type) -> Any:
            generators.append(_GENERATORS[kind]())
            return generators[-1]

        self._functions = {_shared.__name__: shared.__getitem__, _generator.__name__: generator}

    def find_class(self, module: str, name: str) -> Any:
        return self._functions[name] if module == __name__ else super().find_class(module, name)


def is_ours(module: object) -> bool:
    return str(module).partition(".")[0] == _PACKAGE


def _reduce_array(array: np.ndarray) -> Any:
    """A view stays one, so that writing to it still changes its base."""
    base = array.base
    if type(base) is not np.ndarray or not base.flags.c_contiguous or array.dtype.hasobject:
        return NotImplemented
    offset = array.ctypes.data - base.ctypes.data
    return np.ndarray, (array.shape, array.dtype, base, offset, array.strides)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from (name for name in code.co_names if not name.startswith("__"))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _class_namespace(kind: type) -> _Namespace:
    def read() -> Values:
        # Of the rest of what Python keeps there, some cannot be assigned and some is filled lazily.
        return {
            name: value
            for name, value in vars(kind).items()
            if not (name[:1] == name[-1:] == "_" or name == "_abc_impl")
            or isinstance(value, FunctionType)
        }

    return _Namespace(read, partial(type.__setattr__, kind), partial(type.__delattr__, kind))


def _function_namespace(function: FunctionType) -> _Namespace:
    """Its attributes, its default arguments, and the variables that it has closed over."""
    closed = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    cells = {f"<{name}>": cell for name, cell in closed}

    def read() -> Values:
        values = {"__defaults__": function.__defaults__, "__kwdefaults__": function.__kwdefaults__}
        for name, cell in cells.items():
            with suppress(ValueError):  # it has no value yet
                values[name] = cell.cell_contents
        return values | vars(function)

    def place(name: str) -> tuple[Any, str]:
        return (cells[name], "cell_contents") if name in cells else (function, name)

    return _Namespace(
        read, lambda name, value: setattr(*place(name), value), lambda name: delattr(*place(name))
    )
