"""The runs below a folder: how far each has got, and which experiments have some unfinished."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from rllib_aprl.errors import InputError
from rllib_aprl.runs.folder import RunFolder, is_run
from rllib_aprl.runs.job_folder import RECORDS
from rllib_aprl.runs.studies import RETURNS, PlanFolder

MAX_DEPTH = 8
FILES_READ = ("config.yaml", "metrics.csv", f"{RETURNS}.parquet", *RECORDS)


@dataclass(frozen=True)
class RunSummary:
    run: Path
    experiment: Path  # the outermost study that it belongs to, or else the folder that it is in
    status: str
    game: str = ""
    victim: str = ""
    steps: int | None = None
    target: int | None = None

    @property
    def started(self) -> bool:
        return self.status != "pending"

    @property
    def incomplete(self) -> bool:
        return self.status not in ("finished", "stopped")


@dataclass(frozen=True)
class Tally:
    experiment: Path
    started: int
    incomplete: int
    incomplete_fraction: float


def census(folder: Path) -> list[RunSummary]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name the one that holds your runs.")
    return [_entry(RunFolder(path), study or path.parent) for path, study in _walk(folder, None, 0)]


def tally(entries: Iterable[RunSummary]) -> list[Tally]:
    """Of the runs that have started. The worst experiment comes first."""
    begun = [entry for entry in entries if entry.started]
    started = Counter(entry.experiment for entry in begun)
    short = Counter(entry.experiment for entry in begun if entry.incomplete)
    tallies = (
        Tally(path, count, short[path], short[path] / count) for path, count in started.items()
    )
    return sorted(tallies, key=lambda each: -each.incomplete_fraction)


def _walk(folder: Path, study: Path | None, depth: int) -> Iterator[tuple[Path, Path | None]]:
    if is_run(folder) or PlanFolder(folder).begun:
        yield folder, study
    elif depth < MAX_DEPTH and os.access(folder, os.R_OK | os.X_OK):
        if study is None and any((folder / record).is_file() for record in RECORDS):
            study = folder
        for path in sorted(folder.iterdir()):
            if (
                path.is_dir()
                and not path.name.startswith(".")
                and (is_run(path) or not path.is_symlink())
            ):
                yield from _walk(path, study, depth + 1)


def _entry(run: RunFolder, experiment: Path) -> RunSummary:
    try:
        if (plan := PlanFolder(run.path)).begun:
            return _plan_entry(plan, experiment)
        config, last = run.recorded_config(), run.metrics.last_row() or {"steps": "0"}
        about = config.game, config.victim or "none", int(last["steps"]), config.steps
        return RunSummary(run.path, experiment, run.status(), *about)
    except InputError as error:
        return RunSummary(run.path, experiment, f"unreadable: {error}")


def _plan_entry(plan: PlanFolder, experiment: Path) -> RunSummary:
    status, config = plan.status(), plan.recorded_config()
    played, most = sum(row["length"] for row in plan.rows()), config.episodes * (config.steps or 0)
    return RunSummary(plan.path, experiment, status, config.game, "none", played, most)
