"""Reads YAML into plain containers and strings, within limits.

Scalars stay text until the schema knows their type. That avoids YAML 1.1's guesses, by which `3e-4`
is a string, `010` is 8 and `no` is false wherever it stands.
"""

import codecs
import itertools
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import yaml

from rllib_aprl.errors import InputError

MAX_BYTES = 1 << 16
MAX_DEPTH = 16
MAX_VALUES = 10_000

_NULLS = ("", "~", "null", "none")


def decode(content: bytes, source: str) -> str:
    utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{source}, line {line}: not UTF-8 text. Save it as UTF-8.") from error


def parse(text: str, source: str) -> Any:
    """Keys come back in lower case."""
    hint = " It has tabs: indent with spaces alone." if "\t" in text else ""
    text = text.replace("\t", "    ").replace("\N{NO-BREAK SPACE}", " ")
    try:
        root = _compose(text, source)
    except yaml.MarkedYAMLError as error:
        line = _line(error.problem_mark or error.context_mark)
        problem = ", ".join(filter(None, (error.context, error.problem)))
        raise InputError(f"{source}{line}: not valid YAML: {problem}.{hint}") from error
    except yaml.YAMLError as error:
        raise InputError(f"{source}: not valid YAML: {str(error).splitlines()[0]}.") from error
    return None if root is None else _build(root, source, 0, itertools.count())


@lru_cache(maxsize=64)  # a command reads a run's config many times
def _compose(text: str, source: str) -> yaml.Node | None:
    _check_events(text, source)
    return yaml.compose(text, yaml.BaseLoader)


def _line(mark: Any) -> str:
    return f", line {mark.line + 1}" if mark else ""


def _check_events(text: str, source: str) -> None:
    """Depth is checked here, because composing recurses once per level."""
    depth = 0
    for event in yaml.parse(text, yaml.BaseLoader):
        if (tag := getattr(event, "tag", None)) and tag.startswith("!"):
            raise InputError(
                f"{source}{_line(event.start_mark)}: the tag {tag} means nothing here, "
                "and no file can include another. Write the values out."
            )
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise InputError(f"{source} is nested more than {MAX_DEPTH} levels deep.")


def _build(node: yaml.Node, source: str, depth: int, counter: Iterator[int]) -> Any:
    if depth > MAX_DEPTH or next(counter) > MAX_VALUES:
        raise InputError(
            f"{source} expands to more than {MAX_VALUES:,} values or {MAX_DEPTH} levels."
        )
    if isinstance(node, yaml.ScalarNode):
        return None if not node.style and node.value.lower() in _NULLS else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_build(item, source, depth + 1, counter) for item in node.value]
    mapping = {}
    for key_node, value_node in node.value:
        where = f"{source}, line {key_node.start_mark.line + 1}"
        if not isinstance(key_node, yaml.ScalarNode):
            raise InputError(f"{where}: a key must be a plain name.")
        key = key_node.value.lower()
        if key in mapping:
            raise InputError(f"{where}: '{key}' is given twice. Remove one.")
        mapping[key] = _build(value_node, source, depth + 1, counter)
    return mapping
