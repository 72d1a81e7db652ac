"""The `runs`, `pull` and `publish` commands."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rllib_aprl.cli import options
from rllib_aprl.cli.output import print_folder, print_json, print_table, say
from rllib_aprl.cli.placing import showing_addresses
from rllib_aprl.cli.progress import ProgressDisplay
from rllib_aprl.errors import InputError

if TYPE_CHECKING:
    from rllib_aprl.runs.census import RunSummary, Tally

Checkpoints = Annotated[
    bool, typer.Option("--checkpoints", help="Checkpoints and captured activations too.")
]
Update = Annotated[
    bool, typer.Option("--update", help="Where there are files already, replace those that differ.")
]


def runs(
    where: Annotated[
        str,
        typer.Argument(metavar="FOLDER", help="Where the runs are, at any depth."),
    ] = "runs",
    incomplete: Annotated[
        bool, typer.Option("--incomplete", help="Only those that have not reached their end.")
    ] = False,
    csv: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write each experiment's share of incomplete runs."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """List runs, with their status and how far each has got.

    \b
    Examples:
      rllib_aprl runs
      rllib_aprl runs s3://my-bucket/paper --incomplete --csv incomplete.csv
    """
    from rllib_aprl.runs import census
    from rllib_aprl.runs.s3 import session
    from rllib_aprl.runs.s3.address import addresses_for_paths

    def plain(record: "RunSummary | Tally") -> dict[str, Any]:
        fields = asdict(record).items()
        return {k: addresses_for_paths(str(v)) if isinstance(v, Path) else v for k, v in fields}

    with session.mirroring(), showing_addresses():
        folder = session.readable(where, lambda name: Path(name).name in census.FILES_READ)
        entries = census.census(folder.expanduser())
        tallies = [plain(each) for each in census.tally(entries)]
        shown = [plain(entry) for entry in entries if entry.incomplete or not incomplete]
        if csv is not None:
            import pandas as pd

            from rllib_aprl.runs.tables import write_csv

            table = pd.DataFrame(tallies, columns=list(census.Tally.__annotations__))
            write_csv(session.writable(csv), table)
        if as_json:
            print_json({"runs": shown, "experiments": tallies})
        else:
            _print_runs(where, shown, tallies if incomplete else [], incomplete)


def _print_runs(
    where: str, shown: list[dict[str, Any]], tallies: list[dict[str, Any]], incomplete: bool
) -> None:
    if not shown:
        say(f"There are no {'incomplete ' * incomplete}runs in {where}.")
        return
    rows = []
    for run in shown:
        steps = f"{run['steps']:,} of {run['target']:,}" if run["target"] else ""
        rows.append((run["run"], run["game"], run["victim"], steps, run["status"]))
    print_table(("Run", "Game", "Victim", "Steps", "Status"), rows)
    if tallies:
        print()
        print_table(
            ("Experiment", "Started", "Incomplete"),
            (
                (
                    t["experiment"],
                    t["started"],
                    f"{t['incomplete']} ({t['incomplete_fraction']:.0%})",
                )
                for t in tallies
            ),
        )


def pull(
    address: Annotated[str, typer.Argument(metavar="s3://BUCKET/FOLDER", help="What to copy.")],
    into: Annotated[
        Path | None, typer.Argument(metavar="DIR", help="Default: its name, under runs/.")
    ] = None,
    checkpoints: Checkpoints = False,
    anonymous: Annotated[
        bool, typer.Option("--anonymous", help="From a public bucket, with no credentials.")
    ] = False,
    update: Update = False,
) -> None:
    """Copy a folder of results from S3.

    \b
    Example:
      rllib_aprl pull s3://my-bucket/paper --anonymous
    """
    from rllib_aprl.runs import DEFAULT_PARENT
    from rllib_aprl.runs.s3 import publishing
    from rllib_aprl.runs.s3.address import S3Address, is_on_s3
    from rllib_aprl.runs.s3.bucket import Prefix

    source = S3Address.parse(address)
    if is_on_s3(into):
        raise InputError("pull copies to this machine. From one address to another, use publish.")
    folder = (into or DEFAULT_PARENT / source.mirror.name).expanduser()
    with ProgressDisplay() as display:
        counts = publishing.pull(
            Prefix(source, anonymous), folder, checkpoints, update, display.show
        )
    _say_counts(*counts)
    print_folder(folder)


def publish(
    source: Annotated[str, typer.Argument(metavar="FOLDER", help="On this machine, or on S3.")],
    address: Annotated[str, typer.Argument(metavar="s3://BUCKET/FOLDER", help="Where to put it.")],
    checkpoints: Checkpoints = False,
    update: Update = False,
) -> None:
    """Copy a folder of results to S3. Who may read it there is up to the bucket.

    \b
    Example:
      rllib_aprl publish runs/mine s3://my-public-bucket/mine
    """
    from rllib_aprl.runs.s3 import publishing, session
    from rllib_aprl.runs.s3.address import S3Address

    target = S3Address.parse(address)
    with ProgressDisplay() as display:
        folder = session.readable(source, lambda name: checkpoints or publishing.is_result(name))
        counts = publishing.publish(folder.expanduser(), target, checkpoints, update, display.show)
    _say_counts(*counts)
    print_folder(target)


def _say_counts(copied: int, skipped: int) -> None:
    left = f" Left out: {skipped:,}, which --checkpoints would copy too." * bool(skipped)
    say(f"Files copied: {copied:,}.{left}")
