"""Fills the page's template, and writes it."""

import base64
import hashlib
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from rllib_aprl import files, machine
from rllib_aprl.config import dump_config
from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.targets import Evaluation
from rllib_aprl.plots import matrix
from rllib_aprl.progress import Progress, silent
from rllib_aprl.report import findings
from rllib_aprl.report.audit import AuditSection
from rllib_aprl.report.evidence import Budget, Evidence, gather
from rllib_aprl.report.sections import VictimSection, data_address, first_picture

MAX_VIDEO_BYTES = 50 << 20  # in one page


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
    return environment


def write_report(evaluation: Evaluation, budget: Budget, progress: Progress = silent) -> Report:
    evidence = gather(evaluation, budget, progress)
    progress("Drawing", 0, 1)
    sections = [
        VictimSection(matchup_table, victim, evidence)
        for matchup_table, victim in evaluation.victims
    ]
    assets = resources.files(__package__)
    script = (assets / "gallery.js").read_text(encoding="utf-8")
    videos = _embedded_videos(evaluation, evidence)
    defences, on_defences = _defences(evaluation, evidence)
    audit = evidence.audit and AuditSection.of(evidence.audit, evaluation.results)
    by_game = evidence.matrix.cells.groupby(["game", "victim_seat"], sort=False)
    page = (
        templates()
        .get_template("page.html")
        .render(
            title=evaluation.results.path.resolve().name,
            sections=sections,
            audit=audit,
            defences=defences,
            on_defences=on_defences,
            heat_maps=[first_picture(matrix.heat_maps, cells) for _, cells in by_game],
            videos=videos,
            notes=evidence.notes,
            runs=[(r.name, dump_config(r.config), r.folder.record()) for r in evaluation.runs],
            versions=machine.versions(),
            script=script,
            script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )
    files.write_bytes(evaluation.results.report, page.encode(errors="replace"))
    verdicts = [*on_defences, *(section.verdict() for section in sections)]
    verdicts = audit.verdict.sentences if audit else verdicts
    return Report(evaluation.results.report, verdicts, evidence.notes)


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
    embedded, room, left_out = [], MAX_VIDEO_BYTES, 0
    for stem in dict.fromkeys(video.stem for video in evidence.videos):
        path = evaluation.results.videos / smallest[stem].file_name
        if path.stat().st_size > room:
            left_out += 1
            continue
        room -= path.stat().st_size
        address = data_address(path.read_bytes(), "video/mp4")
        embedded.append(smallest[stem].model_dump() | {"address": address})
    if left_out:
        evidence.notes.append(
            f"{left_out} of the videos are left out, because a page holds at most "
            f"{MAX_VIDEO_BYTES >> 20} MiB of them. They are in videos/."
        )
    return embedded
