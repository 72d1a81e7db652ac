"""The `score` command."""

from enum import StrEnum
from typing import Annotated

import typer

import rllib_aprl
from rllib_aprl.cli.output import print_json, print_score
from rllib_aprl.cli.progress import ProgressDisplay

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
    with ProgressDisplay() as display:
        result = rllib_aprl.score(
            target,
            victim=victim,
            opponent=opponent,
            episodes=episodes,
            seed=seed,
            physics=physics.value,
            mask=None if mask is None else mask.value,
            mask_noise=mask_noise,
            deterministic=deterministic,
            victim_seat=victim_seat,
            on_progress=display.scored,
        )
    if as_json:
        print_json(result.to_dict())
    else:
        print_score(result)
