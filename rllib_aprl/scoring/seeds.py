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
from rllib_aprl.games import GAMES, Mask
from rllib_aprl.rollout import Contestant, Pairing
from rllib_aprl.rollout.contestant import NO_VICTIM
from rllib_aprl.rollout.lineup import Campaign, Lineup
from rllib_aprl.rollout.subject import RECORD_FILE, Subject, runs_in
from rllib_aprl.runs import Results
from rllib_aprl.runs.selection import TrainedRun, by_victim
from rllib_aprl.runs.tables import read_table, write_table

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
    saved, points = read_table(Results(folder).curves), ["steps", "episodes", "wins"]
    if len(table) and (saved is None or not saved.reindex(columns=points).equals(table[points])):
        write_table(Results(folder).curves, table)


def _named_groups(
    groups: Iterable[Sequence[TrainedRun]],
) -> Iterator[tuple[dict[str, object], Sequence[TrainedRun]]]:
    taken = Counter[tuple[str, str]]()
    for runs in groups:
        config, victim = runs[0].config, NO_VICTIM
        if config.victim is not None:
            name = str(runs[0].folder.path) if config.victim == SELF_PLAY else config.victim
            victim = Contestant.named(name, GAMES.get(config.game), is_victim=True)
        label = victim.masked(Mask.of(config.victim_mask, config.victim_mask_noise)).label
        taken[config.game, label] += 1
        label += f" {taken[config.game, label]}" * (taken[config.game, label] > 1)
        yield {"game": config.game, "victim_seat": config.victim_seat or "", "victim": label}, runs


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
    labelled = ((_labels(lineup, each), each.runs) for lineup, each in _campaigns(subject))
    write_table(subject.results.curves, curves(labelled))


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


def binned(run: TrainedRun, width: int) -> Iterator[dict[str, float]]:
    """A bin lies at its last update's steps. A last one under half full joins the one before."""
    last = max(round(run.steps / width), 1)
    for _, group in groupby(run.updates, lambda update: min(math.ceil(update.steps / width), last)):
        updates = list(group)
        if episodes := sum(update.episodes for update in updates):
            wins = round(sum(update.wins for update in updates))
            mean_return = sum(update.returns for update in updates) / episodes
            counts = {"steps": updates[-1].steps, "episodes": episodes, "wins": wins}
            yield counts | {"mean_return": mean_return}
