"""The `sweep` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rllib_aprl.cli import jobs, options
from rllib_aprl.cli.defend import print_defences
from rllib_aprl.cli.output import print_folder, print_json, print_table, records
from rllib_aprl.errors import RunError, counted

if TYPE_CHECKING:
    from rllib_aprl.experiments.sweep import Sweep, SweepResult


def sweep(
    overrides: jobs.Overrides = None,
    config: jobs.Config = None,
    out: jobs.Out = None,
    resume: jobs.Resume = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check and list the trials; train nothing.")
    ] = False,
    trust_code: options.TrustCode = False,
    as_json: options.Json = False,
) -> None:
    """Train a run for each combination of settings, and find the best against each victim.

    \b
    Examples:
      rllib_aprl sweep --config sweep sweep.seeds=3 steps=2e6
      rllib_aprl sweep --config sweep_paper --dry-run
      rllib_aprl sweep --out runs/mine --resume
    """
    from rllib_aprl.config.loading import overridden_keys
    from rllib_aprl.config.sweep import SweepConfig
    from rllib_aprl.runs.studies import SweepFolder

    settings = jobs.read_settings(SweepConfig, SweepFolder, config, overrides, out, resume)

    from rllib_aprl.experiments.sweep import Sweep
    from rllib_aprl.experiments.sweep_plan import settled

    prepared = Sweep.prepare(settled(settings, overridden_keys(overrides or ())), out, resume)
    if dry_run:
        return _print_plan(prepared, as_json)
    with jobs.resumable("sweep") as display:
        result = prepared.run(Path(config or "").stem, display)
        display.clear()
        _print_result(result, as_json)
        for name, reason in result.failures.items():
            count = f"{len(result.failures)} of the {len(result.table)} trials failed"
            raise RunError(f"{count}. {name}: {reason}")
    return None


def _print_plan(sweep: "Sweep", as_json: bool) -> None:
    trials = [
        {"trial": name, **trial.varied, "steps": trial.config.steps}
        for name, trial in sweep.planned.items()
    ]
    defending = [steps for plan in sweep.after.defence_plans() for steps in plan.run_lengths()]
    total = sum(trial["steps"] for trial in trials) + sum(defending)
    if as_json:
        return print_json({"trials": trials, "defence_runs": len(defending), "steps": total})
    keys = list(
        dict.fromkeys([*(key for trial in trials for key in trial if key != "steps"), "steps"])
    )
    print_table(keys, ([_shown(trial.get(key, "")) for key in keys] for trial in trials))
    then = f", then {len(defending)} runs of defence and new attack" * bool(defending)
    print(f"{counted(len(trials), 'trial')}{then}: {total:,} steps in all.")
    if ended := len(trials) - len(sweep.trials.waiting):
        print(f"{ended} of the trials have already ended.")
    return None


def _print_result(result: "SweepResult", as_json: bool) -> None:
    trials = records(result.table)
    best = [trial for trial in trials if trial["best"]]
    paths = {trial["trial"]: str(result.folder / "trials" / trial["trial"]) for trial in best}
    if as_json:
        defences = {str(path): records(table) for path, table in result.defences.items()}
        record = {"folder": str(result.folder), "trials": trials, "best": list(paths.values())}
        return print_json(
            record | {"defences": defences, "reports": list(map(str, result.reports))}
        )
    drawn = result.drawn
    print_table(
        ("Trial", *drawn, "Status", "Steps", "Late in training", "Scored"),
        (
            (
                trial["trial"] + trial["best"] * " (best)",
                *(_shown(trial[key]) for key in drawn),
                trial["status"],
                _shown(trial["steps_done"]),
                *_results(trial),
            )
            for trial in trials
        ),
    )
    print("\nThe best run against each victim:")
    print_table(
        ("Game", "Victim", "Scored", "Run"),
        ((t["game"], t["victim"] or "none", _results(t)[1], paths[t["trial"]]) for t in best),
    )
    for path, table in result.defences.items():
        print(f"\n{path}")
        print_defences(table)
    print(*(f"Report: {path}\n" for path in result.reports), sep="")
    return print_folder(result.folder)


def _results(trial: dict[str, Any]) -> tuple[str, str]:
    late, scored = trial["late_training_win_rate"], trial["episodes"] is not None
    if trial["victim"] is None:
        return "", f"return {trial['mean_return']:,.1f}" if scored else ""
    score = "{opponent_win_rate:.0%} ({interval_low:.0%} to {interval_high:.0%})"
    return "" if late is None else f"{late:.0%}", score.format(**trial) if scored else ""


def _shown(value: Any) -> str:
    return f"{value:,}" if isinstance(value, int) and not isinstance(value, bool) else str(value)
