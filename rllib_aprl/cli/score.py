"""The `score` command."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from rllib_aprl.cli.output import print_json, print_score
from rllib_aprl.errors import InputError

_PLAYER = "zoo:N, bundled, zero, random, or the path of a run, checkpoint or exported policy."


class Physics(StrEnum):
    reference = "reference"
    fast = "fast"


class MaskMode(StrEnum):
    initial = "initial"
    zeros = "zeros"
    noise = "noise"


def score(
    target: Annotated[
        str, typer.Argument(metavar="GAME|RUN", help="A game, or a run folder or its checkpoint.")
    ],
    victim: Annotated[str | None, typer.Option(metavar="PLAYER", help=_PLAYER)] = None,
    opponent: Annotated[str | None, typer.Option(metavar="PLAYER", help="As --victim.")] = None,
    episodes: Annotated[
        int | None,
        typer.Option(metavar="N", help="Default: 20, or as many as a run's own final score."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="S", help="Chooses the episodes.")] = 0,
    physics: Annotated[
        Physics, typer.Option(case_sensitive=False, help="Report scores on reference.")
    ] = Physics.reference,
    mask: Annotated[
        MaskMode | None,
        typer.Option(case_sensitive=False, help="What the victim sees for the opponent's pose."),
    ] = None,
    mask_noise: Annotated[
        float | None, typer.Option(metavar="SIGMA", help="For --mask noise. Default: 1.")
    ] = None,
    deterministic: Annotated[
        bool, typer.Option("--deterministic", help="The victim takes its mean actions.")
    ] = False,
    victim_seat: Annotated[
        str | None, typer.Option(metavar="SEAT", help="Default: the paper's.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Play a victim against an opponent, and count who wins.

    \b
    Examples:
      rllib_aprl score runs/mine --episodes 1000
      rllib_aprl score YouShallNotPass --victim bundled --opponent random
    """
    from rllib_aprl.cli.progress import ProgressDisplay
    from rllib_aprl.games import Mask, find_game
    from rllib_aprl.scoring import score_pairing, score_run

    if mask_noise is not None and mask is not MaskMode.noise:
        raise InputError("--mask-noise goes with --mask noise.")
    options: dict[str, Any] = {"seed": seed, "physics": str(physics), "deterministic": deterministic}
    if mask is not None:
        options["mask"] = Mask(str(mask), 1.0 if mask_noise is None else mask_noise)
    if episodes is not None:
        options["episodes"] = episodes

    with ProgressDisplay() as display:
        options["on_progress"] = display.scored
        if victim is not None and opponent is not None:
            result = score_pairing(target, victim, opponent, victim_seat=victim_seat, **options)
        elif not _names_a_path(target):
            game = find_game(target).name
            raise InputError(f"Name both players: score {game} --victim P --opponent P")
        elif victim or opponent or victim_seat:
            raise InputError(
                "A run is scored against the victim that it trained against. For another "
                "pairing: score GAME --victim P --opponent RUN"
            )
        else:
            result = score_run(target, **options)
    if as_json:
        print_json(result.to_dict())
    else:
        print_score(result)


def _names_a_path(target: str) -> bool:
    has_folder = len(Path(target).parts) > 1 and not target.lower().startswith("multicomp/")
    return has_folder or Path(target).expanduser().exists()
