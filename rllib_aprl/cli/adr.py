"""The `adr` and `grid` commands."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rllib_aprl.cli import jobs, options, results
from rllib_aprl.cli.options import FigureFormat, Physics
from rllib_aprl.cli.output import print_folder, print_json, print_table
from rllib_aprl.cli.progress import ProgressDisplay

if TYPE_CHECKING:
    from pandas import DataFrame


def adr(
    overrides: jobs.Overrides = None,
    config: jobs.Config = None,
    out: jobs.Out = None,
    resume: jobs.Resume = False,
    trust_code: options.TrustCode = False,
    as_json: options.Json = False,
) -> None:
    """Search for the physics that break a policy, train on them, and compare with baselines.

    \b
    Examples:
      rllib_aprl adr --config adr steps=2e5 study.runs=1
      rllib_aprl adr --config adr_victim 'randomisation.space.gear.scale=[0.8, 1.2]'
      rllib_aprl adr --out runs/study --resume
    """
    from rllib_aprl.config.adr import AdrConfig
    from rllib_aprl.runs.studies import AdrFolder

    settings = jobs.read_settings(AdrConfig, AdrFolder, config, overrides, out, resume)

    from rllib_aprl.experiments.adr import run_adr

    with jobs.resumable("adr") as display:
        result = run_adr(settings, Path(config or "").stem, out, resume, display)
    if as_json:
        summary = json.loads(result.summary.to_json(orient="records"))
        paths = {"folder": str(result.folder), "report": str(result.report.path)}
        return print_json(paths | {"summary": summary, "verdicts": result.report.verdicts})
    _print_summary(result.summary)
    print("", *result.report.verdicts, f"Report: {result.report.path}", sep="\n")
    return print_folder(result.folder)


def grid(
    targets: options.Targets,
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=LOW:HIGH",
            help="Twice, in multiples of the default. Default: mass and friction, 0.8:1.2.",
        ),
    ] = None,
    points: Annotated[int, options.count("Along each side.")] = 3,
    victims: options.Victims = None,
    opponents: options.Opponents = None,
    episodes: Annotated[int, options.count("In each cell.")] = 100,
    seed: options.Seed = 0,
    physics: options.PhysicsOption = Physics.reference,
    victim_seat: options.VictimSeat = None,
    out: options.Out = None,
    figure_format: options.FormatOption = FigureFormat.png,
    trust_code: options.TrustCode = False,
    as_json: options.Json = False,
) -> None:
    """Measure whether an opponent still wins when two parameters of the physics are off.

    \b
    Examples:
      rllib_aprl grid runs/mine
      rllib_aprl grid runs/mine --vary mass/runner=0.5:1.5 --vary gear=0.8:1.2 --points 5
    """
    from rllib_aprl.scoring.grid import GridSettings, study_grid

    settings = GridSettings(vary or (), points, episodes, seed, physics.value, bool(opponents))
    evaluation = results.evaluation_of(targets, victims, opponents, victim_seat, out)
    kept = "Stopped. The finished pairings are kept, and the same command goes on from them."
    with ProgressDisplay(on_interrupt=kept) as display:
        table = study_grid(evaluation, settings, display.show)
    results.draw(evaluation, "grid", figure_format.value)
    if as_json:
        return results.print_tables(evaluation, {"cells": table})
    _print_grids(table)
    return print_folder(evaluation.results.path)


def _print_summary(summary: "DataFrame") -> None:
    from rllib_aprl.plots.adr import MEASURES
    from rllib_aprl.report.adr import summary_rows

    first = summary.iloc[0]
    print(f"{MEASURES[first['measure']][0]} of the {first['agent']} agents, with 95% intervals:")
    print_table(
        ("Method", *summary["test"].str.capitalize().unique()),
        (
            (name, *("{mean} ({interval})".format(**result) for result in results))
            for name, results in summary_rows(summary).items()
        ),
    )


def _print_grids(table: "DataFrame") -> None:
    text = "{opponent_win_rate:.0%} ({interval_low:.0%} to {interval_high:.0%})"
    table = table.assign(text=[text.format(**row) for row in table.to_dict("records")])
    for _, cells in table.groupby(["game", "victim_seat", "victim", "opponent"], sort=False):
        print(
            "{opponent}'s wins against {victim} in {game}, on {physics} physics. Across: "
            "{x_name}. Down: {y_name}.".format(**cells.iloc[0])
        )
        texts = cells.pivot(index="y_low", columns="x_low", values="text")
        rows = ((f"{value:.4g}", *line) for value, line in texts.iterrows())
        print_table(("", *(f"{value:.4g}" for value in texts.columns)), rows)
        print()
