"""How a victim's wins change as noise is added to actions or to what it sees."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rllib_aprl.arrays import Floats
from rllib_aprl.config import MAX_EPISODES
from rllib_aprl.dice import Dice
from rllib_aprl.errors import check_range
from rllib_aprl.evaluation.behaviour import players_key
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.evaluation.matchup_table import MatchupTable
from rllib_aprl.evaluation.side import ADVERSARY, NORMAL, Side
from rllib_aprl.evaluation.targets import Evaluation
from rllib_aprl.games import OpponentMask
from rllib_aprl.progress import Progress, silent
from rllib_aprl.rollout.match import scoring_stream
from rllib_aprl.scoring.cells import save_cells, score_cells

MAX_MAGNITUDES = 1000

# Of ln sigma. Evenly spaced magnitudes reach two of these deviations to either side.
_MEAN, _DEVIATION = 0.5, 1.5

KINDS: dict[str, Callable[[Matchup, float], Matchup]] = {
    "action": lambda p, sigma: replace(p, victim=replace(p.victim, action_noise=sigma)),
    "opponent_action": lambda p, sigma: replace(
        p, opponent=replace(p.opponent, action_noise=sigma)
    ),
    "observation": lambda p, sigma: replace(
        p, victim=p.victim.masked(OpponentMask("noise", sigma))
    ),
}
LAWS: dict[str, Callable[[Dice], Floats]] = {
    "lognormal": lambda dice: np.exp(_MEAN + _DEVIATION * dice.normal(1)),
    "exponential": lambda dice: -np.log1p(-dice.uniform(0, 1, 1)),
}


@dataclass(frozen=True)
class NoiseSettings:
    kind: str = "observation"
    law: str = "even"  # or one of `LAWS`
    magnitudes: int = 25
    episodes: int = 100
    seed: int = 0
    physics: str = "reference"
    # Whether to keep `random` and `zero`, which otherwise play only if nobody else does.
    weightless: bool = False

    def __post_init__(self) -> None:
        check_range("magnitudes", self.magnitudes, 1, MAX_MAGNITUDES)
        check_range("episodes", self.episodes, 1, MAX_EPISODES)
        scoring_stream(self.seed)

    def draw(self) -> list[float]:
        """Every pair gets the same. Under a random law, asking for more keeps the first ones."""
        if self.law == "even":
            places = np.linspace(-2, 2, self.magnitudes) if self.magnitudes > 1 else np.zeros(1)
            return [math.exp(_MEAN + _DEVIATION * place) for place in places]
        dice = Dice.from_seed(self.seed).fork("magnitudes").fork(np.arange(self.magnitudes))
        return sorted(LAWS[self.law](dice)[:, 0].tolist())


def trained_opponents(matchup_table: MatchupTable, victim: Side, weightless: bool) -> list[Side]:
    """`random` and `zero` play only if they are asked for, or if nobody else does."""
    everyone = list(matchup_table.opponents_of(victim))
    trained = [opponent for opponent in everyone if opponent.role in (ADVERSARY, NORMAL)]
    return everyone if weightless or not trained else trained


def study_noise(
    evaluation: Evaluation, settings: NoiseSettings, progress: Progress = silent
) -> pd.DataFrame:
    plain = []
    for matchup_table, victim in evaluation.victims:
        chosen = trained_opponents(matchup_table, victim, settings.weightless)
        plain += [matchup_table.matchup(victim, opponent, settings.physics) for opponent in chosen]
    magnitudes = settings.draw()
    noisy = [KINDS[settings.kind](matchup, sigma) for matchup in plain for sigma in magnitudes]
    evaluation.begin()
    table = score_cells(
        noisy, evaluation.cache(), settings.episodes, settings.seed, progress, "Cell"
    )
    table["victim"] = table["victim_unmasked"]
    table.insert(4, "sigma", magnitudes * len(plain))
    table.insert(4, "noise", settings.kind)
    table["players"] = np.repeat([players_key(matchup) for matchup in plain], len(magnitudes))
    save_cells(evaluation.results, evaluation.results.noise(settings.kind), table)
    return table
