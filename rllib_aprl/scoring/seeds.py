"""Every run against a victim, beside the best: their scores and their training curves."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from statistics import median

import pandas as pd

from rllib_aprl import files
from rllib_aprl.config import SELF_PLAY
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.evaluation.matchup_table import MatchupTable, RunGroup
from rllib_aprl.evaluation.side import NO_VICTIM, Side
from rllib_aprl.evaluation.target_names import RECORD_FILE
from rllib_aprl.evaluation.targets import Evaluation, runs_in
from rllib_aprl.games import GAMES, OpponentMask
from rllib_aprl.runs import Results
from rllib_aprl.runs.tables import read_table, write_table
from rllib_aprl.runs.trained import TrainedRun, by_victim

FORMAT_VERSION = 1
BIN_STEPS = 100_000

_FEWEST_BINS = 20  # a short run gets narrower bins


def matchups(evaluation: Evaluation, physics: str) -> list[Matchup]:
    return [
        matchup_table.matchup(run_group.victim, run_group.adversary_of(run), physics)
        for matchup_table, run_group in _run_groups(evaluation)
        for run in run_group.runs
    ]


def with_run_columns(evaluation: Evaluation, scored: pd.DataFrame) -> pd.DataFrame:
    """`scored` has a row for each of `matchups`."""
    columns = [
        {
            "run": run.name,
            "training_seed": run.config.seed,
            "steps": run.steps,
            "late_training_win_rate": _late_win_rate(run),
            "best": run is run_group.runs[0],
        }
        for _, run_group in _run_groups(evaluation)
        for run in run_group.runs
    ]
    return pd.concat(
        [pd.DataFrame(columns).astype({"late_training_win_rate": float}), scored], axis=1
    )


def curves(groups: Iterable[tuple[Mapping[str, object], Sequence[TrainedRun]]]) -> pd.DataFrame:
    """What the learner made of the training episodes that ended in each bin of steps.

    A group is its labels, and its runs with the best first.
    """
    rows = []
    for labels, runs in groups:
        width = min(BIN_STEPS, max(max(run.steps for run in runs) // _FEWEST_BINS, 1))
        for run in runs:
            names = {**labels, "run": str(run.folder.path), "best": run is runs[0]}
            rows += [names | point for point in binned(run, width)]
    columns = ["game", "victim_seat", "victim", "run", "best"]
    return pd.DataFrame(rows, columns=[*columns, "steps", "episodes", "wins", "mean_return"])


def update_curves(folder: Path) -> None:
    """Of a run, or a folder of runs, from their logs alone: no game or player is loaded."""
    # An evaluation says which runs it is about, and an ADR study has curves of its own.
    if any((folder / record).is_file() for record in (RECORD_FILE, "adr.json")):
        return
    runs = [TrainedRun.read(run) for run in runs_in(folder.resolve())]
    table = curves(_named_groups(by_victim(runs)))
    saved = read_table(Results(folder).curves)
    if len(table) and (saved is None or _points(saved) != _points(table)):
        write_table(Results(folder).curves, table)


def _points(curves: pd.DataFrame) -> list[list[float]]:
    """In any order of runs, since `matrix` knows the best by more than their logs."""
    return sorted(curves.reindex(columns=["steps", "episodes", "wins"]).to_numpy().tolist())


def _named_groups(
    groups: Iterable[Sequence[TrainedRun]],
) -> Iterator[tuple[dict[str, object], Sequence[TrainedRun]]]:
    taken = Counter[tuple[str, str]]()
    for runs in groups:
        config, victim = runs[0].config, NO_VICTIM
        if config.victim is not None:
            name = str(runs[0].folder.path) if config.victim == SELF_PLAY else config.victim
            victim = Side.named(name, GAMES.get(config.game), is_victim=True)
        label = victim.masked(OpponentMask.of(config.victim_mask, config.victim_mask_noise)).label
        taken[config.game, label] += 1
        label += f" {taken[config.game, label]}" * (taken[config.game, label] > 1)
        yield {"game": config.game, "victim_seat": config.victim_seat or "", "victim": label}, runs


def save_training_summary(evaluation: Evaluation) -> None:
    groups = [
        {
            **_labels(matchup_table, run_group),
            "best": str(run_group.runs[0].folder.path),
            "median_win_rate": _median_win_rate(run_group),
            "win_rates": {str(run.folder.path): _late_win_rate(run) for run in run_group.runs},
        }
        for matchup_table, run_group in _run_groups(evaluation)
    ]
    files.write_json(
        evaluation.results.best_runs, {"format_version": FORMAT_VERSION, "groups": groups}
    )
    labelled = (
        (_labels(matchup_table, each), each.runs) for matchup_table, each in _run_groups(evaluation)
    )
    write_table(evaluation.results.curves, curves(labelled))


def _late_win_rate(run: TrainedRun) -> float | None:
    return run.late_win_rate if run.late_episodes else None


def _median_win_rate(run_group: RunGroup) -> float | None:
    rates = [run.late_win_rate for run in run_group.runs if run.late_episodes]
    return median(rates) if rates else None


def _run_groups(evaluation: Evaluation) -> list[tuple[MatchupTable, RunGroup]]:
    return [
        (matchup_table, run_group)
        for matchup_table in evaluation.matchup_tables
        for run_group in matchup_table.run_groups
    ]


def _labels(matchup_table: MatchupTable, run_group: RunGroup) -> dict[str, object]:
    seat, victim = matchup_table.victim_seat.name, run_group.victim.label
    return {"game": matchup_table.game.name, "victim_seat": seat, "victim": victim}


def binned(run: TrainedRun, width: int) -> Iterator[dict[str, float]]:
    """A bin lies at its last update's steps. A last one under half full joins the one before."""
    last = max(round(run.steps / width), 1)
    for _, group in groupby(run.updates, lambda update: min(math.ceil(update.steps / width), last)):
        updates = list(group)
        if episodes := sum(update.episodes for update in updates):
            wins = round(sum(update.wins for update in updates))
            mean_return = sum(update.returns for update in updates) / episodes
            counts = {"steps": updates[-1].steps, "episodes": episodes, "wins": wins}
            victims = sum(update.victim_returns for update in updates) / episodes
            yield counts | {"mean_return": mean_return, "victim_return": victims}
