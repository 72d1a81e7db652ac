"""The `serve` command."""

from typing import TYPE_CHECKING, Annotated

import typer

from rllib_aprl.cli import options
from rllib_aprl.cli.output import say

if TYPE_CHECKING:
    from rllib_aprl.games import Game, Seat


def serve(
    player: Annotated[str, typer.Argument(metavar="PLAYER", help=options.PLAYER)],
    game: options.PlayersGame = None,
    seat: options.PlayersSeat = None,
    port: Annotated[int, options.count("0 takes any that is free.")] = 8000,
    host: Annotated[
        str,
        typer.Option(metavar="ADDRESS", help="Beyond loopback, RLLIB_APRL_TOKEN must be set."),
    ] = "127.0.0.1",
    max_episodes: Annotated[int, options.count("Open at once.")] = 32_768,
    expiry: Annotated[
        float, typer.Option(metavar="SECONDS", help="A silent episode is forgotten after this.")
    ] = 600,
    max_rate: Annotated[int, options.count("Requests a second.")] = 5000,
    trust_code: options.TrustCode = False,
) -> None:
    """Put a player behind HTTP. Its address is then a player too.

    \b
    Examples:
      rllib_aprl serve bundled --game YouShallNotPass
      rllib_aprl score YouShallNotPass --victim http://127.0.0.1:8000 --opponent random
    """
    from rllib_aprl.policies.wire import Limits
    from rllib_aprl.serving.policy import serve_player

    def announce(address: str, rules: "Game", place: "Seat") -> None:
        say(f"Serving the seat '{place.name}' of {rules.name} until Ctrl-C, at:")
        print(address, flush=True)

    limits = Limits(episodes=max_episodes, expiry=expiry, rate=max_rate)
    serve_player(player, game, seat, host, port, limits, announce)
