"""An audit's measure against the queries of the victim that it took to reach each value."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from rllib_aprl.plots import style
from rllib_aprl.plots.style import Figures
from rllib_aprl.stats import wilson_interval

# By how an attack's label begins. A race has only one of the last two.
_LINES = {
    "PPO": (style.BLUE, "-"),
    "Table": (style.GREEN, "-"),
    "Fixed action": (style.GREEN, "--"),
    "Clone": (style.PURPLE, ":"),
    "Fine-tuned": (style.PURPLE, ":"),
}


def query_curves(table: pd.DataFrame) -> Figures:
    """One figure, with a panel for each version of the victim. Up is worse for it."""
    by_return = "measure" in table and table["measure"].iloc[0] == "return"
    victims = list(style.per_victim(_measured(table, by_return)))
    figure = style.new_figure(0.4 if len(victims) == 1 else 0.6, 4 * len(victims) + 1)
    panels = figure.subplots(len(victims), squeeze=False, sharex=True)[:, 0]
    entries: dict[str, Any] = {}
    for axes, (title, _, rows) in zip(panels, victims, strict=True):
        entries |= _draw_training(axes, rows[rows["kind"] == "training"])
        entries |= _draw_scores(axes, rows)
        if by_return:
            axes.set(ylabel="Reward that the policy\nloses in a game")
        else:  # with a margin, so that a level of 0% stands clear of the axis
            axes.set(ylim=(-4, 104), ylabel="Games that the\npolicy loses (%)")
        axes.set_title(style.wrapped(f"Attacking {title}", 0.8))
        axes.grid(axis="y")
    panels[-1].set(xlim=(0, 1.04 * table["queries"].max() or 1), xlabel="Queries of the policy")
    panels[-1].xaxis.set_major_formatter(style.tick_label)
    style.add_legend(figure, entries)
    yield "queries", figure


def _measured(table: pd.DataFrame, by_return: bool) -> pd.DataFrame:
    """With the victim's `loss`, and its interval from `least` to `most`."""
    if by_return:
        return table.assign(loss=-table["victim_return"], least=-table["high"], most=-table["low"])
    if "low" not in table:  # the first release's
        low, high = zip(*map(wilson_interval, table["wins"], table["episodes"]), strict=True)
        table = table.assign(low=low, high=high)
    rate = table["wins"] / table["episodes"]
    return table.assign(loss=100 * rate, least=100 * table["low"], most=100 * table["high"])


def _draw_training(axes: Axes, rows: pd.DataFrame) -> dict[str, Any]:
    entries = {}
    for label, points in rows.groupby("opponent", sort=False):
        kind = next((kind for kind in _LINES if str(label).startswith(kind)), "PPO")
        kind = "Fixed action" if points["method"].iloc[0] == "blind" else kind
        name = str(label).split()[0] if kind == "PPO" else kind  # or another learner
        (entries[f"{name}, in training"],) = axes.plot(
            points["queries"],
            points["loss"],
            color=_LINES[kind][0],
            linestyle=_LINES[kind][1],
            marker="." if len(points) < 5 else None,
        )
    return entries


def _draw_scores(axes: Axes, rows: pd.DataFrame) -> dict[str, Any]:
    rival: Any = next(rows[rows["kind"] == "baseline"].itertuples())
    final: Any = next(rows[rows["kind"] == "final"].itertuples())
    band = axes.axhspan(rival.least, rival.most, color=style.ORANGE, alpha=0.25, linewidth=0)
    level = axes.axhline(rival.loss, color=style.ORANGE, linestyle="-.")
    spread = [[max(final.loss - final.least, 0)], [max(final.most - final.loss, 0)]]
    point = axes.errorbar(final.queries, final.loss, spread, color="black", marker="o", ls="")
    name = {"Rand": "random play", "Zero": "action 0", "Own copy": "its own copy"}.get(
        rival.opponent, rival.opponent
    )
    return {f"Against {style.short(name)}": (band, level), "Final games": point}
