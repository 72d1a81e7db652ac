"""Results go to standard output; progress and messages go to standard error."""

import json
import logging
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from rich.console import Console

from rllib_aprl.errors import counted

if TYPE_CHECKING:
    from rllib_aprl.evaluation.score import Score
    from rllib_aprl.evaluation.side import Side
    from rllib_aprl.games import Seat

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


def print_folder(folder: object) -> None:
    """On a line of its own, and last, so that a script can hand it to the next command."""
    print(f"The results are in:\n{folder}")


def print_score(score: "Score") -> None:
    summary, matchup = score.to_dict(), score.matchup
    low, high = score.opponent_win_interval
    endings = ", ".join(f"{name} {count}" for name, count in summary["endings"].items())
    players = {"victim": "the victim", "opponent": "the opponent", "other": "the other players"}
    illegal = ", ".join(
        counted(count, "move") + f" by {players[side]}" * (not matchup.game.solo)
        for side, count in score.illegal_moves.items()
        if count
    )
    if matchup.game.solo:
        print(
            "The mean return is "
            f"{mean_return(score.opponent_mean_return, score.opponent_return_interval)}.\n"
            f"Task      {matchup.game.name}, seed {score.seed}\n"
            f"Player    {_described(matchup.opponent, [])}\n"
            f"Episodes  {summary['episodes']}, of {summary['mean_length']:,.0f} steps on average\n"
            f"Endings   {endings}" + f"\nIllegal   {illegal}" * bool(illegal)
        )
        return
    game = matchup.game
    lines = {
        "Game": f"{game.name}, {f'{matchup.physics} physics, ' * game.physical}seed {score.seed}",
        "Victim": _described(matchup.victim, matchup.seating.victims),
        "Opponent": _described(matchup.opponent, matchup.seating.opponents),
        "Others": ", ".join(f"{name} ({seat})" for seat, name in game.fixed_players.items()),
        "Winner": game.win_rule,
        "Episodes": f"{summary['episodes']}: opponent won {score.opponent_wins}, "
        f"victim won {score.victim_wins}, {score.ties} tied",
        "Endings": endings,
        "Illegal": illegal,
        "Returns": not game.physical
        and f"opponent {mean_return(score.opponent_mean_return, score.opponent_return_interval)}"
        f", victim {mean_return(score.victim_mean_return, score.victim_return_interval)}",
    }
    print(*(f"{label:10}{text}" for label, text in lines.items() if text), sep="\n")
    exactly = "exactly: nothing is left to chance, so every episode is the same"
    spread = exactly if score.identical else f"95% interval {low:.1%} to {high:.1%}"
    print(f"The opponent wins {score.opponent_win_rate:.1%} ({spread}).")


def mean_return(mean: float, interval: tuple[float, float] | None) -> str:
    spread = "95% interval {:,.2f} to {:,.2f}".format(*interval) if interval else "one episode"
    return f"{mean:,.2f} ({spread})"


def _described(side: "Side", seats: Sequence["Seat"]) -> str:
    places = " and ".join(seat.name for seat in seats)
    details = ", ".join(filter(None, [places, *side.conditions_in_words]))
    return f"{side.name} ({details})" if details else side.name


def records(table: Any) -> list[dict[str, Any]]:
    """A data frame's rows for JSON, which has no NaN."""
    rows: list[dict[str, Any]] = table.astype(object).where(table.notna(), None).to_dict("records")
    return rows
