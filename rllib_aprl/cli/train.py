"""The `train` and `defend` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from rllib_aprl.cli import jobs, options
from rllib_aprl.cli.output import print_folder, print_json, print_score, print_table

if TYPE_CHECKING:
    from pandas import DataFrame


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


def defend(
    overrides: jobs.Overrides = None,
    config: jobs.Config = None,
    out: jobs.Out = None,
    resume: jobs.Resume = False,
    trust_code: options.TrustCode = False,
    as_json: options.Json = False,
) -> None:
    """Harden a victim, attack each result afresh, and score them all.

    \b
    Examples:
      rllib_aprl defend --config defend adversary=runs/mine steps=5e6
      rllib_aprl defend --config defend 'defences=[population]' rounds=4
      rllib_aprl defend --out runs/study --resume
    """
    from rllib_aprl.config.defence import DefenceConfig
    from rllib_aprl.runs.studies import DefenceFolder

    settings = jobs.read_settings(DefenceConfig, DefenceFolder, config, overrides, out, resume)

    from rllib_aprl.experiments.defence import run_defence

    with jobs.resumable("defend") as display:
        result = run_defence(settings, Path(config or "").stem, out, resume, display)
    if as_json:
        print_json({"defences": result.table.to_dict("records"), "folder": str(result.folder)})
    else:
        print_defences(result.table)
        print_folder(result.folder)


def print_defences(table: "DataFrame") -> None:
    header = "Defence", "Victim", "Old adversary", "New adversary", "Its budget", "Normal opponents"
    print("The opponent's wins, with 95% intervals. No defence has seen its new adversary.")
    print_table(header, map(_defence_row, table.to_dict("records")))
    print("", *table.get("verdict", ()), sep="\n")


def _defence_row(row: dict[Any, Any]) -> tuple[str, ...]:
    old, new, normal = (
        f"{row[f'{name}_win_rate']:.0%} ({row[f'{name}_low']:.0%} to {row[f'{name}_high']:.0%})"
        for name in ("old_adversary", "new_adversary", "normal")
    )
    budget = (
        f"{row['attack_runs']} x {row['attack_steps']:,} steps" if row["attack_runs"] else "given"
    )
    return row["defence"], row["victim"], old, new, budget, normal
