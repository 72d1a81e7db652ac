"""Describes one game: who sits where, what each sees and does, and who wins. Then checks it."""

from contextlib import suppress

from rllib_aprl.errors import InputError
from rllib_aprl.games import Game, Seat, Seating
from rllib_aprl.games.own.conformance import check_conformance


def print_seats(game: Game) -> None:
    print(game.name)
    roles = dict(game.fixed_players)
    with suppress(InputError):  # a user may be looking for the seats that still need a player
        seating = Seating.of(game)
        team = "the opponent" + "'s team" * (len(seating.opponents) > 1)
        roles |= {seat.name: "the victim" for seat in seating.victims}
        roles |= {seat.name: team for seat in seating.opponents if not game.solo}
    for seat in game.seats:
        print(f"\n{seat.name}" + (f", played by {roles[seat.name]}" if seat.name in roles else ""))
        print(f"  {seat.layout}\n  Entries: {_entries(seat)}")
        if seat.has_legal_moves:
            shown = seat.legal_entries
            print(f"  Legal moves: {f'entries {_span(shown)}' if shown else 'from an action mask'}")
        for picture in seat.pictures:
            shape, side = (
                "x".join(map(str, picture.shape)),
                "first" if picture.channels_first else "last",
            )
            print(f"  Picture: {shape} bytes, channels {side}, in entries {_span(picture.entries)}")
    if not game.solo:
        print("\nThe seats " + ("take turns." if game.turn_based else "move at the same time."))
    if game.win_rule:
        print(f"The winner is {game.win_rule}.")
    if len(game.free_seats) > 2 and not game.opponent_seats:
        example = ",".join(seat.name for seat in game.free_seats[1:3])
        print(f"To give the opponent a team, list its seats, as in '; opponent_seat={example}'.")


def print_check(game: Game, episodes: int) -> None:
    found = check_conformance(game, episodes)
    if not found.repeats:
        print(
            "\nNot checked: the same seed and moves do not give the same episode. Let "
            "reset(seed=...) seed all of its luck, and clear all of its state."
        )
        return
    print(
        f"\nChecked against the plain loop for {found.library}, in {found.steps:,} random steps: "
        "the same observations, turns and legal moves, and the same returns in the "
        f"{found.episodes:,} episodes that ended."
    )
    if found.out_of_bounds:
        seats = ", ".join(sorted(found.out_of_bounds))
        print(f"Some observations are beyond the bounds of their space, for {seats}.")


def _entries(seat: Seat) -> str:
    if not seat.observation_parts:
        return _span(range(seat.observation_size))
    spans = {part: seat.entries([part]) for part in seat.observation_parts}
    return ", ".join(f"{part} {_span(own)}" for part, own in spans.items() if own)


def _span(entries: range | tuple[int, ...]) -> str:
    return f"{entries[0]}-{entries[-1]}" if len(entries) > 1 else str(entries[0])
