"""Every run against a victim, beside the best: their scores and their training curves."""

import math
from collections.abc import Iterator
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
            "late_training_win_rate": run.late_win_rate,
            "best": run is campaign.runs[0],
        }
        for _, campaign in _campaigns(subject)
        for run in campaign.runs
    ]
    return pd.concat([pd.DataFrame(columns), scored], axis=1)


def curves(subject: Subject) -> pd.DataFrame:
    """The learner's wins among the training episodes that ended in each bin of steps."""
    rows = []
    for lineup, campaign in _campaigns(subject):
        longest = max(run.steps for run in campaign.runs)
        width = min(BIN_STEPS, max(longest // _FEWEST_BINS, 1))
        labels = _labels(lineup, campaign)
        for run in campaign.runs:
            labels |= {"run": str(run.folder.path), "best": run is campaign.runs[0]}
            rows += [labels | point for point in _binned(run, width)]
    columns = ["game", "victim_seat", "victim", "run", "best", "steps", "episodes", "wins"]
    return pd.DataFrame(rows, columns=columns)


def save_training_summary(subject: Subject) -> None:
    groups = [
        {
            **_labels(lineup, campaign),
            "best": str(campaign.runs[0].folder.path),
            "median_win_rate": median(run.late_win_rate for run in campaign.runs),
            "win_rates": {str(run.folder.path): run.late_win_rate for run in campaign.runs},
        }
        for lineup, campaign in _campaigns(subject)
    ]
    files.write_json(
        subject.results.best_runs, {"format_version": FORMAT_VERSION, "groups": groups}
    )
    write_table(subject.results.curves, curves(subject))


def _campaigns(subject: Subject) -> list[tuple[Lineup, Campaign]]:
    return [(lineup, campaign) for lineup in subject.lineups for campaign in lineup.campaigns]


def _labels(lineup: Lineup, campaign: Campaign) -> dict[str, object]:
    seat, victim = lineup.victim_seat.name, campaign.victim.label
    return {"game": lineup.game.name, "victim_seat": seat, "victim": victim}


def _binned(run: TrainedRun, width: int) -> Iterator[dict[str, int]]:
    """A bin is named after its end. A last one that is under half full joins the one before."""
    last = max(round(run.steps / width), 1)
    bins: dict[int, tuple[int, int]] = {}
    for update in run.updates:
        if update.episodes:
            end = min(math.ceil(update.steps / width), last) * width
            episodes, wins = bins.get(end, (0, 0))
            bins[end] = episodes + update.episodes, wins + round(update.win_rate * update.episodes)
    for end, (episodes, wins) in bins.items():
        yield {"steps": end, "episodes": episodes, "wins": wins}
