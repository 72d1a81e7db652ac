"""The `report` and `plot` commands."""

from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated

import typer

from rllib_aprl.cli import options, results
from rllib_aprl.cli.options import FigureFormat
from rllib_aprl.cli.output import print_folder, print_json, say
from rllib_aprl.cli.progress import ProgressDisplay
from rllib_aprl.errors import InputError


class FigureSize(StrEnum):
    column = auto()
    page = auto()
    slide = auto()
    poster = auto()


class Band(StrEnum):
    range = auto()
    interval = auto()


def report(
    targets: options.Targets,
    victims: options.Victims = None,
    opponents: options.Opponents = None,
    episodes: Annotated[int, options.count("In each cell that has not had as many.")] = 100,
    activation_steps: Annotated[
        int, options.count("Against each opponent, if there is no study yet.")
    ] = 6000,
    video_steps: Annotated[int, options.count("For each victim that has no video yet.")] = 100,
    victim_seat: options.VictimSeat = None,
    out: options.Out = None,
    trust_code: options.TrustCode = False,
    as_json: options.Json = False,
) -> None:
    """Write one HTML page on whether and why a victim loses, computing what is missing.

    \b
    Examples:
      rllib_aprl report runs/mine
      rllib_aprl report runs/seeds --episodes 300 --video-steps 0
    """
    from rllib_aprl.evaluation.target_names import names_a_folder
    from rllib_aprl.report import Budget, write_report, write_seats_page
    from rllib_aprl.report.adr import write_adr_report
    from rllib_aprl.runs import Results
    from rllib_aprl.scoring.verdict import read_verdict

    budget = Budget(episodes, activation_steps, video_steps)
    first = Path(targets[0]).expanduser()
    is_folder = names_a_folder(targets[0])
    more = targets[1:] or victims or opponents or victim_seat or out
    if is_folder and (verdict := read_verdict(Results(first).verdict)) and verdict.seats:
        if more:
            raise InputError(f"{first} is an audit of every seat. Name only it, or one seat's.")
        with ProgressDisplay(on_interrupt="Stopped. What was finished is kept.") as display:
            page = write_seats_page(first, display.show, budget)
    elif is_folder and (first / "adr.json").is_file():
        if more:
            raise InputError(f"{first} is an ADR study, with a report of its own. Name only it.")
        page = write_adr_report(Results(first))
    else:
        evaluation = results.evaluation_of(targets, victims, opponents, victim_seat, out)
        with ProgressDisplay(on_interrupt="Stopped. What was finished is kept.") as display:
            page = write_report(evaluation, budget, display.show)
    for note in page.notes:
        say(note)
    if as_json:
        print_json({"report": str(page.path), "verdicts": page.verdicts, "notes": page.notes})
    else:
        print(*page.verdicts, "The report is:", page.path, sep="\n")


def plot(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="A run, or one that an evaluation printed.")
    ],
    figure_format: options.FormatOption = FigureFormat.png,
    size: Annotated[FigureSize, options.choice("3.4, 7, 10 or 16 inches wide.")] = FigureSize.page,
    band: Annotated[
        Band, options.choice("Of training curves: around the median, or at 95% around the mean.")
    ] = Band.range,
    together: Annotated[bool, typer.Option("--together", help="All in one PDF.")] = False,
) -> None:
    """Draw a folder's figures from its logs and saved tables. Nothing is played.

    \b
    Example:
      rllib_aprl plot runs/mine --format pdf --size column
    """
    from rllib_aprl.plots import FigureSettings, draw_figures
    from rllib_aprl.runs import Results
    from rllib_aprl.scoring.seeds import update_curves

    if not folder.expanduser().is_dir():
        raise InputError(f"There is no folder '{folder}'. Name one that an evaluation printed.")
    settings = FigureSettings(figure_format.value, size.value, band.value, together)
    update_curves(folder.expanduser())
    written = draw_figures(Results(folder.expanduser()), settings)
    if not written:
        raise InputError(
            f"{folder} has no tables to draw, and no run that has finished enough episodes for a "
            "curve. Run matrix, noise, activations or report on it first."
        )
    print(*written, sep="\n")
    print_folder(folder)
