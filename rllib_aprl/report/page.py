"""Fills the page's template, and writes it."""

import base64
import hashlib
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from rllib_aprl import files, machine, scope
from rllib_aprl.config import dump_config
from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.targets import Evaluation, find_evaluation
from rllib_aprl.plots import matrix
from rllib_aprl.progress import Progress, silent
from rllib_aprl.report import findings, words
from rllib_aprl.report.audit import OUTCOMES, AuditSection
from rllib_aprl.report.evidence import Budget, Evidence, gather
from rllib_aprl.report.hardening import after_hardening
from rllib_aprl.report.pictures import data_address, first_picture
from rllib_aprl.report.sections import VictimSection
from rllib_aprl.runs import Results, RunFolder
from rllib_aprl.runs.studies import DefenceFolder
from rllib_aprl.scoring.hardening import HEADINGS
from rllib_aprl.scoring.verdict import read_verdict
from rllib_aprl.scoring.wording import amount, share
from rllib_aprl.video.replay import NOT_THE_SCORED
from rllib_aprl.video.transcript import plain

MAX_VIDEO_BYTES = 50 << 20  # in one page

_audits: dict[Path, AuditSection] = scope.cache()  # so that no seat is filmed twice


@dataclass(frozen=True)
class Report:
    path: Path
    verdicts: list[str]
    notes: list[str]


def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True
    )
    environment.filters["percent"] = lambda share: "" if share != share else f"{share:.0%}"
    environment.filters["count"] = "{:,.0f}".format
    environment.filters["amount"] = lambda value: "" if value != value else f"{value:,.2f}"
    environment.filters |= {
        "figure": amount,
        "share": share,
        "part": words.part,
        "player": plain,
    }
    environment.globals |= {
        "outcomes": OUTCOMES,
        "headings": HEADINGS,
        "not_the_scored": NOT_THE_SCORED,
    }
    return environment


def write_report(
    evaluation: Evaluation, budget: Budget, progress: Progress = silent, seed: int = 0
) -> Report:
    """`seed` chooses the episodes, unless an audit has."""
    evidence = gather(evaluation, budget, progress, seed)
    progress("Drawing", 0, 1)
    sections = [
        VictimSection(matchup_table, victim, evidence)
        for matchup_table, victim in evaluation.victims
    ]
    assets = resources.files(__package__)
    script = (assets / "gallery.js").read_text(encoding="utf-8")
    videos = _embedded_videos(evaluation, evidence)
    defences, on_defences = _defences(evaluation, evidence)
    audit = evidence.audit and AuditSection.of(evidence.audit, evaluation, budget.video_steps > 0)
    if audit:
        _audits[audit.folder] = audit
    if (audit or defences) and budget.scores_only:  # the rest would only repeat the study's table
        sections = []
    hardening = evidence.hardening
    if hardening and len(defences) == 2 * len(hardening.seats):  # which has said it all
        defences, on_defences = [], []
    by_game = evidence.matrix.cells.groupby(["game", "victim_seat"], sort=False)
    page = (
        templates()
        .get_template("page.html")
        .render(
            title=evaluation.results.path.resolve().name,
            sections=sections,
            audit=audit,
            hardening=hardening,
            next_steps=hardening and after_hardening(hardening, evaluation.results.path.resolve()),
            defences=defences,
            on_defences=on_defences,
            heat_maps=[first_picture(matrix.heat_maps, cells) for _, cells in by_game if sections],
            videos=videos,
            notes=evidence.notes,
            runs=_runs(evaluation, is_defence=evidence.defences is not None),
            versions=machine.versions(),
            script=script,
            script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )
    files.write_bytes(evaluation.results.report, page.encode(errors="replace"))
    verdicts = [
        *(hardening.sentences if hardening else ()),
        *on_defences,
        *(section.verdict() for section in sections),
    ]
    verdicts = audit.verdict.sentences if audit else verdicts
    return Report(evaluation.results.report, verdicts, evidence.notes)


def write_seats_page(
    folder: Path, progress: Progress = silent, budget: Budget | None = None
) -> Report:
    """Of an audit of every seat. With a `budget`, each seat's own page is written anew too."""
    results, audits, notes = Results(folder), [], list[str]()
    verdict = read_verdict(results.verdict)
    assert verdict is not None
    for seat in sorted(verdict.seats, key=lambda seat: seat.seat != verdict.victim_seat):
        if files.leads_outside(own := folder / seat.folder, folder):
            raise InputError(f"{results.verdict} names {seat.folder}, which is outside the audit.")
        if budget or own.resolve() not in _audits:
            scores = Budget(verdict.attack.episodes, scores_only=True)
            notes += write_report(find_evaluation([str(own)]), budget or scores, progress).notes
        if own.resolve() not in _audits:
            raise InputError(f"The verdict on {seat.seat} no longer holds. {' '.join(notes)}")
        audits.append(_audits[own.resolve()])
    page = (
        templates()
        .get_template("seats.html")
        .render(
            verdict=verdict, audits=audits, folder=folder.resolve(), versions=machine.versions()
        )
    )
    files.write_bytes(results.report, page.encode(errors="replace"))
    verdicts = [f"As {seat.seat}. {seat.summary}" for seat in verdict.seats]
    verdicts += (gate.sentence for gate in verdict.gates)
    return Report(results.report, verdicts, list(dict.fromkeys(notes)))


def _runs(evaluation: Evaluation, is_defence: bool) -> list[tuple[str, str, dict[str, Any]]]:
    """Each one's name, config and record. A defence's victims are its own runs too."""
    folders = [RunFolder(run.folder.path.resolve()) for run in evaluation.runs]
    stages = DefenceFolder(evaluation.results.path.resolve()).stages
    victims = (RunFolder(Path(victim.name)) for _, victim in evaluation.victims if is_defence)
    folders[:0] = (run for run in victims if run.path.is_relative_to(stages) and run.begun)

    def name(path: Path) -> str:
        return str(path.relative_to(stages)) if path.is_relative_to(stages) else path.name

    return [(name(run.path), dump_config(run.config()), run.record()) for run in folders]


def _defences(evaluation: Evaluation, evidence: Evidence) -> tuple[list[Any], list[str]]:
    """The rows of a defence study's table, and a verdict on each defence."""
    if evidence.defences is None:
        return [], []
    try:
        return evidence.defences.to_dict("records"), findings.defences(evidence.defences)
    except (KeyError, ValueError) as error:
        raise InputError(
            f"{evaluation.results.defences}.parquet is incomplete ({error}). Run defend with "
            "--resume."
        ) from error


def _embedded_videos(evaluation: Evaluation, evidence: Evidence) -> list[dict[str, Any]]:
    """The smallest copy of each, as long as there is room."""
    smallest = {v.stem: v for v in sorted(evidence.videos, key=lambda video: -video.height)}
    scenes = {table.game.name for table in evaluation.matchup_tables if table.game.physical}
    embedded, room, left_out = [], MAX_VIDEO_BYTES, 0
    for stem in dict.fromkeys(video.stem for video in evidence.videos):
        path = evaluation.results.videos / smallest[stem].file_name
        if path.stat().st_size > room:
            left_out += 1
            continue
        room -= path.stat().st_size
        address = data_address(path.read_bytes(), "video/mp4")
        embedded.append(
            smallest[stem].model_dump()
            | {"address": address, "coloured": smallest[stem].game in scenes}
        )
    if left_out:
        evidence.notes.append(
            f"{left_out} of the videos are left out, because a page holds at most "
            f"{MAX_VIDEO_BYTES >> 20} MiB of them. They are in videos/."
        )
    return embedded
