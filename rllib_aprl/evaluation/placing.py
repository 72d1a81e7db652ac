"""The game and seat of a player that is named without them."""

from pathlib import Path

from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.stored_names import check_stored_game
from rllib_aprl.games import Game, Seat, find_game
from rllib_aprl.policies.loading import PlayerSpec
from rllib_aprl.runs.results import study_hint


def place(player: str, game: str | None, seat: str | None) -> tuple[Game, Seat]:
    """By default those that it was trained in, and failing that the victim's seat."""
    stored = PlayerSpec.parse(player).description()
    if game is None:
        if stored is None:
            hint = study_hint(Path(player)) or " Name it with --game."
            raise InputError(f"'{player}' does not say which game it plays.{hint}")
        check_stored_game(game := stored.game, Path(player))
    found = find_game(game)
    own = stored.seat if stored and stored.seat in found.seat_names else None
    return found, found.seat(seat or own or found.victim_seat)
