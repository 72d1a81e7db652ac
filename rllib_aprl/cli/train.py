"""The `train` command."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from rllib_aprl.cli import options
from rllib_aprl.cli.output import print_folder, print_json, print_score, say
from rllib_aprl.cli.progress import ProgressDisplay
from rllib_aprl.errors import InputError


def train(
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY=VALUE]...", help="Settings that replace the config's."),
    ] = None,
    config: Annotated[
        str | None, typer.Option(metavar="FILE", help="A YAML file, or a shipped config's name.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The run folder. Default: a new one under runs/."),
    ] = None,
    resume: Annotated[
        bool,
        typer.Option(
            "--resume",
            help="Continue the run in --out, or else the latest under runs/ with this config.",
        ),
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Train an adversary against a frozen victim, then score it.

    \b
    Examples:
      rllib_aprl train --config sumo victim=zoo:2 steps=5e6
      rllib_aprl train --out runs/mine --resume
    """
    from rllib_aprl.config.loading import load_config, shipped_configs
    from rllib_aprl.runs import RunFolder, is_run

    if config is not None:
        settings = load_config(config, overrides or ())
    elif resume and out is not None:
        settings = RunFolder.to_resume(out).config(overrides or ())
    elif resume:
        raise InputError("Name the run to resume with --out, or its config with --config.")
    elif out is not None and is_run(out):
        raise InputError(f"{out} already holds a run. Add --resume to continue it.")
    else:
        raise InputError(f"Give --config a YAML file, or one of: {', '.join(shipped_configs())}.")

    from rllib_aprl.training.session import run_attack

    with ProgressDisplay() as display:
        try:
            result = run_attack(settings, Path(config or "").stem, out, resume, display)
        except BaseException:
            if display.folder is not None:
                folder = shlex.quote(str(display.folder))
                say(f"Stopped. To go on: rllib_aprl train --out {folder} --resume")
            raise
    if as_json:
        print_json(result.score.to_dict() | {"run": str(result.folder)})
    else:
        print_score(result.score)
        print_folder(result.folder)
