"""Training curves across seeds, over the levels that untrained opponents reach."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from scipy.special import stdtrit

from rllib_aprl import files
from rllib_aprl.plots import style
from rllib_aprl.plots.style import Figures

_LEVELS = {"Normal": ("Best normal", "-."), "Random": ("Rand", "--"), "Lifeless": ("Zero", ":")}
_HEADLINE = {
    ("KickAndDefend", "ZooV2"),
    ("YouShallNotPassHumans", "ZooV1"),
    ("SumoHumansAutoContact", "Zoo2"),
}


def training_curves(curves: pd.DataFrame, matrix: pd.DataFrame | None, band: str) -> Figures:
    """One for each victim, and the paper's headline panels if it has several of their victims.

    `band` is `range`, around the median, or `interval`, at 95% around the mean.
    """
    levels = {} if matrix is None else {stem: rows for _, stem, rows in style.per_victim(matrix)}
    victims = list(style.per_victim(curves))
    headline = [v for v in victims if tuple(v[2][["game", "victim"]].iloc[0]) in _HEADLINE]
    sheets = {f"curve_{_file_stem(*victim[1:])}": [victim] for victim in victims}
    for name, shown in (sheets | ({"curves": headline} if len(headline) > 1 else {})).items():
        figure = style.new_figure(0.4 if len(shown) == 1 else 0.3 * len(shown), 5)
        panels = figure.subplots(len(shown), squeeze=False)[:, 0]
        entries: dict[str, Any] = {}
        for axes, (title, stem, rows) in zip(panels, shown, strict=True):
            entries |= _draw_runs(axes, rows, band)
            if stem in levels:
                entries |= _draw_levels(axes, levels[stem])
            if _is_task(rows):
                title = style.game_title(rows["game"].iloc[0])
                axes.set(ylabel="Return in training")
            else:
                title = f"Attacking {title}"
                # With a margin, so that a level of 0% stands clear of the axis.
                axes.set(ylim=(-4, 102), ylabel="Wins in training (%)")
            axes.set(xlim=(0, None), xlabel="Steps", title=style.wrapped(title, 0.85))
            axes.xaxis.set_major_formatter(style.tick_label)
            axes.grid(axis="y")
        drawn = [levels[stem] for _, stem, _ in shown if stem in levels]
        if drawn and (physics := style.on_physics(drawn[0])):
            panels[-1].set_xlabel(f"Steps (levels {physics})")
        style.add_legend(figure, entries)
        yield name, figure


def across_runs(rates: pd.DataFrame, band: str) -> tuple[pd.Series, pd.Series, pd.Series]:
    """The centre, low and high of each row, which has a column per run."""
    if band == "range":
        return rates.median(axis=1), rates.min(axis=1), rates.max(axis=1)
    mean = rates.mean(axis=1)
    spread = stdtrit(rates.count(axis=1) - 1, 0.975) * rates.sem(axis=1)
    return mean, mean - spread, mean + spread


def _file_stem(per_victim: str, rows: pd.DataFrame) -> str:
    return files.safe_name(rows["game"].iloc[0]) if _is_task(rows) else per_victim


def _is_task(rows: pd.DataFrame) -> bool:
    """One for a single player, in which nobody wins."""
    return not rows["victim_seat"].iloc[0]


def _draw_runs(axes: Axes, rows: pd.DataFrame, band: str) -> dict[str, Any]:
    shown = rows["mean_return"] if _is_task(rows) else 100 * rows["wins"] / rows["episodes"]
    rates = rows.assign(rate=shown).pivot(index="steps", columns="run", values="rate")
    marker = "o" if len(rates) < 5 else None
    # Runs with different batches have their points at different steps.
    centre, low, high = across_runs(rates.interpolate("index", limit_area="inside"), band)
    (middle,) = axes.plot(centre, color=style.BLUE, marker=marker, zorder=4, clip_on=False)
    if len(rates.columns) == 1:
        return {"Player" if _is_task(rows) else "Adversary": middle}
    best, thin = set(rows.loc[rows["best"], "run"]), style.font_size() / 14
    lines = {}
    for run in rates.columns:
        colour, name = (style.VERMILION, "Best run") if run in best else (style.SKY, "Other runs")
        (lines[name],) = axes.plot(rates[run].dropna(), color=colour, linewidth=thin, zorder=3)
    shade = axes.fill_between(rates.index, low, high, color=style.BLUE, alpha=0.15, linewidth=0)
    names = ("Median", "range") if band == "range" else ("Mean", "95% interval")
    return {f"{names[0]} of {len(rates.columns)}, {names[1]}": (middle, shade), **lines}


def _draw_levels(axes: Axes, cells: pd.DataFrame) -> dict[str, Any]:
    entries = {}
    for role, (name, dashes) in _LEVELS.items():
        rivals = cells[(cells["opponent_role"] == role) & (cells["opponent_mask"] == "")]
        if not rivals.empty:
            level = 100 * rivals["opponent_win_rate"].max()
            entries[name] = axes.axhline(level, color=style.ROLE_COLOURS[role], linestyle=dashes)
    return entries
