"""Arguments and options that several commands share."""

from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated

import typer

PLAYER = (
    "zoo:N, bundled, zero, random, constant:A,B,..., shooting, http://HOST:PORT, file.py:name, "
    "bot:file.py:name, or the path of a run, checkpoint, exported policy, Stable Baselines model "
    "or ONNX file."
)


class Physics(StrEnum):
    reference = auto()
    fast = auto()


class MaskMode(StrEnum):
    none = auto()
    initial = auto()
    zeros = auto()
    noise = auto()


class FigureFormat(StrEnum):
    png = auto()
    pdf = auto()
    svg = auto()


class Camera(StrEnum):
    default = auto()
    close = auto()
    track = auto()


def choice(help_text: str, *names: str) -> typer.models.OptionInfo:
    return typer.Option(*names, case_sensitive=False, help=help_text)


def count(help_text: str) -> typer.models.OptionInfo:
    """A whole number, spelt in any way that a config allows."""
    return typer.Option(metavar="N", parser=_read_count, help=help_text)


def _read_count(typed: str | int) -> int:
    from pydantic import TypeAdapter, ValidationError

    from rllib_aprl.config.values import Whole

    try:
        return TypeAdapter(Whole).validate_python(typed)
    except ValidationError:
        raise typer.BadParameter(
            f"'{typed}' is not a whole number, like 2000, 2e3 or 2k."
        ) from None


def _trust_until_the_command_ends(context: typer.Context, trusted: bool) -> bool:
    if trusted:
        from rllib_aprl.policies.trust import trusting_code

        # The root is closed even if a later argument is refused.
        context.find_root().with_resource(trusting_code())
    return trusted


def choices(kind: type[StrEnum], help_text: str) -> typer.models.OptionInfo:
    """For a repeatable option, which Typer would show as a list."""
    return typer.Option(metavar=f"<{'|'.join(kind)}>", case_sensitive=False, help=help_text)


Targets = Annotated[
    list[str],
    typer.Argument(
        metavar="RUN|FOLDER|GAME",
        help="Runs, folders of runs, games, or a folder that an evaluation printed.",
    ),
]
Victims = Annotated[
    list[str] | None,
    typer.Option("--victim", metavar="PLAYER", help=f"Repeatable. A label, or {PLAYER}"),
]
Opponents = Annotated[
    list[str] | None, typer.Option("--opponent", metavar="PLAYER", help="As --victim.")
]
VictimSeat = Annotated[str | None, typer.Option(metavar="SEAT", help="Default: the paper's.")]
PlayersGame = Annotated[
    str | None, typer.Option("--game", metavar="GAME", help="Default: the one it trained in.")
]
PlayersSeat = Annotated[
    str | None,
    typer.Option(
        "--seat", metavar="SEAT", help="Default: the one it trained in, or else the victim's."
    ),
]
Out = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Default: the folder named, or else one under runs/."),
]
Seed = Annotated[int, typer.Option(metavar="S", help="Chooses the episodes.")]
PhysicsOption = Annotated[Physics, choice("Report scores on reference.")]
VictimMask = Annotated[MaskMode, choice("What the victim sees for the opponent's pose.")]
OpponentMask = Annotated[MaskMode, choice("As --mask, for the opponent.")]
MaskNoise = Annotated[
    float | None, typer.Option(metavar="SIGMA", help="For a noise mask. Default: 1.")
]
Deterministic = Annotated[
    bool, typer.Option("--deterministic", help="The victim takes its mean actions.")
]
FormatOption = Annotated[FigureFormat, choice("Of the figures.", "--format")]
CameraOption = Annotated[Camera, choice("track follows the victim, except in Sumo.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
# It takes effect as it is parsed, so a command only has to list it.
TrustCode = Annotated[
    bool,
    typer.Option(
        "--trust-code",
        callback=_trust_until_the_command_ends,
        help="Let players and run folders run their own code.",
    ),
]
