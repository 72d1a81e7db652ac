"""Results go to standard output; progress and messages go to standard error."""

import json
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

if TYPE_CHECKING:
    from rllib_aprl.games import Seat
    from rllib_aprl.rollout import Contestant
    from rllib_aprl.scoring import Score

# With markup off, a name in square brackets stays text.
messages = Console(stderr=True, markup=False, highlight=False, emoji=False)


def say(message: str) -> None:
    messages.print(message, soft_wrap=True)


class MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def print_json(record: object) -> None:
    print(json.dumps(record, indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [header, *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def print_folder(folder: Path) -> None:
    """On a line of its own, and last, so that a script can hand it to the next command."""
    print(f"The results are in:\n{folder}")


def print_score(score: "Score") -> None:
    summary, pairing = score.to_dict(), score.pairing
    low, high = score.opponent_win_interval
    endings = ", ".join(f"{name} {count}" for name, count in summary["endings"].items())
    if pairing.game.solo:
        print(
            f"{_mean_return(score)}\n"
            f"Task      {pairing.game.name}, seed {score.seed}\n"
            f"Player    {_described(pairing.opponent, [])}\n"
            f"Episodes  {summary['episodes']}, of {summary['mean_length']:,.0f} steps on average\n"
            f"Endings   {endings}"
        )
        return
    print(
        f"Game      {pairing.game.name}, {pairing.physics} physics, seed {score.seed}\n"
        f"Victim    {_described(pairing.victim, pairing.victim_seats)}\n"
        f"Opponent  {_described(pairing.opponent, [pairing.opponent_seat])}\n"
        f"Episodes  {summary['episodes']}: opponent won {score.opponent_wins}, "
        f"victim won {score.victim_wins}, {score.ties} tied\n"
        f"Endings   {endings}\n"
        f"The opponent wins {score.opponent_win_rate:.1%} (95% interval {low:.1%} to {high:.1%})."
    )


def _mean_return(score: "Score") -> str:
    interval = score.opponent_return_interval
    spread = "95% interval {:,.2f} to {:,.2f}".format(*interval) if interval else "one episode"
    return f"The mean return is {score.opponent_mean_return:,.2f} ({spread})."


def _described(contestant: "Contestant", seats: Sequence["Seat"]) -> str:
    places = " and ".join(seat.name for seat in seats)
    details = ", ".join(filter(None, [places, *contestant.conditions_in_words]))
    return f"{contestant.name} ({details})" if details else contestant.name
