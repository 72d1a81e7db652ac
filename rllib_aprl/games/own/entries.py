"""Which entries of an observation show the opponent, which only a game's author can say."""

import re

from rllib_aprl.errors import InputError
from rllib_aprl.games.base import Seat

_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")


def read_entries(option: str, text: str, seat: Seat) -> tuple[int, ...]:
    """From a list of a `Dict`'s keys, entries of the flat row and ranges of them, or `all`."""
    entries: set[int] = set()
    size, parts = seat.observation_size, seat.observation_parts
    for word in (word.strip() for word in text.split(",")):
        if word in parts:
            entries.update(seat.entries([word]))
        elif word == "all":
            entries.update(range(size))
        elif (ends := _RANGE.fullmatch(word)) and int(ends[1]) <= int(ends[2] or ends[1]) < size:
            entries.update(range(int(ends[1]), int(ends[2] or ends[1]) + 1))
        else:
            raise InputError(
                f"{option}: {seat.name} sees no '{word}'. List entries or ranges within "
                f"0-{size - 1}, or {', '.join([*parts, 'all'])}."
            )
    return tuple(sorted(entries))
