"""The `games` and `zoo` commands."""

from pathlib import Path
from typing import Annotated

import typer

from rllib_aprl.cli.help import Command, Commands
from rllib_aprl.cli.output import print_table, say

zoo = typer.Typer(cls=Commands, no_args_is_help=True)


@zoo.callback()
def _zoo() -> None:
    """Fetch or list the published policies of Bansal et al.

    \b
    Example:
      rllib_aprl zoo list
    """


def games(
    name: Annotated[
        str | None, typer.Argument(metavar="GAME", help="One game, or your own, to describe.")
    ] = None,
    episodes: Annotated[
        int,
        typer.Option(min=0, help="Of random play, in which a game that is not ours is checked."),
    ] = 20,
) -> None:
    """List the games, their seats and their ready-made players, or describe and check one.

    \b
    Examples:
      rllib_aprl games
      rllib_aprl games KickAndDefend
      rllib_aprl games pettingzoo.classic.tictactoe_v3:env
    """
    from rllib_aprl.cli.seats import print_check, print_seats
    from rllib_aprl.games import GAMES, Seating, find_game
    from rllib_aprl.policies.loading import player_names

    if name is not None:
        print_seats(game := find_game(name))
        if game.own and episodes:
            print_check(game, episodes)
        return
    print_table(
        ("Game", "Seat", "Observations", "Actions", "Players"),
        (
            (
                game.name,
                seat.name + (" (victim)" if seat in Seating.of(game).victims else ""),
                seat.observation_size,
                f"one of {seat.choices[0]}" if seat.choices else seat.action_size,
                ", ".join(player_names(game, seat)),
            )
            for game in GAMES.values()
            for seat in game.seats
        ),
    )
    say("Gymnasium's single-player tasks, such as Hopper-v5, can be trained and scored too.")
    say("So can OpenSpiel's games, as openspiel:leduc_poker, and your own, as file.py:callable.")


@zoo.command(cls=Command)
def fetch(
    source: Annotated[
        Path | None,
        typer.Option("--from", metavar="FOLDER", help="Import a local copy; download nothing."),
    ] = None,
) -> None:
    """Put the zoo into the user's cache.

    \b
    Example:
      rllib_aprl zoo fetch --from multiagent-competition/agent-zoo
    """
    from rllib_aprl.policies import zoo as store

    cached = store.fetch_all() if source is None else store.import_folder(source.expanduser())
    print(f"{len(cached)} of the {len(store.ENTRIES)} zoo policies put in {store.cache_folder()}")


@zoo.command("list", cls=Command)
def list_zoo() -> None:
    """List the zoo's policies, and where on this machine each is.

    \b
    Example:
      rllib_aprl zoo list
    """
    from rllib_aprl.policies import zoo as store

    print_table(
        ("Game", "Seat", "Player", "Network", "File"),
        (
            (
                entry.family,
                entry.seat or "either",
                f"zoo:{entry.version}",
                "LSTM" if entry.recurrent else "MLP",
                store.locate(entry) or "not fetched",
            )
            for entry in store.ENTRIES
        ),
    )
