"""The runs of an ADR study, and the cells in which their agents are tested."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from rllib_aprl.config import SELF_PLAY, TrainConfig
from rllib_aprl.config.adr import AdrConfig
from rllib_aprl.config.loading import set_key, validate
from rllib_aprl.errors import InputError
from rllib_aprl.games import Game, find_game
from rllib_aprl.games.varied import Space
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.scoring.grid import grid_cells
from rllib_aprl.scoring.regions import Cell, check_size
from rllib_aprl.training.setup import cast
from rllib_aprl.training.setup.attack import Attack
from rllib_aprl.video.settings_film import check_filmable

WHOLE = "whole range"
MAX_CHECKPOINTS = 1000

_USUAL_BANDS = 3


@dataclass(frozen=True)
class AdrPlan:
    config: AdrConfig  # with canonical names

    @classmethod
    def of(cls, config: AdrConfig) -> "AdrPlan":
        named = cast.with_canonical_names(config)
        assert isinstance(named, AdrConfig)
        return cls(named)

    @cached_property
    def game(self) -> Game:
        return find_game(self.config.game)

    @cached_property
    def space(self) -> Space:
        return Space.of(self.game, "reference", self.config.randomisation.space)

    @cached_property
    def trials(self) -> dict[str, TrainConfig]:
        """Seed by seed, so that a study that is cut short has something of each method."""
        config, trials = self.config, {}
        for seed in range(config.seed, config.seed + config.study.runs):
            for method in config.study.methods:
                settings = config.model_dump(exclude={"study", "evaluation"}, exclude_unset=True)
                own = {"seed": seed, "randomisation.method": method, "checkpoints.keep": None}
                for key, value in own.items():
                    set_key(settings, key, value)
                trials[f"{method}_seed{seed}"] = validate(TrainConfig, settings, "study.runs")
        return trials

    def check(self) -> dict[str, str | None]:
        """Refuses now what would be refused hours later. Returns the players' fingerprints."""
        config = self.config
        if config.victim == SELF_PLAY:
            raise InputError("adr compares agents against one frozen player. Name it as victim.")
        if config.steps > MAX_CHECKPOINTS * config.checkpoints.every:
            raise InputError(
                f"adr keeps and plays every checkpoint, up to {MAX_CHECKPOINTS:,} a run. Set "
                f"checkpoints.every to {-(-config.steps // MAX_CHECKPOINTS):,} or more."
            )
        for trial in {t.randomisation.method: t for t in self.trials.values()}.values():
            attack = Attack.prepare(trial).with_start()
        for name, cells in (("A sweep", self.sweep_cells()), ("The grid", self.grid_cells())):
            check_size(sum(cell.episodes for cell in cells), name)
        if config.evaluation.videos:
            check_filmable(self.game)
        start = attack.start and NetworkPlayer(attack.start).fingerprint()
        return attack.facts | {"start_from_fingerprint": start or None}

    def test_cells(self, episodes: tuple[int, int, int]) -> list[Cell]:
        space = self.space
        regions = {"reference": space.region({}), WHOLE: space.whole, "hard range": space.hard}
        return [
            Cell({"test": name}, region, count)
            for (name, region), count in zip(regions.items(), episodes, strict=True)
            if region is not None
        ]

    def sweep_cells(self) -> list[Cell]:
        """Along each axis in turn, with the others at their defaults."""
        settings = self.config.evaluation
        return [
            Cell(
                {"dimension": axis.label, "value": value, "default": axis.reference}
                | dict(zip(("hard_low", "hard_high"), axis.hard or (np.nan,) * 2, strict=True)),
                self.space.region({axis.name: (value, value)}),
                settings.sweep_episodes,
            )
            for axis in self.space.axes
            for value in np.linspace(*axis.whole, settings.sweep_points).tolist()
        ]

    def grid_cells(self) -> list[Cell]:
        """None, in a space of one dimension."""
        settings = self.config.evaluation
        sides = settings.grid or {
            axis.name: tuple(pairwise(np.linspace(*axis.declared, _USUAL_BANDS + 1).tolist()))
            for axis in self.space.axes[:2]
        }
        return grid_cells(self.space, sides, settings.grid_episodes) if len(sides) == 2 else []
