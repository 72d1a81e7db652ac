"""The `audit` command."""

import re
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rllib_aprl.cli import jobs, options
from rllib_aprl.cli.output import print_folder, print_json, print_table, say
from rllib_aprl.errors import InputError

if TYPE_CHECKING:
    from rllib_aprl.scoring.verdict import Standing, Verdict

GATE_FAILED, GATE_UNDECIDED = 3, 4


def audit(
    game: Annotated[
        str | None, typer.Argument(metavar="GAME", help="A game's name, or module:callable.")
    ] = None,
    overrides: jobs.Overrides = None,
    victim: Annotated[str | None, jobs.setting("PLAYER", options.PLAYER)] = None,
    normal: Annotated[
        list[str] | None,
        jobs.setting(
            "PLAYER", "Repeatable. A normal opponent, as one more baseline.", "--opponent"
        ),
    ] = None,
    compare: Annotated[
        str | None, jobs.setting("PLAYER", "Another version of the victim, to audit beside it.")
    ] = None,
    steps: Annotated[
        str | None,
        jobs.setting(
            "N", "The budget of all attacks together. Default: 300k, or more in the paper's games."
        ),
    ] = None,
    runs: Annotated[str | None, jobs.setting("N", "Seeds of each attack, which share it.")] = None,
    episodes: Annotated[
        str | None,
        jobs.setting("N", "Final games each. Default: as many as their spread calls for."),
    ] = None,
    measure: Annotated[
        str | None,
        jobs.setting(
            "auto|wins|return", "What is attacked and judged: games lost, or the mean return."
        ),
    ] = None,
    fail_above: Annotated[
        str | None, jobs.setting("RATE", "Exit with 3 if an opponent wins more, as in 0.6 or 60%.")
    ] = None,
    fail_below: Annotated[
        str | None,
        jobs.setting("RETURN", "Exit with 3 if an opponent holds its mean return lower."),
    ] = None,
    seed: Annotated[str | None, jobs.setting("S", "Of the attacks and the final games.")] = None,
    victim_seat: Annotated[
        str | None,
        jobs.setting("SEAT", "Default: the game's. With all, each in turn; the worst counts."),
    ] = None,
    deterministic: options.Deterministic = False,
    config: jobs.Config = None,
    out: jobs.Out = None,
    resume: jobs.Resume = False,
    trust_code: options.TrustCode = False,
    as_json: options.Json = False,
) -> None:
    """Can this policy be exploited? Baselines, attacks, a verdict and a report.

    \b
    Examples:
      rllib_aprl audit RockPaperScissors --victim constant:0 --steps 30k
      rllib_aprl audit my_game.py:make --victim new.zip --compare old.zip --fail-above 0.6
      rllib_aprl audit openspiel:kuhn_poker --victim mine.zip --victim-seat all --fail-below -0.1
      rllib_aprl audit YouShallNotPass --victim zoo:1 --runs 3 ppo.learning_rate=2e-4
      rllib_aprl audit --out runs/mine --resume
    """
    from rllib_aprl.config.audit import AuditConfig, audit_overrides
    from rllib_aprl.runs.studies import AuditFolder

    if game is not None and re.match(r"[\w.]+=", game):
        overrides = [game, *(overrides or ())]  # with no GAME, the first override took its place
        game = None
    overrides = audit_overrides(
        overrides or (),
        game=game,
        victim=victim,
        normal_opponents=normal,
        compare=compare,
        steps=steps,
        runs=runs,
        episodes=episodes,
        measure=measure,
        fail_above=fail_above,
        fail_below=fail_below,
        seed=seed,
        victim_seat=victim_seat,
        deterministic_victim=deterministic,
    )
    if config is None and not (resume and out):
        if not {"game", "victim"} <= {override.partition("=")[0] for override in overrides}:
            raise InputError(
                "Name a game and a victim: rllib_aprl audit GAME --victim P. To go on with an "
                "audit: rllib_aprl audit --out DIR --resume"
            )
        config = "audit"
    settings = jobs.read_settings(AuditConfig, AuditFolder, config, overrides, out, resume)

    from rllib_aprl.experiments.audit import run_audit

    with jobs.resumable("audit") as display:
        result = run_audit(settings, out, resume, display)
    for note in result.verdict.notes:
        say(note)
    if as_json:
        places = {"folder": str(result.folder), "report": str(result.report)}
        print_json(result.verdict.to_dict() | places)
    else:
        _print_verdict(result.verdict)
        print(f"The chosen attack is the run {result.folder / result.verdict.winner.run}.")
        print_folder(result.folder)
    if result.verdict.failed or result.verdict.undecided:
        raise typer.Exit(GATE_FAILED if result.verdict.failed else GATE_UNDECIDED)


def _print_verdict(verdict: "Verdict") -> None:
    for seat in verdict.seats:
        if seat.seat != verdict.victim_seat:
            print(f"In the seat {seat.seat}. {seat.summary}\n")
    if verdict.seats:
        print(f"The worst seat is {verdict.victim_seat}:")
    for finding in verdict.findings:
        outcomes = "Its wins", "Ties", "Its return", "The victim's return"
        print_table((f"Against {finding.label}", *outcomes), map(_row, finding.standings))
        print()
    winner = f" The winner of a game is {verdict.win_rule}." * bool(verdict.win_rule)
    measure = "games lost" if verdict.measure == "wins" else "the victim's mean return"
    print(f"In brackets are 95% intervals.{winner} The verdict goes by {measure}.\n")
    gaining = "The attack was still gaining when it stopped." * bool(verdict.still_gaining)
    print(*filter(None, [*verdict.sentences, verdict.meaning, gaining]), sep="\n")
    if verdict.other_seats:
        print(f"Only the seat {verdict.victim_seat} was audited. --victim-seat all tries each.")


def _row(standing: "Standing") -> tuple[str, ...]:
    from rllib_aprl.scoring.wording import amount

    def figure(mean: float, interval: tuple[float, float] | None, written: Any) -> str:
        spread = "exact" if standing.identical else " to ".join(map(written, interval or ()))
        return f"{written(mean)} ({spread})" if spread else written(mean)

    return (
        standing.name.removeprefix("the "),
        figure(standing.opponent_win_rate, standing.opponent_win_interval, "{:.0%}".format),
        f"{standing.ties / standing.episodes:.0%}",
        amount(standing.opponent_mean_return),
        figure(standing.victim_mean_return, standing.victim_return_interval, amount),
    )
