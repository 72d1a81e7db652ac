"""What `loading.FORMATS` has to be told about a kind of player."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rllib_aprl.games import Game, Seat
from rllib_aprl.policies.base import Player


@dataclass(frozen=True)
class Named:
    """Players that are known by how their name is spelt."""

    kind: str  # a word of its own, which is `PlayerSpec.kind`
    title: str  # in the list of what can be typed; empty if nobody types it
    pattern: str  # matches the whole of a name, in any letter case
    load: Callable[[str, Game, Seat], Player]  # from the canonical name
    canonical: Callable[[str], str]  # one spelling that means the same in any folder
    short: Callable[[str], str] = str  # what figures call it


@dataclass(frozen=True)
class Stored:
    """Players that are known by what lies at a path."""

    title: str
    recognises: Callable[[Path], bool]  # at a glance, and without raising
    load: Callable[[Path, Game, Seat], Player]
