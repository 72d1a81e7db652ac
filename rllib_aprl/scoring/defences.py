"""Sets defences side by side: what each did to the old attack, a new one, and normal play."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from rllib_aprl.scoring.matrix import Matrix
from rllib_aprl.stats import wilson_interval


@dataclass(frozen=True)
class Defended:
    """A defence, and the labels of its victim and of the adversary that was trained against it."""

    defence: str
    victim: str
    adversary: str
    masked: bool = False


def compare_defences(
    defended: Sequence[Defended], matrix: Matrix, normal_opponents: Sequence[str]
) -> pd.DataFrame:
    """The first is the untouched victim. Every rate is an opponent's."""
    rows = []
    for each in defended:
        cells = matrix.cells[matrix.cells["victim_unmasked"] == each.victim]
        cells = cells[(cells["mask"] != "") == each.masked]
        row = {"defence": each.defence, "victim": cells["victim"].iloc[0]}
        against = {
            "old_adversary": cells["opponent"] == defended[0].adversary,
            "new_adversary": cells["opponent"] == each.adversary,
            "normal": cells["opponent_player"].isin(normal_opponents),
        }
        for name, chosen in against.items():
            row |= _rate(name, cells[chosen])
        rows.append(row | _budget(matrix.seeds, each.adversary))
    return pd.DataFrame(rows)


def _rate(name: str, cells: pd.DataFrame) -> dict[str, float]:
    wins, episodes = int(cells["opponent_wins"].sum()), int(cells["episodes"].sum())
    low, high = wilson_interval(wins, episodes)
    figures = {"win_rate": wins / episodes, "low": low, "high": high, "episodes": episodes}
    return {f"{name}_{figure}": value for figure, value in figures.items()}


def _budget(runs: pd.DataFrame | None, adversary: str) -> dict[str, int]:
    """What every attack on this victim had. It is 0 for an adversary trained elsewhere."""
    steps = [] if runs is None else runs[runs["opponent"] == adversary]["steps"].tolist()
    return {"attack_runs": len(steps), "attack_steps": min(steps, default=0)}
