"""The `plan` command."""

from pathlib import Path
from typing import Any

from rllib_aprl.cli import jobs, options
from rllib_aprl.cli.output import mean_return, print_folder, print_json, print_table


def plan(
    overrides: jobs.Overrides = None,
    config: jobs.Config = None,
    out: jobs.Out = None,
    resume: jobs.Resume = False,
    as_json: options.Json = False,
) -> None:
    """Play a Gymnasium MuJoCo task by random shooting or iLQR.

    \b
    Examples:
      rllib_aprl plan --config plan game=Hopper-v5 shooting.samples=200
      rllib_aprl plan --config plan_ilqr_hopper video=true
      rllib_aprl plan --out runs/mine --resume episodes=10
    """
    from rllib_aprl.config.planning import PlanConfig
    from rllib_aprl.runs.studies import PlanFolder

    settings = jobs.read_settings(PlanConfig, PlanFolder, config, overrides, out, resume)

    from rllib_aprl.experiments.planning import run_plan

    with jobs.resumable("plan") as display:
        result = run_plan(settings, Path(config or "").stem, out, resume, display)
    if as_json:
        print_json(result.to_dict())
    else:
        _print_returns(result.to_dict())
        print_folder(result.folder)


def _print_returns(record: dict[str, Any]) -> None:
    columns = "{episode}", "{length:,}", "{ending}", "{return:,.2f}", "{random_return:,.2f}"
    print_table(
        ("Episode", "Steps", "Ending", "Return", "Random actions"),
        ([column.format(**row) for column in columns] for row in record["episodes"]),
    )
    earned, margin = (
        mean_return(record[f"mean_{name}"], record[f"{name}_interval"])
        for name in ("return", "margin")
    )
    print(f"In {record['game']}, the mean return of {record['planner']} is {earned}.")
    print(f"Its margin over random actions is {margin}.")
