"""Where the results derived from a run, a folder of runs or an evaluation lie.

A table's path has no suffix, because it is stored in more than one format.
"""

import re
from pathlib import Path

ATTACKS = "attacks"  # an audit's runs


class StudyFolder:
    """One study of activations."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.record = path / "study.json"
        self.models = path / "models"
        self.density = path / "density"
        self.steps = path / "steps"
        self.fits = path / "fits"
        self.tsne = path / "tsne"
        self.over_training = path / "over_training"
        self.tables = self.density, self.steps, self.fits, self.tsne, self.over_training


class AdrTables:
    def __init__(self, scores: Path) -> None:
        self.summary = scores / "adr_summary"
        self.tests = scores / "adr_tests"
        self.curves = scores / "adr_curves"
        self.sweeps = scores / "adr_sweeps"
        self.grid = scores / "adr_grid"
        self.sampled = scores / "adr_sampled"


class Results:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.scores = path / "scores"
        self.cells = self.scores / "cells"
        self.matrix = self.scores / "matrix"
        self.seeds = self.scores / "seeds"
        self.curves = self.scores / "curves"
        self.defences = self.scores / "defences"
        self.grid = self.scores / "grid"
        self.adr = AdrTables(self.scores)
        self.queries = self.scores / "queries"
        self.heats = self.scores / "heats.json"
        self.verdict = path / "verdict.json"
        self.hardening = path / "result.json"
        self.analysis = path / "analysis.json"
        self.audit_record = path / "audit.json"
        self.trials = self.scores / "trials"
        self.best_runs = self.scores / "best_runs.json"
        self.study = StudyFolder(path / "activations")
        self.captures = self.study.path / "captures"
        self.figures = path / "figures"
        self.videos = path / "videos"
        self.report = path / "report.html"
        # What a report has to compute lies apart, so that it replaces nothing that was asked for.
        self.report_matrix = self.scores / "report"
        self.report_study = StudyFolder(self.study.path / "report")
        self._training = self.study.path / "training"

    def noise(self, kind: str) -> Path:
        return self.scores / f"noise_{kind}"

    def noise_tables(self) -> list[Path]:
        return [path.with_suffix("") for path in sorted(self.scores.glob("noise_*.parquet"))]

    def training_capture(self, steps: int) -> Path:
        return self._training / f"step_{steps:09d}.npz"

    def training_captures(self) -> dict[int, Path]:
        """By the run's steps at the time, in order."""
        names = (re.fullmatch(r"step_(\d+)\.npz", path.name) for path in self._training.glob("*"))
        return dict(sorted((int(name[1]), self._training / name[0]) for name in names if name))


def study_hint(path: Path) -> str:
    """A sentence for whoever names an audit or a plan where a run is wanted; otherwise nothing."""
    if (path / "plan.json").is_file():
        return f" It is a plan, whose results are in {path / 'scores'}."
    if not Results(path).verdict.is_file():
        return ""
    return f" It is an audit: name one of the runs in {path / ATTACKS}."
