"""What the numbers say, in sentences.

Verdicts are `scoring`'s. Elsewhere, a difference counts only if the intervals do not overlap.
"""

from typing import Any

import pandas as pd

from rllib_aprl.evaluation.cache import ScoreCache
from rllib_aprl.evaluation.matchup_table import MatchupTable
from rllib_aprl.evaluation.side import ADVERSARY, Side
from rllib_aprl.scoring.contest import Lineup
from rllib_aprl.scoring.matrix import MatrixSettings
from rllib_aprl.scoring.wording import amount

Row = Any  # of a table of cells


def verdict(table: MatchupTable, victim: Side, cache: ScoreCache, settings: MatrixSettings) -> str:
    """On its own adversaries, or else on those whose target is not known."""
    adversaries = [each for each in table.opponents if each.role == ADVERSARY]
    own, unknown = ([a for a in adversaries if a.target == t] for t in (victim.plain_label, None))
    lineup = Lineup(table, victim, own or unknown, cache, settings.seed)
    if not lineup.attacks:
        played = (lineup.played(each, settings.episodes, "named") for each in table.opponents)
        best = max((each.standing for each in played), key=lambda s: s.opponent_win_rate)
        low, high = best.opponent_win_interval
        return (
            f"{victim.label}'s strongest opponent here is {best.label}, which wins "
            f"{best.opponent_win_rate:.0%} of {best.episodes:,} games (95% interval {low:.0%} to "
            f"{high:.0%})."
        )
    found = lineup.judge(settings.episodes)
    runs = {group.adversary.name: group.runs[0] for group in table.run_groups}
    statue = found.attack.player in runs and runs[found.attack.player].config.search.only
    aside = "That adversary is a statue: it sees nothing, and holds one action." * statue
    return " ".join(filter(None, [found.summary, aside, found.meaning]))


def defences(table: pd.DataFrame) -> list[str]:
    """What each defence changed. The first row of each seat is the untouched victim's."""
    rows, first = table.to_dict("records"), dict[object, Row]()
    pairs = ((row, first.setdefault(row.get("victim_seat"), row)) for row in rows)
    return [_defence(row, untouched) for row, untouched in pairs if row is not untouched]


def _defence(row: Row, untouched: Row) -> str:
    by_return = row.get("measure") == "return"

    def figure(name: str, of: Row = row) -> str:
        return amount(of[f"{name}_victim_return"]) if by_return else f"{of[f'{name}_win_rate']:.0%}"

    def change(name: str) -> str:
        return f"{figure(name)} ({figure(name, untouched)} before)"

    figures = (
        f"Against {row['victim']}, the old adversary {'leaves it' if by_return else 'wins'} "
        f"{change('old_adversary')}, a new adversary {figure('new_adversary')}, and normal "
        f"opponents {change('normal')}."
    )
    if "outcome" not in row:  # the first release's table
        return f'The defence "{row["defence"]}" is judged by `defend --resume`. {figures}'
    outcome = {
        (True, True): "weakens both the old attack and a new one",
        (True, False): "weakens the old attack, but not clearly a new one",
        (False, True): "does not clearly weaken the old attack, though a new one does worse",
        (False, False): "does not clearly weaken either attack",
    }[row["old_adversary_change"] == "better", row["new_adversary_change"] == "better"]
    cost = ", and it harms normal play" * (row["normal_change"] == "worse")
    untested = " The new attack has not tested it." * (row["outcome"] == "inconclusive")
    return f'The defence "{row["defence"]}" {outcome}{cost}. {figures}{untested}'


def masking(normal: pd.DataFrame, masked: pd.DataFrame) -> list[str]:
    """A sentence for each opponent whose wins clearly change when the victim cannot see it."""
    sentences = []
    before: Row
    after: Row
    for before, after in zip(normal.itertuples(), masked.itertuples(), strict=True):
        change = f"from {before.opponent_win_rate:.0%} to {after.opponent_win_rate:.0%}"
        if _above(before, after):
            sentences.append(
                f"{before.opponent}'s wins fall {change}, so it wins through what the victim sees."
            )
        elif _above(after, before):
            sentences.append(
                f"{before.opponent}'s wins rise {change}, so the victim needs to see it."
            )
    return sentences or ["No opponent's wins change clearly."]


def likelihood(density: pd.DataFrame) -> str:
    """`density` is one victim's summary."""
    held_out: Row = next(density[density["split"] == "validation"].itertuples())
    others = density[density["split"] == "test"].sort_values("mean_log_density")
    sentence = (
        f"Under a model fitted to half of the victim's steps against {held_out.opponent}, the "
        f"other half has a mean log-density of {held_out.mean_log_density:,.0f}."
    )
    if others.empty:
        return sentence
    lowest, *rest = others.itertuples()
    unclear = " or ".join(row.opponent for row in (held_out, *rest) if not _above(row, lowest))
    caveat = f", but not clearly lower than against {unclear}" if unclear else ""
    return (
        f"{sentence} Among the other opponents it is lowest against {lowest.opponent}, at "
        f"{lowest.mean_log_density:,.0f}{caveat}."
    )


def separation(points: pd.DataFrame) -> str:
    same = (points["neighbour"] == points["opponent"]).groupby(points["opponent"], sort=False)
    shares = ", ".join(f"{opponent} {share:.0%}" for opponent, share in same.mean().items())
    return (
        f"Points whose nearest neighbour from another episode has the same opponent: {shares}. "
        f"Chance is {1 / same.ngroups:.0%}."
    )


def _above(first: Row, second: Row) -> bool:
    return bool(first.interval_low > second.interval_high)
