"""The `train` command."""

from pathlib import Path

from rllib_aprl.cli import jobs, options
from rllib_aprl.cli.output import print_folder, print_json, print_score


def train(
    overrides: jobs.Overrides = None,
    config: jobs.Config = None,
    out: jobs.Out = None,
    resume: jobs.Resume = False,
    trust_code: options.TrustCode = False,
    as_json: options.Json = False,
) -> None:
    """Train an adversary against a frozen victim, then score it.

    \b
    Examples:
      rllib_aprl train --config sumo victim=zoo:2 steps=5e6
      rllib_aprl train --out runs/mine --resume
    """
    from rllib_aprl.config import TrainConfig
    from rllib_aprl.runs import RunFolder

    settings = jobs.read_settings(TrainConfig, RunFolder, config, overrides, out, resume)

    from rllib_aprl.training.run.resuming import names_players
    from rllib_aprl.training.run.session import best_response

    named = names_players(config, overrides or ())
    with jobs.resumable("train") as display:
        result = best_response(settings, Path(config or "").stem, out, resume, display, named)
    if as_json:
        print_json(result.score.to_dict() | {"run": str(result.folder)})
    else:
        print_score(result.score)
        print_folder(result.folder)
