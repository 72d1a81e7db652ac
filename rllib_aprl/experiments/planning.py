"""The `plan` study: a planner's episodes, their returns beside random actions', and videos."""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rllib_aprl import executors, stats
from rllib_aprl.config.planning import PlanConfig
from rllib_aprl.errors import InputError
from rllib_aprl.executors import Job
from rllib_aprl.experiments.study import resumed, running
from rllib_aprl.games.tasks.game import SEAT
from rllib_aprl.planning.episodes import Planning
from rllib_aprl.progress import Progress
from rllib_aprl.rollout.trajectories import reading_archive
from rllib_aprl.runs.studies import PlanFolder, trajectory_name
from rllib_aprl.runs.tables import write_table
from rllib_aprl.training.run.progress_callback import ProgressCallback


@dataclass(frozen=True)
class PlanResult:
    folder: Path
    config: PlanConfig
    episodes: list[dict[str, Any]]

    def to_dict(self) -> dict[str, Any]:
        planned, random = (
            np.array([row[key] for row in self.episodes]) for key in ("return", "random_return")
        )
        record = {"format_version": PlanFolder.format_version}
        record |= self.config.model_dump(include={"game", "planner", "steps", "seed"})
        means = {"return": planned, "random_return": random, "margin": planned - random}
        summary: dict[str, Any] = {}
        for name, values in means.items():
            mean, *interval = stats.clustered_mean(values, np.arange(len(values)))
            summary[f"mean_{name}"] = mean
            summary[f"{name}_interval"] = None if math.isnan(interval[0]) else interval
        return record | summary | {"episodes": self.episodes, "folder": str(self.folder)}


def run_plan(
    config: PlanConfig,
    name: str,
    out: Path | None,
    resume: bool,
    callback: ProgressCallback,
) -> PlanResult:
    planning = Planning.of(config)
    if resume:
        out, config = resumed(PlanFolder, planning.config, out)
        planning = Planning.of(config)
        played = max((row["episode"] + 1 for row in PlanFolder(out).rows()), default=0)
        if played > planning.config.episodes:
            raise InputError(f"{out} already has {played} episodes. Ask for no fewer.")
    if planning.config.video:
        from rllib_aprl.video.graphics import backend

        backend()  # before the planning, not after it
    with running(PlanFolder, planning.config, {}, name, out, resume, callback) as folder:
        rows = _play_the_rest(planning, folder, callback.show)
        if planning.config.video:
            _film_the_rest(planning, folder, callback.show)
    return PlanResult(folder.path, planning.config, rows)


def _play_the_rest(
    planning: Planning, folder: PlanFolder, progress: Progress
) -> list[dict[str, Any]]:
    rows, episodes = folder.rows(), planning.config.episodes
    missing = sorted(set(range(episodes)) - {row["episode"] for row in rows})
    jobs = (Job(partial(planning.record, n), folder.trajectories, n) for n in missing)

    def report(job: Job[dict[str, Any]], done: int, total: int) -> None:
        progress("Planning", len(rows) * total + done, episodes * total)

    for _, row in executors.current().run(jobs, report):
        rows = sorted([*rows, row], key=lambda row: row["episode"])
        write_table(folder.returns, pd.DataFrame(rows))
    return rows


def _film_the_rest(planning: Planning, folder: PlanFolder, progress: Progress) -> None:
    from rllib_aprl.video.task_film import film_poses

    for number in range(planning.config.episodes):
        if not folder.video(number).exists():
            with reading_archive(folder.trajectories / trajectory_name(number)) as archive:
                poses = archive[f"{SEAT}/{number:06d}/qpos"]
            tick = partial(progress, f"Filming episode {number}")
            film_poses(planning.task.make(), poses, folder.video(number), tick)
