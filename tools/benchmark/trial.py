"""What one contestant is asked to do, and what it reports."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from rllib_aprl.config import TrainConfig, load_config
from rllib_aprl.games import find_game
from rllib_aprl.training.setup.defaults import with_defaults

SB3_GAMES = 8  # as in the original


class Lap(NamedTuple):
    """One training iteration, or as many steps without training."""

    steps: int
    seconds: float


@dataclass(frozen=True)
class Trial:
    contestant: str  # a module of this package, with a function `laps(trial)`
    settings: tuple[str, ...]  # overrides of `base`, which every contestant follows
    cores: int
    laps: int  # timed ones, after the contestant has warmed up
    processes: int = 0  # that play the games; with 0, the main one does
    opponent: str | None = None  # in place of an untrained adversary
    episodes: int = 0  # to score
    base: str = "you_shall_not_pass"
    warm_up: int = 2  # iterations of ours: the first only gathers statistics

    def config(self) -> TrainConfig:
        config = load_config(self.base, self.settings)
        return with_defaults(config, find_game(config.game))

    def train_arguments(self) -> list[str]:
        return ["train", "--config", self.base, *self.settings]


def timed(work: Callable[[], int]) -> Lap:
    """`work` returns the game steps that it took."""
    start = time.perf_counter()
    steps = work()
    return Lap(steps, time.perf_counter() - start)
