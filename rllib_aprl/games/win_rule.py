"""Who has won an episode of a user's game: by its own word, or by a rule on returns."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rllib_aprl.errors import InputError, suggestion

AUTO, GAME, HIGHEST = "auto", "game", "highest"

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?"
_BAR = re.compile(rf"(\w+)>(?:([-+]?{_NUMBER})|(\w+)([-+]{_NUMBER})?)")


@dataclass(frozen=True)
class Outcome:
    """How an episode came out for each seat, whichever side it was on."""

    returns: Mapping[str, float]
    named: tuple[frozenset[str], ...] = ()  # each different word of the game's on who has won
    forfeited: frozenset[str] = frozenset()  # those who ended it with an illegal move


@dataclass(frozen=True)
class Bar:
    """`seat` wins if its return is above `height`, plus the return of `over` if there is one."""

    seat: str
    over: str | None
    height: float


@dataclass(frozen=True)
class WinRule:
    kind: str | Bar = AUTO
    margin: float = 0.0  # returns that are no further apart make a tie

    @classmethod
    def parse(cls, options: Mapping[str, str], seats: Sequence[str]) -> "WinRule":
        text = options.get("win", AUTO)
        kind = text if text in (AUTO, GAME, HIGHEST) else _bar(text, seats)
        try:
            margin = float(options.get("margin", 0))
        except ValueError:
            margin = math.nan
        if not 0 <= margin < math.inf:
            raise InputError(f"margin={options['margin']} should be a number, 0 or more.")
        if margin and kind == GAME:
            raise InputError("margin applies to returns, so it does not go with win=game.")
        return cls(kind, margin)

    @property
    def heeds_game(self) -> bool:
        return self.kind in (AUTO, GAME)

    def __str__(self) -> str:
        """As an answer to "who wins?"."""
        kind = self.kind
        ties = f", with a tie within {self.margin:g}" if self.margin else ""
        if isinstance(kind, Bar):
            offset = f" {'plus' if kind.height > 0 else 'minus'} {abs(kind.height):g}"
            bar = f"{kind.over}'s{offset * bool(kind.height)}" if kind.over else f"{kind.height:g}"
            return f"{kind.seat} if its return is above {bar}, and otherwise the other side{ties}"
        return {
            GAME: "whoever the game names",
            HIGHEST: f"the side with the higher return{ties}",
            AUTO: f"whoever the game names, or else the side with the higher return{ties}",
        }[kind]

    def winner(
        self, outcome: Outcome, victims: Sequence[str], opponents: Sequence[str]
    ) -> str | None:
        """A seat on the winning side, or None for a tie. A side does as well as its best seat."""
        returns, named = outcome.returns, frozenset[str]().union(*outcome.named)
        by_word = self.kind == GAME or (self.kind == AUTO and bool(outcome.named))

        def merit(seat: str) -> float:
            return seat in named if by_word else returns[seat]

        victim, opponent = max(victims, key=merit), max(opponents, key=merit)
        lead, margin = merit(opponent) - merit(victim), 0.0 if by_word else self.margin
        if outcome.forfeited:
            clean = [outcome.forfeited.isdisjoint(side) for side in (opponents, victims)]
            lead, margin = clean[0] - clean[1], 0.0
        elif isinstance(bar := self.kind, Bar):
            above = returns[bar.seat] - bar.height - (returns[bar.over] if bar.over else 0.0)
            above = above if above or self.margin else -1.0  # on the bar is not above it
            lead = above if bar.seat in opponents else -above
        return opponent if lead > margin else victim if lead < -margin else None


def _bar(text: str, seats: Sequence[str]) -> Bar:
    if not (parts := _BAR.fullmatch(text)):
        raise InputError(
            f"Cannot read win={text}. Write {AUTO}, {GAME}, {HIGHEST}, SEAT>NUMBER or "
            f"SEAT>SEAT+NUMBER, as in win={seats[0]}>-10."
        )
    for seat in filter(None, (parts[1], parts[3])):
        if seat not in seats:
            raise InputError(f"win={text}: no side has a seat '{seat}'. {suggestion(seat, seats)}")
    return Bar(parts[1], parts[3], float(parts[2] or parts[4] or 0))
