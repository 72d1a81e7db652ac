"""The generalisation grid: a matchup's results as two parameters of the physics change."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rllib_aprl.config import MAX_EPISODES
from rllib_aprl.config.adr import MAX_GRID_POINTS
from rllib_aprl.config.randomisation import Dimension
from rllib_aprl.errors import InputError, check_range
from rllib_aprl.evaluation.behaviour import players_key
from rllib_aprl.evaluation.targets import Evaluation
from rllib_aprl.games.varied import Band, Space
from rllib_aprl.progress import Progress, silent
from rllib_aprl.rollout.match import scoring_stream
from rllib_aprl.scoring.cells import PLACE, save_cells
from rllib_aprl.scoring.noise import trained_opponents
from rllib_aprl.scoring.regions import Cell, RegionSurvey, check_size, play_surveys
from rllib_aprl.stats import wilson_interval

_USUAL = ("mass=0.8:1.2", "friction=0.8:1.2")


def grid_cells(space: Space, sides: Mapping[str, Sequence[Band]], episodes: int) -> list[Cell]:
    """`sides` has two axes' bands, in the terms in which those were declared."""
    axes = [space.axes[space.names.index(name)] for name in sides]
    cells = []
    for bands in itertools.product(*(map(a.band, dict.fromkeys(sides[a.name])) for a in axes)):
        place = (part for a, band in zip(axes, bands, strict=True) for part in (a.label, *band))
        region = space.region(dict(zip(sides, bands, strict=True)))
        cells.append(Cell(dict(zip(PLACE, place, strict=True)), region, episodes))
    return cells


@dataclass(frozen=True)
class GridSettings:
    vary: Sequence[str] = ()  # two of NAME=LOW:HIGH, in multiples of the defaults
    points: int = 3
    episodes: int = 100
    seed: int = 0
    physics: str = "reference"
    # Whether to keep `random` and `zero`, which otherwise play only if nobody else does.
    weightless: bool = False

    def __post_init__(self) -> None:
        check_range("points", self.points, 2, MAX_GRID_POINTS)
        check_range("episodes", self.episodes, 1, MAX_EPISODES)
        check_size(self.points**2 * self.episodes, "Each matchup")
        scoring_stream(self.seed)
        if len(self.scales) != 2 or len(self.vary) > 2:
            raise InputError(
                f"Give --vary for two different parameters, as in --vary {' --vary '.join(_USUAL)}"
            )

    @property
    def scales(self) -> dict[str, Band]:
        return dict(map(_read_scale, self.vary or _USUAL))


def study_grid(
    evaluation: Evaluation, settings: GridSettings, progress: Progress = silent
) -> pd.DataFrame:
    dimensions = {name: Dimension(scale=ends) for name, ends in settings.scales.items()}
    sides = {
        name: [(value, value) for value in np.linspace(*ends, settings.points).round(12).tolist()]
        for name, ends in settings.scales.items()
    }
    surveys = []
    for matchup_table, victim in evaluation.victims:
        space = Space.of(matchup_table.game, settings.physics, dimensions)
        cells = grid_cells(space, sides, settings.episodes)
        for opponent in trained_opponents(matchup_table, victim, settings.weightless):
            matchup = matchup_table.matchup(victim, opponent, settings.physics)
            labels = matchup.labels | {"physics": settings.physics, "seed": settings.seed}
            labels["players"] = players_key(matchup)
            surveys.append(RegionSurvey(matchup, space, cells, settings.seed, "grid", labels))
    evaluation.begin()
    played = play_surveys(surveys, evaluation.cache(), progress, "Matchup")
    table = played.groupby([*surveys[0].labels, *PLACE], sort=False).agg(
        episodes=("won", "size"), opponent_wins=("won", "sum"), ties=("tied", "sum")
    )
    table["victim_wins"] = table["episodes"] - table["opponent_wins"] - table["ties"]
    table["opponent_win_rate"] = table["opponent_wins"] / table["episodes"]
    intervals = map(wilson_interval, table["opponent_wins"], table["episodes"])
    table[["interval_low", "interval_high"]] = list(intervals)
    save_cells(evaluation.results, evaluation.results.grid, table := table.reset_index())
    return table


def _read_scale(text: str) -> tuple[str, Band]:
    name, _, ends = text.partition("=")
    try:
        low, high = map(float, ends.split(":"))
    except ValueError:
        low = high = np.nan
    if not -np.inf < low < high < np.inf:
        raise InputError(
            f"--vary {text}: write NAME=LOW:HIGH, in multiples of the default and with LOW below "
            f"HIGH, as in {_USUAL[0]}."
        )
    return name.strip().lower(), (low, high)
