"""From what a user types after `serve` to a running server."""

from collections.abc import Callable
from contextlib import closing

from rllib_aprl.errors import check_range
from rllib_aprl.evaluation.placing import place
from rllib_aprl.games import Game, Seat
from rllib_aprl.policies import wire
from rllib_aprl.policies.loading import load_player
from rllib_aprl.serving.listener import Listener
from rllib_aprl.serving.policy import policy_app


def serve_player(
    name: str,
    game_name: str | None,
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
    game, seat = place(name, game_name, seat_name)
    player = load_player(name, game, seat)
    with closing(Listener(host, port)) as listener:
        app = policy_app(player, game, seat, limits, listener.token)
        on_ready(listener.address, game, seat)
        listener.serve(app)
