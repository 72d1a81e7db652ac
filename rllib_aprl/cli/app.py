"""Gathers the commands, and turns what they raise into a message and an exit status."""

import logging
import os
import sys
from importlib import metadata
from typing import Annotated

import typer

from rllib_aprl import scope
from rllib_aprl.cli import (
    activations,
    adr,
    audit,
    defend,
    export,
    housekeeping,
    matrix,
    placing,
    plan,
    report,
    score,
    serve,
    storage,
    sweep,
    train,
    video,
)
from rllib_aprl.cli.cluster import cluster
from rllib_aprl.cli.help import Command, Commands
from rllib_aprl.cli.output import MessageHandler, say
from rllib_aprl.cli.placing import on_any_cluster, with_s3
from rllib_aprl.errors import AprlError, InputError, in_words
from rllib_aprl.machine import THREAD_SETTINGS
from rllib_aprl.training.run.interrupts import prompt_interrupts

FAILED, BAD_INPUT = 1, 2

_SECTIONS: dict[str, tuple[placing.Command, ...]] = {
    "Attack and defend": (
        on_any_cluster(train.train, trains=True),
        on_any_cluster(audit.audit, trains=True),
        on_any_cluster(defend.defend, trains=True),
        on_any_cluster(sweep.sweep, trains=True),
        on_any_cluster(adr.adr, trains=True),
        on_any_cluster(plan.plan),
    ),
    "Score and explain": (
        score.score,
        on_any_cluster(report.report),
        on_any_cluster(matrix.matrix),
        on_any_cluster(matrix.noise),
        on_any_cluster(adr.grid),
        on_any_cluster(activations.activations),
        report.plot,
        on_any_cluster(video.video),
        video.still,
        video.watch,
    ),
    "Share": (serve.serve, export.export, storage.publish, storage.pull),
    "Housekeeping": (housekeeping.games, storage.runs),
}

app = typer.Typer(
    cls=Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for heading, commands in _SECTIONS.items():
    for command in commands:
        app.command(cls=Command, rich_help_panel=heading)(with_s3(command))
app.add_typer(housekeeping.zoo, name="zoo", rich_help_panel="Housekeeping")
app.add_typer(cluster, name="cluster", rich_help_panel="Housekeeping")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"rllib_aprl {metadata.version('rllib_aprl')}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find out whether an opponent can break a reinforcement-learning policy.

    \b
    Examples:
      rllib_aprl audit my_game.py:make --victim model.zip --out runs/audit
      rllib_aprl defend runs/audit
      rllib_aprl train --config quickstart --out runs/first
      rllib_aprl report runs/first
    """
    context.with_resource(scope.command())
    logger = logging.getLogger("rllib_aprl")
    logger.handlers = [MessageHandler()]
    logger.setLevel(logging.INFO)


def main(arguments: list[str] | None = None) -> None:
    os.environ.update({**THREAD_SETTINGS, **os.environ})
    try:
        with prompt_interrupts():
            app(arguments, prog_name="rllib_aprl")
    except (AprlError, OSError) as error:
        say(f"Error: {in_words(error)}")
        sys.exit(BAD_INPUT if isinstance(error, InputError) else FAILED)
