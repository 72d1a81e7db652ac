"""Describes one game: who sits where, what each sees and does, and who wins."""

from contextlib import suppress

from rllib_aprl.errors import InputError
from rllib_aprl.games import Game, Seat, Seating


def print_seats(game: Game) -> None:
    print(game.name)
    roles = dict(game.fixed_players)
    with suppress(InputError):  # a user may be looking for the seats that still need a player
        roles |= {seat.name: "the victim" for seat in Seating.of(game).victims}
        roles |= {} if game.solo else {Seating.of(game).opponent.name: "the opponent"}
    for seat in game.seats:
        print(f"\n{seat.name}" + (f", played by {roles[seat.name]}" if seat.name in roles else ""))
        print(f"  {seat.layout}\n  Entries: {_entries(seat)}")
    if game.win_rule:
        print(f"\nThe winner is {game.win_rule}.")


def _entries(seat: Seat) -> str:
    if not seat.observation_parts:
        return _span(0, seat.observation_size - 1)
    spans = {part: seat.entries([part]) for part in seat.observation_parts}
    return ", ".join(f"{part} {_span(own[0], own[-1])}" for part, own in spans.items() if own)


def _span(first: int, last: int) -> str:
    return f"{first}-{last}" if last > first else str(first)
