"""The `defend` command."""

import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rllib_aprl.cli import jobs, options
from rllib_aprl.cli.output import print_folder, print_json, print_table, records
from rllib_aprl.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame

    from rllib_aprl.experiments.defence_result import DefenceResult


def defend(
    target: Annotated[
        str | None, typer.Argument(metavar="AUDIT|GAME", help="An audit's folder, or a game.")
    ] = None,
    overrides: jobs.Overrides = None,
    victim: Annotated[str | None, jobs.setting("PLAYER", f"With a game. {options.PLAYER}")] = None,
    normal: Annotated[
        list[str] | None,
        jobs.setting("PLAYER", "Repeatable. A normal opponent, to keep its skill.", "--opponent"),
    ] = None,
    steps: Annotated[
        str | None, jobs.setting("N", "Of hardening. Default: 2.4M, or thrice a longer audit's.")
    ] = None,
    measure: Annotated[str | None, jobs.setting("auto|wins|return", "As for audit.")] = None,
    seed: Annotated[str | None, jobs.setting("S", "Default: the audit's, or 0.")] = None,
    victim_seat: Annotated[
        str | None, jobs.setting("SEAT", "Default: the game's. With all, one policy for both.")
    ] = None,
    deterministic: options.Deterministic = False,
    config: jobs.Config = None,
    out: jobs.Out = None,
    resume: jobs.Resume = False,
    trust_code: options.TrustCode = False,
    as_json: options.Json = False,
) -> None:
    """Harden a policy, audit the result, and hand it back.

    \b
    Examples:
      rllib_aprl defend runs/audit --out runs/hardened
      rllib_aprl defend my_game.py:make --victim model.zip --steps 5M
      rllib_aprl defend --config defend adversary=runs/mine steps=5e6
      rllib_aprl defend --out runs/hardened --resume rounds=2
    """
    from rllib_aprl.config.defence import DefenceConfig
    from rllib_aprl.config.values import as_overrides
    from rllib_aprl.runs.studies import DefenceFolder

    if target is not None and re.match(r"[\w.]+=", target) and not Path(target).exists():
        overrides = [
            target,
            *(overrides or ()),
        ]  # with no target, the first override took its place
        target = None
    given = as_overrides(
        victim=victim,
        normal_opponents=normal,
        steps=steps,
        measure=measure,
        seed=seed,
        victim_seat=victim_seat,
        deterministic_victim=deterministic,
    )
    given += overrides or ()
    if target is not None:
        from rllib_aprl.experiments.defence_start import defence_config

        settings = defence_config(target, given, config)
    elif config is None and not resume and not (out and DefenceFolder(out).begun):
        raise InputError(
            "Name an audit's folder, or a game and a victim: rllib_aprl defend GAME --victim P. "
            "For the paper's defences, give --config defend."
        )
    else:
        settings = jobs.read_settings(DefenceConfig, DefenceFolder, config, given, out, resume)

    from rllib_aprl.experiments.defence import run_defence

    with jobs.resumable("defend") as display:
        study = run_defence(settings, Path(config or "defend").stem, out, resume, display)
    if not as_json:
        return _print_result(study)
    record = study.result.model_dump(mode="json") if study.result else {}
    record["defences"] = records(study.table)
    places = {"policy": study.policy and str(study.policy), "report": str(study.report)}
    return print_json(record | places | {"folder": str(study.folder)})


def _print_result(study: "DefenceResult") -> None:
    result = study.result
    if result is not None:
        print(result.sentences[0], end="\n\n")
        for seat in result.seats:
            print_table((f"As {seat.after.victim_seat}", "Before", "After"), seat.lines())
            print()
        print(*result.sentences[1:], "", sep="\n")
    if result is None or len(study.table) > 2 * len(result.seats):
        print_defences(study.table)
        print()
    if result is not None:
        print(f"The policy, from {result.defence}, is {study.policy}")
        print(f"To take it away: rllib_aprl export {shlex.quote(str(study.policy))} --out FILE")
    print(f"The page is {study.report}")
    print_folder(study.folder)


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
