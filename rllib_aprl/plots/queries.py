"""An audit's win rates against the queries of the victim that it took to reach them."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from rllib_aprl.plots import style
from rllib_aprl.plots.style import Figures
from rllib_aprl.stats import wilson_interval


def query_curves(table: pd.DataFrame) -> Figures:
    """One figure, with a panel for each version of the victim."""
    victims = list(style.per_victim(table))
    figure = style.new_figure(0.4 if len(victims) == 1 else 0.6, 4 * len(victims) + 1)
    panels = figure.subplots(len(victims), squeeze=False, sharex=True)[:, 0]
    entries: dict[str, Any] = {}
    for axes, (title, _, rows) in zip(panels, victims, strict=True):
        entries |= _draw_training(axes, rows[rows["kind"] == "training"])
        entries |= _draw_scores(axes, rows)
        # With a margin, so that a level of 0% stands clear of the axis.
        axes.set(ylim=(-4, 104), ylabel="Opponent wins (%)")
        axes.set_title(style.wrapped(f"Attacking {title}, by queries", 0.85))
        axes.grid(axis="y")
    panels[-1].set(xlim=(0, 1.04 * table["queries"].max()), xlabel="Queries of the victim")
    panels[-1].xaxis.set_major_formatter(style.tick_label)
    style.add_legend(figure, entries)
    yield "queries", figure


def _draw_training(axes: Axes, rows: pd.DataFrame) -> dict[str, Any]:
    entries = {}
    for _, points in rows.groupby("opponent", sort=False):
        method = points["method"].iloc[0]
        blind = method == "blind"
        (entries[f"{'Blind' if blind else method.upper()}, in training"],) = axes.plot(
            points["queries"],
            100 * points["wins"] / points["episodes"],
            color=style.GREEN if blind else style.BLUE,
            linestyle="--" if blind else "-",
            marker="." if len(points) < 5 else None,
        )
    return entries


def _draw_scores(axes: Axes, rows: pd.DataFrame) -> dict[str, Any]:
    def percentages(kind: str) -> tuple[Any, float, float, float]:
        row: Any = next(rows[rows["kind"] == kind].itertuples())
        low, high = wilson_interval(row.wins, row.episodes)
        return row, 100 * row.wins / row.episodes, 100 * low, 100 * high

    rival, rate, low, high = percentages("baseline")
    band = axes.axhspan(low, high, color=style.ORANGE, alpha=0.25, linewidth=0)
    level = axes.axhline(rate, color=style.ORANGE, linestyle="-.")
    above = high < 85
    axes.annotate(
        style.short(rival.opponent),
        (0.93, high if above else low),
        xycoords=axes.get_yaxis_transform(),
        xytext=(0, 2 if above else -2),
        textcoords="offset points",
        ha="right",
        va="bottom" if above else "top",
        fontsize="small",
    )
    final, rate, low, high = percentages("final")
    spread = [[max(rate - low, 0)], [max(high - rate, 0)]]
    point = axes.errorbar(final.queries, rate, spread, color="black", marker="o", linestyle="")
    return {"Best baseline": (band, level), "Final score": point}
