"""What the commands that train share: their options, finding their config, and stopping."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rllib_aprl.cli.output import say
from rllib_aprl.cli.progress import ProgressDisplay
from rllib_aprl.errors import InputError

if TYPE_CHECKING:
    from rllib_aprl.config.values import AnySection
    from rllib_aprl.runs.job_folder import JobFolder

Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="KEY=VALUE", help="Settings that replace the config's."),
]
Config = Annotated[
    str | None, typer.Option(metavar="FILE", help="A YAML file, or a shipped config's name.")
]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The folder. Default: a new one under runs/.")
]
Resume = Annotated[
    bool,
    typer.Option(
        "--resume",
        help="Continue what is in --out, or else the latest under runs/ with this config.",
    ),
]


def setting(metavar: str, help_text: str, *names: str) -> typer.models.OptionInfo:
    """Read as text, so that the config's own rules apply: 2e5, 200k, 60%."""
    return typer.Option(*names, metavar=metavar, help=help_text)


def read_settings(
    schema: "type[AnySection]",
    kind: "type[JobFolder[AnySection]]",
    config: str | None,
    overrides: list[str] | None,
    out: Path | None,
    resume: bool,
) -> "AnySection":
    from rllib_aprl.config.loading import load_config, shipped_choices
    from rllib_aprl.runs.job_folder import CONFIG_FILE

    if config is None and resume and out is not None:
        config = str(kind.to_resume(out).config_file)
    if config is not None:
        if (file := Path(config).expanduser()).name != CONFIG_FILE:  # spares loading any game
            return load_config(config, overrides or (), schema)
        if (folder := kind(file.parent)).begun:
            folder.record()  # refuses a newer format before its keys can look misspelt
        from rllib_aprl.evaluation.stored_names import load_guarded_config

        return load_guarded_config(file, overrides or (), schema)
    if resume:
        raise InputError(f"Name the {kind.kind} to resume with --out, or its config with --config.")
    if out is not None and kind(out).begun:
        kind(out).check_unused()
    raise InputError(f"Give --config a YAML file, or one of: {shipped_choices(schema)}.")


@contextmanager
def resumable(command: str) -> Iterator[ProgressDisplay]:
    from rllib_aprl.policies.trust import code_is_trusted

    with ProgressDisplay() as display:
        try:
            yield display
        except BaseException:
            if display.folder is not None:
                folder = shlex.quote(str(display.folder))
                trust = " --trust-code" * code_is_trusted()
                say(f"Stopped. To go on: rllib_aprl {command} --out {folder} --resume{trust}")
            raise
