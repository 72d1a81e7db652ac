"""The random generators that someone else's object holds: finding, seeding and reading them."""

import random
from collections import deque
from collections.abc import Iterable, Mapping
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from rllib_aprl.games.own.guard import UNDRAWN, Guard

_MOST_OBJECTS, _MOST_ITEMS = 20_000, 256  # that a search looks at: in all, and of one container
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
_PLAIN = (str, bytes, int, float, np.ndarray, np.generic, type, ModuleType, FunctionType)


def generators_in(root: object) -> list[Any]:
    """Among its attributes, theirs, and so on, nearest first. A `Guard`'s streams count as one."""
    found, seen, waiting = [], {id(root)}, deque([root])
    while waiting:
        value = waiting.popleft()
        if _is_generator(value):
            found.append(value)
            continue
        for part in _parts(value):
            if len(seen) < _MOST_OBJECTS and id(part) not in seen:
                seen.add(id(part))
                waiting.append(part)
    return found


def seed_generators(generators: Iterable[Any], seed: int) -> None:
    for number, generator in enumerate(generators):
        own = int(np.random.SeedSequence([seed, number]).generate_state(1)[0])
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = type(generator.bit_generator)(own).state
        elif isinstance(generator, random.Random | np.random.RandomState):
            generator.seed(own)
        elif not isinstance(generator, Guard):
            generator.manual_seed(own)


def has_drawn(generator: Any) -> bool:
    """Since it was seeded. True where that cannot be told."""
    if isinstance(generator, Guard):
        return generator.has_drawn
    if isinstance(generator, np.random.Generator):
        bits: Any = generator.bit_generator
        return bits.seed_seq is None or str(type(bits)(bits.seed_seq).state) != str(bits.state)
    if isinstance(generator, np.random.RandomState):
        return bool(generator.get_state(legacy=False)["state"].get("pos") != UNDRAWN)
    return type(generator) is not random.Random or generator.getstate()[1][-1] != UNDRAWN


def _is_generator(value: object) -> bool:
    kind = type(value)  # a proxy may answer for another's `__class__`
    is_torchs = kind.__name__ == "Generator" and kind.__module__ == "torch._C"
    return is_torchs or issubclass(kind, (*_GENERATORS, Guard))


def _parts(value: Any) -> Iterable[Any]:
    kind = type(value)
    if issubclass(kind, _PLAIN):
        return ()
    if kind in (MethodType, BuiltinMethodType):
        return [value.__self__]
    if issubclass(kind, dict | list | tuple | deque):
        items = value.values() if isinstance(value, Mapping) else value
        return items if len(value) <= _MOST_ITEMS else ()
    try:
        return list(object.__getattribute__(value, "__dict__").values())
    except AttributeError:
        return ()
