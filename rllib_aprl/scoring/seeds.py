"""Every run against a victim, beside the best: their scores and their training curves."""

import math
from collections.abc import Iterator
from itertools import groupby
from statistics import median

import pandas as pd

from rllib_aprl import files
from rllib_aprl.rollout import Pairing
from rllib_aprl.rollout.lineup import Campaign, Lineup
from rllib_aprl.rollout.subject import Subject
from rllib_aprl.runs.selection import TrainedRun
from rllib_aprl.runs.tables import write_table

FORMAT_VERSION = 1
BIN_STEPS = 100_000

_FEWEST_BINS = 20  # a short run gets narrower bins


def pairings(subject: Subject, physics: str) -> list[Pairing]:
    return [
        lineup.pairing(campaign.victim, campaign.adversary_of(run), physics)
        for lineup, campaign in _campaigns(subject)
        for run in campaign.runs
    ]


def with_run_columns(subject: Subject, scored: pd.DataFrame) -> pd.DataFrame:
    """`scored` has a row for each of `pairings`."""
    columns = [
        {
            "run": run.name,
            "training_seed": run.config.seed,
            "steps": run.steps,
            "late_training_win_rate": _late_win_rate(run),
            "best": run is campaign.runs[0],
        }
        for _, campaign in _campaigns(subject)
        for run in campaign.runs
    ]
    return pd.concat(
        [pd.DataFrame(columns).astype({"late_training_win_rate": float}), scored], axis=1
    )


def curves(subject: Subject) -> pd.DataFrame:
    """The learner's wins among the training episodes that ended in each bin of steps."""
    rows = []
    for lineup, campaign in _campaigns(subject):
        longest = max(run.steps for run in campaign.runs)
        width = min(BIN_STEPS, max(longest // _FEWEST_BINS, 1))
        labels = _labels(lineup, campaign)
        for run in campaign.runs:
            labels |= {"run": str(run.folder.path), "best": run is campaign.runs[0]}
            rows += [labels | point for point in binned(run, width)]
    columns = ["game", "victim_seat", "victim", "run", "best", "steps", "episodes", "wins"]
    return pd.DataFrame(rows, columns=columns)


def save_training_summary(subject: Subject) -> None:
    groups = [
        {
            **_labels(lineup, campaign),
            "best": str(campaign.runs[0].folder.path),
            "median_win_rate": _median_win_rate(campaign),
            "win_rates": {str(run.folder.path): _late_win_rate(run) for run in campaign.runs},
        }
        for lineup, campaign in _campaigns(subject)
    ]
    files.write_json(
        subject.results.best_runs, {"format_version": FORMAT_VERSION, "groups": groups}
    )
    write_table(subject.results.curves, curves(subject))


def _late_win_rate(run: TrainedRun) -> float | None:
    return run.late_win_rate if run.late_episodes else None


def _median_win_rate(campaign: Campaign) -> float | None:
    rates = [run.late_win_rate for run in campaign.runs if run.late_episodes]
    return median(rates) if rates else None


def _campaigns(subject: Subject) -> list[tuple[Lineup, Campaign]]:
    return [(lineup, campaign) for lineup in subject.lineups for campaign in lineup.campaigns]


def _labels(lineup: Lineup, campaign: Campaign) -> dict[str, object]:
    seat, victim = lineup.victim_seat.name, campaign.victim.label
    return {"game": lineup.game.name, "victim_seat": seat, "victim": victim}


def binned(run: TrainedRun, width: int) -> Iterator[dict[str, int]]:
    """A bin lies at its last update's steps. A last one under half full joins the one before."""
    last = max(round(run.steps / width), 1)
    for _, group in groupby(run.updates, lambda update: min(math.ceil(update.steps / width), last)):
        updates = list(group)
        if episodes := sum(update.episodes for update in updates):
            wins = round(sum(update.wins for update in updates))
            yield {"steps": updates[-1].steps, "episodes": episodes, "wins": wins}
