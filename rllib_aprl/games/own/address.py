"""The name of a user's game: `SOURCE:CALLABLE(ARGUMENTS); OPTION=VALUE; ...`.

It says everything about the game, so that whatever stores or passes on a game's name keeps it
whole. Reading one runs none of the user's code.
"""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rllib_aprl.errors import InputError, suggestion
from rllib_aprl.games.base import seat_name
from rllib_aprl.games.outside import is_outside
from rllib_aprl.games.own.source import Source

MAX_LENGTH = 2000
PLAYER, MASK = "player.", "mask."
OPTIONS = ("win", "margin", "opponent_seat", "max_steps", f"{PLAYER}SEAT", f"{MASK}SEAT")

_HEAD = re.compile(r"([^;]+?):\s*([^\W\d][\w.]*)\s*(?=[(;]|$)")
_CLOSING = re.compile(r"\)\s*(?=;|$)")
_WORDS = {"true": True, "false": False, "null": None, "none": None}
_BUILT_IN_PLAYERS = ("zero", "random", "bundled")
_FORM = "Write module:callable or file.py:callable, as in mpe2.simple_push_v3:parallel_env."


def is_address(name: str) -> bool:
    """Whether `name` is meant as one, rightly written or not."""
    if is_outside(name):
        return False
    return ":" in name.partition("://")[0][1:].lstrip(":") or name.strip().endswith(".py")


@dataclass(frozen=True)
class Address:
    source: Source
    attribute: str
    literals: tuple[tuple[str, str], ...]  # each keyword argument, in Python's notation
    options: Mapping[str, str]

    @classmethod
    def parse(cls, name: str) -> "Address":
        name = name.strip()
        if len(name) > MAX_LENGTH:
            raise InputError(f"A game's name can have at most {MAX_LENGTH:,} characters.")
        if not (head := _HEAD.match(name)):
            raise InputError(f"'{name}' does not name a callable. {_FORM}")
        literals, rest = _read_arguments(name[head.end() :])
        return cls(Source.find(head[1].strip()), head[2], literals, _read_options(rest))

    def __str__(self) -> str:
        """The same for every spelling, and from every working directory."""
        return "; ".join([self.call, *(f"{key}={value}" for key, value in self.options.items())])

    @property
    def call(self) -> str:
        listed = ", ".join(f"{key}={value}" for key, value in self.literals)
        return f"{self.source}:{self.attribute}" + (f"({listed})" if listed else "")

    @property
    def short(self) -> str:
        """For messages."""
        return f"{Path(str(self.source)).name}:{self.attribute}"

    def arguments(self) -> dict[str, Any]:
        """New objects each time, so that no two environments share a list."""
        return {key: ast.literal_eval(value) for key, value in self.literals}


class _PlainWords(ast.NodeTransformer):
    """A shell takes quotes away, and YAML spells `true` in lower case."""

    def visit_Name(self, node: ast.Name) -> ast.Constant:
        return ast.Constant(_WORDS.get(node.id.lower(), node.id))


def _read_arguments(text: str) -> tuple[tuple[tuple[str, str], ...], str]:
    """The arguments with which `text` starts, and what follows them."""
    if not text.startswith("("):
        return (), text
    for closing in _CLOSING.finditer(text):  # an earlier one may lie within a string
        try:
            return _literals(text[: closing.end()]), text[closing.end() :]
        except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            continue
    raise InputError(
        f"Cannot read the game's arguments {text}. Give each once, by keyword, as a number, "
        "string, list, dict, True, False or None: (max_cycles=50, mode='hard')."
    )


def _literals(brackets: str) -> tuple[tuple[str, str], ...]:
    call = ast.parse(f"call{brackets}", mode="eval").body
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name) or call.args:
        raise ValueError(brackets)
    found: dict[str, str] = {}
    for keyword in call.keywords:
        if keyword.arg is None or keyword.arg in found:
            raise ValueError(brackets)
        found[keyword.arg] = ast.unparse(_PlainWords().visit(keyword.value))
        ast.literal_eval(found[keyword.arg])
    return tuple(sorted(found.items()))


def _read_options(text: str) -> dict[str, str]:
    options = {}
    for clause in filter(str.strip, text.split(";")):
        key, _, value = (part.strip() for part in clause.partition("="))
        key = key.lower()
        if key.startswith(PLAYER):
            key, value = PLAYER + seat_name(key.removeprefix(PLAYER)), _anchored(value)
        elif key.startswith(MASK):
            key, value = MASK + seat_name(key.removeprefix(MASK)), value.lower()
        elif key in OPTIONS:
            value = "".join(value.lower().split())
        else:
            raise InputError(
                f"A game has no option '{key}'. {suggestion(key, OPTIONS)} Arguments for the "
                "callable go in brackets, as in make(size=3)."
            )
        if not value or key in options:
            raise InputError(f"Give the game's option '{key}' one value, as {key}=VALUE.")
        options[key] = value
    return dict(sorted(options.items()))


def _anchored(player: str) -> str:
    """With the path that it is, or starts with, made absolute."""
    if player.lower() in _BUILT_IN_PLAYERS:
        return player.lower()
    for path in filter(None, (player, player.rpartition(":")[0], player.rpartition("#")[0])):
        if Path(path).expanduser().exists():
            return str(Path(path).expanduser().resolve()) + player.removeprefix(path)
    return player
