"""What may follow a game's name: `NAME(ARGUMENTS); OPTION=VALUE; ...`.

A name says everything about the game, so that whatever stores or passes it on keeps the game whole.
"""

import ast
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rllib_aprl.errors import InputError, suggestion
from rllib_aprl.games.base import seat_name
from rllib_aprl.games.legal_moves import ACTION_MASK

MAX_LENGTH = 2000
PLAYER, MASK = "player.", "mask."
OPPONENT_SEAT = "opponent_seat"
BUILT_IN_PLAYERS = ("zero", "random", "bundled")
OPTIONS = ("win", "margin", OPPONENT_SEAT, "max_steps", ACTION_MASK, f"{PLAYER}SEAT", f"{MASK}SEAT")

Literals = tuple[tuple[str, str], ...]  # each keyword argument, in Python's notation

_CLOSING = re.compile(r"\)\s*(?=;|$)")
# A string as it stands, or else a value such as 8x8, which Python takes for a bad number.
_DIGIT_WORD = re.compile(r"""'(?:\\.|[^'])*'|"(?:\\.|[^"])*"|(?<==)\s*(\d+[a-df-z_]\w*)""", re.I)
_WORDS = {"true": True, "false": False, "null": None, "none": None}


def check_length(name: str) -> None:
    if len(name) > MAX_LENGTH:
        raise InputError(f"A game's name can have at most {MAX_LENGTH:,} characters.")


def split_head(name: str) -> tuple[str, str]:
    """The bare name, and its arguments and options."""
    head = re.split("[(;]", name := name.strip(), maxsplit=1)[0]
    return head.strip(), name[len(head) :]


def whole_name(head: str, literals: Literals, options: Mapping[str, str]) -> str:
    listed = ", ".join(f"{key}={value}" for key, value in literals)
    call = f"{head}({listed})" if listed else head
    return "; ".join([call, *(f"{key}={value}" for key, value in options.items())])


def values_of(literals: Literals) -> dict[str, Any]:
    """New objects each time, so that no two environments share a list."""
    return {key: ast.literal_eval(value) for key, value in literals}


def names_a_file(argument: str) -> bool:
    return re.search("file|path|root|dir$|folder", argument.lower()) is not None


def read_arguments(text: str) -> tuple[Literals, str]:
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
        "string, list, dict, True, False or None: (max_cycles=50, mode='hard'). Quote a "
        "string that is not one plain word, such as 'a b'."
    )


def read_options(text: str) -> dict[str, str]:
    options = {}
    for clause in filter(str.strip, text.split(";")):
        key, _, value = (part.strip() for part in clause.partition("="))
        key = key.lower()
        if key.startswith(PLAYER):
            key, value = PLAYER + seat_name(key.removeprefix(PLAYER)), _anchored(value)
        elif key.startswith(MASK):
            key, value = MASK + seat_name(key.removeprefix(MASK)), value.lower()
        elif key not in OPTIONS:
            raise InputError(
                f"A game has no option '{key}'. {suggestion(key, OPTIONS)} Arguments for the "
                "callable go in brackets, as in make(size=3)."
            )
        elif key != ACTION_MASK:  # which is a key of the game's own
            value = "".join(value.lower().split())
        if not value or key in options:
            raise InputError(f"Give the game's option '{key}' one value, as {key}=VALUE.")
        options[key] = value
    return dict(sorted(options.items()))


def seat_in(option: str, given: str, names: Sequence[str]) -> str:
    if seat_name(given) not in names:
        raise InputError(
            f"{option}: the game has no free seat '{given}'. {suggestion(given, names)}"
        )
    return seat_name(given)


def opponent_seats(options: Mapping[str, str], free: Sequence[str]) -> tuple[str, ...]:
    if OPPONENT_SEAT not in options:
        return ()
    text = options[OPPONENT_SEAT]
    listed = [text] if seat_name(text) in free else text.split(",")
    seats = tuple(seat_in(OPPONENT_SEAT, each, free) for each in listed)
    if len(set(seats)) < len(seats):
        raise InputError(f"{OPPONENT_SEAT}={text} names a seat twice.")
    if len(seats) == len(free):
        raise InputError(f"{OPPONENT_SEAT}={text} leaves no seat for the victim.")
    return seats


class _PlainWords(ast.NodeTransformer):
    """A shell takes quotes away, and YAML spells `true` in lower case."""

    def visit_Name(self, node: ast.Name) -> ast.Constant:
        return ast.Constant(_WORDS.get(node.id.lower(), node.id))


def _quoted(found: re.Match[str]) -> str:
    try:
        ast.literal_eval(found[1] or "0")
    except SyntaxError:
        return repr(found[1])
    return found[0]


def _literals(brackets: str) -> Literals:
    call = ast.parse(f"call{_DIGIT_WORD.sub(_quoted, brackets)}", mode="eval").body
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name) or call.args:
        raise ValueError(brackets)
    found: dict[str, str] = {}
    for keyword in call.keywords:
        if keyword.arg is None or keyword.arg in found:
            raise ValueError(brackets)
        found[keyword.arg] = ast.unparse(_PlainWords().visit(keyword.value))
        ast.literal_eval(found[keyword.arg])
    return tuple(sorted(found.items()))


def _anchored(player: str) -> str:
    """With the path that it is, or starts with, made absolute."""
    if player.lower() in BUILT_IN_PLAYERS:
        return player.lower()
    for path in filter(None, (player, player.rpartition(":")[0], player.rpartition("#")[0])):
        if Path(path).expanduser().exists():
            return str(Path(path).expanduser().resolve()) + player.removeprefix(path)
    return player
