"""Ends a defence study: scores every victim, hands back the best, and writes the page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from rllib_aprl import files
from rllib_aprl.config.defence import DUAL, MASKING, SINGLE
from rllib_aprl.evaluation.agreement import Agreement, agreement
from rllib_aprl.evaluation.cache import ScoreCache
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.evaluation.side import Side
from rllib_aprl.evaluation.targets import Evaluation, Request, study_evaluation
from rllib_aprl.experiments.defence_plan import DefencePlan
from rllib_aprl.experiments.defence_start import finished_verdict
from rllib_aprl.plots import FigureSettings, draw_figures
from rllib_aprl.policies.exported import export_policy
from rllib_aprl.policies.loading import PlayerSpec
from rllib_aprl.policies.sb3_export import origin_of
from rllib_aprl.progress import Progress
from rllib_aprl.report import Budget, write_report
from rllib_aprl.runs import RunFolder
from rllib_aprl.runs.studies import AuditFolder, DefenceFolder
from rllib_aprl.runs.tables import write_table
from rllib_aprl.scoring.defences import Comparer, Defended, Resistance, defences_table
from rllib_aprl.scoring.hardening import Hardening, SeatHardening, best_defence, judged
from rllib_aprl.scoring.matrix import MatrixSettings, save_matrix, score_matrix

_UNAUDITED = "The new attack on it was a plain run. A full audit may find more."
_MUST_MIX = (
    "It was judged on its likeliest moves, as the original was. Where good play must mix, no "
    "policy is safe that is played so."
)
_SAMPLED = (
    "Sample its actions, as here. If it always takes its likeliest move, it may be easy to beat."
)


@dataclass(frozen=True)
class AttackStage:
    """An attack on one victim."""

    by_seat: Mapping[str, Defended]
    runs: Sequence[RunFolder] = ()  # among which its adversaries were chosen
    audit: AuditFolder | None = None


@dataclass(frozen=True)
class Trained:
    stages: Sequence[AttackStage]  # the first is on the untouched victim
    normal: Sequence[str]
    clone: str | None


@dataclass(frozen=True)
class DefenceResult:
    folder: Path
    table: pd.DataFrame  # for each seat, a row per defence, after one for the untouched victim
    report: Path
    # These two are None if no defence trained a policy.
    result: Hardening | None
    policy: Path | None


def conclude(
    plan: DefencePlan, folder: DefenceFolder, trained: Trained, progress: Progress
) -> DefenceResult:
    config, results, by_seat = plan.config, folder.results, list[list[Resistance]]()
    for seating in reversed(plan.seatings):  # so that the folder is left to stand for the first
        evaluation = study_evaluation(
            folder.path, _request(plan, folder, trained, seating.victim.name)
        )
        by_seat.insert(0, _compared(plan, evaluation, trained, progress))
    masks = () if MASKING in config.defences else (None,)
    settings = MatrixSettings(config.scoring.episodes, config.seed, masks=masks)
    save_matrix(evaluation, score_matrix(evaluation, settings, evaluation.cache(), progress))
    write_table(results.defences, table := defences_table([r for seat in by_seat for r in seat]))
    result = None
    if (best := best_defence(by_seat)) is not None:
        seats = [SeatHardening(before=each[0], after=each[best]) for each in by_seat]
        _hand_back(plan, folder, seats[0].after.victim, cloned=trained.clone is not None)
        audit = trained.stages[best].audit
        place = audit.path.relative_to(folder.path).as_posix() if audit else None
        notes = _notes(plan, trained, best)
        rounds = None if seats[0].after.defence in (SINGLE, DUAL) else config.rounds
        result = judged(seats, _agreement(plan, trained), place, notes, rounds)
        files.write_json(results.hardening, result.model_dump(mode="json"))
    draw_figures(results, FigureSettings())
    budget = Budget(config.scoring.episodes, scores_only=True)
    page = write_report(evaluation, budget, progress, config.seed)
    return DefenceResult(folder.path, table, page.path, result, folder.policy if result else None)


def _request(plan: DefencePlan, folder: DefenceFolder, trained: Trained, seat: str) -> Request:
    """What lies in the study is named relative to it, so that it can be moved."""
    config, home = plan.config, folder.path.resolve()
    defended = [stage.by_seat[seat] for stage in trained.stages]

    def own_name(name: str) -> str:
        return f"./{Path(name).relative_to(home)}" if Path(name).is_relative_to(home) else name

    runs = (run for stage in trained.stages for run in stage.runs)
    return Request(
        games=(config.game,),
        folders=tuple(
            str(run.path.resolve().relative_to(home))
            for run in runs
            if run.config().victim_seat == seat
        ),
        victims=tuple(dict.fromkeys(own_name(each.victim) for each in defended)),
        opponents=(*(own_name(e.adversary) for e in defended), *trained.normal, "random", "zero"),
        normal=tuple(trained.normal),
        victim_seat=seat,
        deterministic=config.deterministic_victim,
    )


def _compared(
    plan: DefencePlan, evaluation: Evaluation, trained: Trained, progress: Progress
) -> list[Resistance]:
    """Everyone plays as many games as any audit found that it needed."""
    (table,), config, first = evaluation.matchup_tables, plan.config, trained.stages[0].audit
    seat = table.victim_seat.name
    audits = [stage.audit.of_seat(seat) for stage in trained.stages if stage.audit]
    needed = [finished_verdict(audit).attack.episodes for audit in audits]
    known = [audit.results for audit in audits] + [run.folder.results for run in evaluation.runs]
    comparer = Comparer(
        table,
        trained.normal,
        ScoreCache(evaluation.results, *known),
        max([config.scoring.episodes, *needed]),
        config.seed,
        plan.measure,
        first.config().limits if first else {},
        progress,
    )
    return comparer.compare([stage.by_seat[seat] for stage in trained.stages])


def _hand_back(plan: DefencePlan, folder: DefenceFolder, run: str, cloned: bool) -> None:
    game, seat, spec = plan.game, plan.seating.victim, PlayerSpec.parse(run)
    player, described = spec.load(game, seat), spec.description()
    assert described is not None
    origin = {} if cloned else origin_of(plan.config.victim, player, game, seat)
    export_policy(folder.policy, player, game, seat, described.steps, described.label, origin)


def _agreement(plan: DefencePlan, trained: Trained) -> Agreement | None:
    if trained.clone is None:
        return None
    victim = Side.named(plan.config.victim, plan.game, is_victim=True)
    matchups = [
        Matchup(plan.game, seating.victim, victim, Side.named(name, plan.game, is_victim=False))
        for seating in plan.seatings
        for name in (trained.stages[0].by_seat[seating.victim.name].adversary, trained.normal[0])
    ]
    return agreement(matchups, trained.clone, plan.config.seed)


def _notes(plan: DefencePlan, trained: Trained, best: int) -> list[str]:
    first, seat = trained.stages[0].audit, plan.seating.victim
    notes = [] if trained.stages[best].audit else [_UNAUDITED]
    if seat.choices:
        notes.append(_MUST_MIX if plan.config.deterministic_victim else _SAMPLED)
    if len(plan.seatings) == 1 and first and (others := finished_verdict(first).other_seats):
        notes.append(
            f"It was trained as {seat.name} alone, so do not use it as {' or '.join(others)}. For "
            "one policy in both seats, audit and defend with --victim-seat all."
        )
    return notes
