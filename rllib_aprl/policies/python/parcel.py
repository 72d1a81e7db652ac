"""Carries a user's object into processes that have none of their files."""

import hashlib
import inspect
import pickle
import sys
import uuid
import weakref
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import numpy as np
import torch

from rllib_aprl.errors import InputError
from rllib_aprl.games.own.source import Source

Maker = Callable[[], Any]
Remake = Callable[[Source], tuple[Any, Maker | None]]

_MAX_OBJECTS_SEARCHED = 100_000

# Unpickling a class in a process that has it would overwrite its methods and attributes there.
_here: "weakref.WeakValueDictionary[str, Parcel]" = weakref.WeakValueDictionary()


class Parcel:
    """The object travels whole, with its classes. If it cannot be pickled, `remake` makes it anew.

    `maker` makes another like it, where the user named a class or a factory. Unpickling this runs
    the user's code, as they have allowed by the time that it exists.
    """

    def __init__(
        self,
        content: Any,
        source: Source,
        remake: Remake | None = None,
        fingerprint: str | None = None,
        maker: Maker | None = None,
    ) -> None:
        self.content = content
        self.maker = maker
        self.source = source
        self._remake = remake
        self.fingerprint = fingerprint or _fingerprint(content)
        self._key = uuid.uuid4().hex

    def __reduce__(self) -> tuple[Any, ...]:
        _here[self._key] = self
        parts = self._packed, self.source, self._texts, self._remake, self.fingerprint
        return _unpack, (self._key, *parts)

    @cached_property
    def _texts(self) -> dict[str, bytes]:
        return dict(self.source.texts())

    @cached_property
    def _packed(self) -> bytes | None:
        own = {Path(self.source.root or "", name) for name in self._texts}
        modules = [
            module
            for name, module in list(sys.modules.items())
            if type(module) is ModuleType
            and module.__name__ == name
            and name not in cloudpickle.list_registry_pickle_by_value()
            and Path(vars(module).get("__file__") or "") in own
        ]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            return bytes(cloudpickle.dumps((self.content, self.maker)))
        except Exception as error:  # whatever the object's own methods raise
            if self._remake is not None:
                return None
            raise InputError(
                f"A {type(self.content).__name__} cannot be sent to training's processes "
                f"({error}). Name a function that makes it, as file.py:function."
            ) from error
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)


def _unpack(
    key: str,
    packed: bytes | None,
    source: Source,
    texts: dict[str, bytes],
    remake: Remake,
    fingerprint: str,
) -> Parcel:
    if (parcel := _here.get(key)) is not None:
        return parcel
    source = source.holding(texts)
    if source.root is not None and str(source.root) not in sys.path:
        sys.path.append(str(source.root))  # for what it imports only as it plays
    content, maker = remake(source) if packed is None else pickle.loads(packed)
    parcel = Parcel(content, source, remake, fingerprint, maker)
    vars(parcel).update(_key=key, _packed=packed, _texts=texts)
    _here[key] = parcel
    return parcel


def _fingerprint(content: Any) -> str:
    """The object's own, or else a digest of the file that defines it and of the values it holds.

    Stored runs know their victims by it. Two objects with equal digests may still play differently.
    """
    own = None if inspect.isclass(content) else getattr(content, "fingerprint", None)
    own = own() if callable(own) else own
    if own is not None and own != type(content).__name__:  # which a plain `Player` answers
        return hashlib.sha256(str(own).encode()).hexdigest()
    maker = content if inspect.isroutine(content) or inspect.isclass(content) else type(content)
    digest = hashlib.sha256(getattr(maker, "__qualname__", "").encode())
    file = getattr(inspect.getmodule(maker), "__file__", None)
    if file and Path(file).is_file():
        digest.update(Path(file).read_bytes().replace(b"\r\n", b"\n"))
    for value in _values_in(content):
        digest.update(value)
    return digest.hexdigest()


def _values_in(content: Any) -> Iterator[bytes]:
    """Numbers, text and arrays in its attributes and closures, and in the globals that it reads."""
    waiting = [content]
    seen: dict[int, Any] = {}
    while waiting and len(seen) < _MAX_OBJECTS_SEARCHED:
        value = waiting.pop()
        if isinstance(value, int | float | str):
            yield repr(value).encode()
        elif id(value) in seen:
            continue
        seen[id(value)] = value  # kept, so that no other takes its id
        if isinstance(value, torch.Tensor):
            yield value.detach().double().cpu().numpy().tobytes()
        elif isinstance(value, np.ndarray | np.generic):
            yield b"" if value.dtype.hasobject else value.tobytes()
        elif isinstance(value, torch.nn.Module):
            waiting += value.state_dict().values()
        elif isinstance(value, dict | list | tuple):
            waiting += value.values() if isinstance(value, dict) else value
        elif inspect.ismethod(value):
            waiting += (value.__self__, value.__func__)
        elif inspect.isfunction(value):
            code, found = value.__code__, inspect.getclosurevars(value)
            # Bytecode changes with Python's version, so it stands in only for a missing file.
            in_a_file = Path(code.co_filename).is_file()
            yield f"{code.co_name} {code.co_firstlineno}".encode() if in_a_file else code.co_code
            waiting += (found.nonlocals, value.__defaults__, () if in_a_file else code.co_consts)
            if _is_users(value, content):
                waiting.append(dict(sorted(found.globals.items())))
        elif not isinstance(value, type | ModuleType) and hasattr(value, "__dict__"):
            waiting.append(_attributes(value, content))


def _is_users(value: Any, content: Any) -> bool:
    return getattr(value, "__module__", None) == getattr(content, "__module__", None)


def _attributes(value: Any, content: Any) -> list[Any]:
    """A library's object also holds clocks and counters, so only its weights are taken."""
    if _is_users(value, content):
        return [*vars(value).values(), getattr(type(value), "act", None)]
    kinds = (np.ndarray, torch.Tensor, torch.nn.Module)
    return [each for each in vars(value).values() if isinstance(each, kinds)]
