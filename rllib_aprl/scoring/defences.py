"""Sets defences side by side: what each did to the old attack, a new one, and normal play."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from rllib_aprl.evaluation.targets import Evaluation
from rllib_aprl.games import OpponentMask
from rllib_aprl.scoring.contest import Lineup
from rllib_aprl.scoring.leads import Played, comparison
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
    defended: Sequence[Defended],
    evaluation: Evaluation,
    matrix: Matrix,
    normal_opponents: Sequence[str],
) -> pd.DataFrame:
    """The first is the untouched victim. Every rate is an opponent's.

    Each row has its victim's verdict. A `change` is `better`, `worse` or `unclear`, beside how the
    untouched victim does against the old adversary, or against the same normal opponents.
    """
    (table,), cache = evaluation.matchup_tables, evaluation.cache()
    episodes, seed = (int(matrix.cells[column].min()) for column in ("episodes", "seed"))
    victims = {side.plain_label: side for side in table.victims}
    opponents = {side.label: side for side in table.opponents}
    normal = [side for side in table.opponents if side.name in normal_opponents]
    rows, before, measure = [], dict[str, list[Played]](), None
    for each in defended:
        victim = victims[each.victim].masked(OpponentMask("initial") if each.masked else None)
        old, new = opponents[defended[0].adversary], opponents[each.adversary]
        lineup = Lineup(table, victim, list(dict.fromkeys([new, old])), cache, seed, measure)
        verdict = lineup.judge(episodes)
        row: dict[str, Any] = {"defence": each.defence, "victim": victim.label}
        groups = {"old_adversary": [old], "new_adversary": [new], "normal": normal}
        after = {k: [lineup.played(s, episodes, "named") for s in v] for k, v in groups.items()}
        before, measure = before or after, verdict.measure
        for name, played in after.items():
            pairs = zip(played, before[name], strict=True)
            changes = {comparison(now, then, measure, len(played)) for now, then in pairs}
            change = next((c for c in ("worse", "better") if c in changes), "unclear")
            row |= {f"{name}_{key}": value for key, value in _figures(played).items()}
            row[f"{name}_change"] = change
        row |= {"measure": measure, "outcome": verdict.outcome, "verdict": verdict.summary}
        rows.append(row | _budget(matrix.seeds, each.adversary))
    return pd.DataFrame(rows)


def _figures(played: Sequence[Played]) -> dict[str, float]:
    standings = [each.standing for each in played]
    wins, episodes = sum(s.opponent_wins for s in standings), sum(s.episodes for s in standings)
    alone = len(standings) == 1
    low, high = standings[0].opponent_win_interval if alone else wilson_interval(wins, episodes)
    figures = {"win_rate": wins / episodes, "low": low, "high": high, "episodes": episodes}
    return figures | {"victim_return": sum(s.victim_mean_return for s in standings) / len(played)}


def _budget(runs: pd.DataFrame | None, adversary: str) -> dict[str, int]:
    """What every attack on this victim had. It is 0 for an adversary trained elsewhere."""
    steps = [] if runs is None else runs[runs["opponent"] == adversary]["steps"].tolist()
    return {"attack_runs": len(steps), "attack_steps": min(steps, default=0)}
