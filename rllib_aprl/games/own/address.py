"""The name of a user's game: `SOURCE:CALLABLE(ARGUMENTS); OPTIONS`. Reading one runs no code."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rllib_aprl.errors import InputError
from rllib_aprl.games import names
from rllib_aprl.games.outside import is_outside
from rllib_aprl.games.own.source import Source

_HEAD = re.compile(r"([^;]+?):\s*([^\W\d][\w.]*)\s*(?=[(;]|$)")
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
    literals: names.Literals
    options: Mapping[str, str]

    @classmethod
    def parse(cls, name: str) -> "Address":
        names.check_length(name := name.strip())
        if not (head := _HEAD.match(name)):
            raise InputError(f"'{name}' does not name a callable. {_FORM}")
        literals, rest = names.read_arguments(name[head.end() :])
        return cls(Source.find(head[1].strip()), head[2], literals, names.read_options(rest))

    def __str__(self) -> str:
        """The same for every spelling, and from every working directory."""
        return names.whole_name(f"{self.source}:{self.attribute}", self.literals, self.options)

    @property
    def short(self) -> str:
        """For messages."""
        return f"{Path(str(self.source)).name}:{self.attribute}"

    def arguments(self) -> dict[str, Any]:
        return names.values_of(self.literals)
