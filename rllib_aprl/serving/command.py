"""From what a user types after `serve` to a running server."""

from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from rllib_aprl.errors import InputError, check_range
from rllib_aprl.games import Game, Seat, find_game
from rllib_aprl.policies import exported, wire
from rllib_aprl.policies.loading import canonical_name, load_player, policy_folder
from rllib_aprl.serving.listener import Listener
from rllib_aprl.serving.policy import policy_app


def serve_player(
    name: str,
    game_name: str,
    seat_name: str | None,
    host: str,
    port: int,
    limits: wire.Limits,
    on_ready: Callable[[str, Game, Seat], None],
) -> None:
    """Until Ctrl-C or SIGTERM. `on_ready` is told the address, the game and the seat."""
    check_range("--max-episodes", limits.episodes, 1, 1_000_000)
    check_range("--expiry", limits.expiry, 0.1, 1_000_000)
    check_range("--max-rate", limits.rate, 1, 1_000_000)
    game = find_game(game_name)
    seat = game.seat(seat_name or _own_seat(name, game) or game.victim_seat)
    player = load_player(name, game, seat)
    with closing(Listener(host, port)) as listener:
        app = policy_app(player, game, seat, limits, listener.token)
        on_ready(listener.address, game, seat)
        listener.serve(app)


def _own_seat(name: str, game: Game) -> str | None:
    """The one that an exported policy was trained in. If it cannot be read, loading says why."""
    with suppress(InputError):
        if (path := Path(canonical_name(name))).is_absolute():
            seat = exported.read_description(policy_folder(path)).seat
            return seat if seat in game.seat_names else None
    return None
