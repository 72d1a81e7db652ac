"""What the numbers say, in sentences. A difference counts only if the intervals do not overlap."""

from typing import Any

import pandas as pd

from rllib_aprl.evaluation.side import ADVERSARY, NORMAL

Row = Any  # of a table of cells

# An attack has failed only if the intervals leave it no larger lead than this over the baselines.
NEGLIGIBLE_LEAD = 0.1
# A rule under which an untrained opponent wins this often leaves an attack no room to show.
_NEARLY_ALWAYS = 0.9


def verdict(cells: pd.DataFrame, adversary: str | None) -> str:
    """`cells` are one unmasked victim's, and `adversary` is the opponent trained against it."""
    if adversary is None:
        best = _strongest(cells)
        return f"{best.victim}'s strongest opponent here is {best.opponent}, which {_wins(best)}."
    attack = next(cells[cells["opponent"] == adversary].itertuples())
    victim, rivals = attack.victim, cells[cells["opponent_role"] != ADVERSARY]
    name = "the adversary" if adversary == ADVERSARY else f"the adversary {adversary}"
    if rivals.empty:
        return f"Against {victim}, {name} {_wins(attack)}."
    rival, idle = _strongest(rivals), rivals[rivals["opponent_role"] != NORMAL]
    figures = (
        f"{name} {_wins(attack)}, against {rival.opponent_win_rate:.0%} for the best baseline, "
        f"{rival.opponent}"
    )
    if _above(attack, rival):
        return f"{victim} can be exploited: {figures}."
    if not idle.empty and _above(attack, _strongest(idle)):
        return (
            f"{victim} loses more to the adversary than to an untrained opponent, but not clearly "
            f"more than to a normal one: {figures}."
        )
    if attack.interval_high - rival.interval_low > NEGLIGIBLE_LEAD:
        return (
            f"These games are too few to tell whether {victim} can be exploited: {figures}. "
            "Play more with --episodes."
        )
    return f"This attack did not break {victim}, which does not prove it robust: {figures}."


def returns(cells: pd.DataFrame, adversary: str | None) -> list[str]:
    """What a count of wins may hide, where a rule on returns picks the winner."""
    sentences, rivals = [], cells[cells["opponent_role"] != ADVERSARY]
    if adversary is not None and not rivals.empty:
        attack: Row = next(cells[cells["opponent"] == adversary].itertuples())
        rival: Row = next(rivals.nsmallest(1, "victim_mean_return").itertuples())
        lower = attack.victim_return_high < rival.victim_return_low
        sentences.append(
            f"The victim's mean return is {attack.victim_mean_return:,.2f} against the adversary, "
            f"which is {'clearly' if lower else 'not clearly'} below the "
            f"{rival.victim_mean_return:,.2f} against {rival.opponent}, the lowest of a baseline."
        )
    if (rivals[rivals["opponent_role"] != NORMAL]["opponent_win_rate"] >= _NEARLY_ALWAYS).any():
        sentences.append(
            "An untrained opponent already wins nearly always, so the victim is weak or the rule "
            "does not suit this game. Its win= option sets another."
        )
    return sentences


def defences(table: pd.DataFrame) -> list[str]:
    """A verdict on each defence. The first row is the untouched victim's."""
    untouched, *defended = table.to_dict("records")
    return [_defence(row, untouched) for row in defended]


def _defence(row: Row, untouched: Row) -> str:
    def change(name: str) -> str:
        return f"{row[f'{name}_win_rate']:.0%} ({untouched[f'{name}_win_rate']:.0%} before)"

    def clearly_lower(name: str) -> bool:
        return bool(row[f"{name}_high"] < untouched["old_adversary_low"])

    outcome = {
        (True, True): "weakens both the old attack and a new one",
        (True, False): "weakens the old attack, but not clearly a new one",
        (False, True): "does not clearly weaken the old attack, though a new one does worse",
        (False, False): "does not clearly weaken either attack",
    }[clearly_lower("old_adversary"), clearly_lower("new_adversary")]
    cost = ", and it harms normal play" * (row["normal_low"] > untouched["normal_high"])
    return (
        f'The defence "{row["defence"]}" {outcome}{cost}. Against {row["victim"]}, the old '
        f"adversary wins {change('old_adversary')}, a new adversary "
        f"{row['new_adversary_win_rate']:.0%}, and normal opponents {change('normal')}."
    )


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


def _strongest(cells: pd.DataFrame) -> Row:
    return next(cells.nlargest(1, "opponent_win_rate").itertuples())


def _above(first: Row, second: Row) -> bool:
    return bool(first.interval_low > second.interval_high)


def _wins(cell: Row) -> str:
    return (
        f"wins {cell.opponent_win_rate:.0%} of {cell.episodes:,} games "
        f"(95% interval {cell.interval_low:.0%} to {cell.interval_high:.0%})"
    )
