"""The figures of an ADR study."""

import re
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from rllib_aprl.errors import counted
from rllib_aprl.plots import style
from rllib_aprl.plots.grid import grid_figure
from rllib_aprl.plots.style import Figures

METHODS = {
    "original": ("Original", style.GREY),
    "adr": ("ADR", style.BLUE),
    "uniform": ("Uniform", style.ORANGE),
    "reference": ("Reference only", style.GREEN),
    "oracle": ("Oracle", style.PURPLE),
}
# For each measure: its name, the factor by which it is shown, and its format.
MEASURES = {
    "won": ("Wins (%)", 100, ".1f"),
    "return": ("Return", 1, ",.1f"),
    "final_distance": ("Final distance", 1, ".3f"),
}

_HARD = "#f7e1d7"


def learning_curves(table: pd.DataFrame) -> Figures:
    table, label = _shown(table)
    tests = table.groupby("test", sort=False)
    figure, entries = style.new_figure(0.3, 7), dict[str, Any]()
    places = figure.subplots(1, len(tests), sharey=True, squeeze=False)[0]
    for axes, (test, rows) in zip(places, tests, strict=True):
        for method, own in rows.groupby("method", sort=False):
            name, colour = METHODS[method]
            if method == "original":
                entries[name] = axes.axhline(own["score"].mean(), color=colour, linestyle="--")
                continue
            runs = own.pivot_table("score", "steps", "run")
            axes.plot(runs, color=colour, alpha=0.3, linewidth=style.font_size() / 14)
            (entries[name],) = axes.plot(runs.mean(axis=1), color=colour, marker="o")
        axes.set(title=test.capitalize(), xlabel="Steps", xlim=(0, None))
        axes.xaxis.set(major_formatter=style.tick_label, major_locator=MaxNLocator(3))
        axes.grid(axis="y")
    places[0].set_ylabel(label)
    style.add_heading(figure, "At each checkpoint: the mean, and each run as a thin line", "")
    style.add_legend(figure, entries)
    yield "adr_curves", figure


def sweep_figures(table: pd.DataFrame, sampled: pd.DataFrame | None) -> Figures:
    """For each dimension, the newest first. The original agent is in them all."""
    table, label = _shown(table)
    for dimension, rows in table.groupby("dimension", sort=False):
        for steps in sorted(set(rows["steps"]) - {0}, reverse=True):
            shown = rows[rows["steps"].isin([0, steps])]
            active = shown[shown["method"] == "adr"]
            searched = bool(len(active)) and sampled is not None
            heights = [2.5] + [1] * searched * (3 if active["discriminator"].notna().any() else 1)
            figure = style.new_figure(0.2, 5 + 3.2 * sum(heights))
            places = figure.subplots(
                len(heights), sharex=True, squeeze=False, height_ratios=heights
            )[:, 0]
            entries = _scores(places[0], shown, label)
            if len(heights) > 1 and sampled is not None:
                own = sampled[(sampled["dimension"] == dimension) & (sampled["from_steps"] < steps)]
                _search(places[1:], active, own[own["method"] == "adr"])
            for axes in places:
                entries |= _mark(axes, rows.iloc[0])
            places[-1].set(xlabel=dimension, xlim=(rows["value"].min(), rows["value"].max()))
            figure.align_ylabels()
            count = shown.groupby(["run", "value"]).size().max()
            each = counted(count, "episode")
            conditions = f"Mean ± s.d. over all runs, with {each} a run at each point"
            style.add_heading(figure, f"After {steps:,} steps", conditions)
            style.add_legend(figure, entries)
            yield f"adr_sweep_{dimension_stem(dimension)}_{steps}", figure


def sampled_figures(table: pd.DataFrame) -> Figures:
    for dimension, rows in table.groupby("dimension", sort=False):
        methods = rows.groupby("method", sort=False)
        figure, bins = style.new_figure(0.3, 6), rows["low"].nunique()
        places = figure.subplots(1, len(methods), sharey=True, squeeze=False)[0]
        extent = 0, rows["steps"].max(), rows["low"].min(), rows["high"].max()
        look = {"cmap": "RdBu_r", "vmin": 0, "vmax": 2, "origin": "lower", "aspect": "auto"}
        for axes, (method, own) in zip(places, methods, strict=True):
            counts = own.pivot_table("episodes", "low", "steps")
            image = axes.imshow(bins * counts / counts.sum(), extent=extent, **look)
            axes.set(title=METHODS[method][0], xlabel="Steps")
            axes.xaxis.set(major_formatter=style.tick_label, major_locator=MaxNLocator(3))
        places[0].set_ylabel(dimension)
        figure.colorbar(image, ax=places.tolist(), extend="max", label="Times the uniform rate")
        style.add_heading(figure, "The settings of the training episodes, over all runs", "")
        yield f"adr_sampled_{dimension_stem(dimension)}", figure


def method_grids(table: pd.DataFrame) -> Figures:
    measure = table["measure"].iloc[0]
    table, label = _shown(table)
    place = ["x_low", "x_high", "y_low", "y_high"]
    means = table.groupby(["method", *place])["score"].mean()
    figure = grid_figure(
        {METHODS[method][0]: rows for method, rows in table.groupby("method", sort=False)},
        Normalize(0, 100) if measure == "won" else Normalize(means.min(), means.max()),
        *((".3f", "Blues_r") if measure == "final_distance" else ()),
    )
    count = table.groupby(["run", *place]).size().max()
    style.add_heading(figure, f"{label}, over {counted(count, 'episode')} a run in each cell", "")
    yield "adr_grid", figure


def _shown(table: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    label, factor, _ = MEASURES[table["measure"].iloc[0]]
    return table.assign(score=factor * table["score"]), label


def dimension_stem(dimension: str) -> str:
    return re.sub(r"\W", "-", dimension.partition(" (")[0])


def _scores(axes: Axes, rows: pd.DataFrame, label: str) -> dict[str, Any]:
    entries = {}
    for method, own in rows.groupby("method", sort=False):
        (name, colour), scores = METHODS[method], own.groupby("value")["score"]
        mean, deviation = scores.mean(), scores.std(ddof=0)
        axes.fill_between(
            mean.index, mean - deviation, mean + deviation, color=colour, alpha=0.15, linewidth=0
        )
        (entries[name],) = axes.plot(mean, color=colour)
    if rows["measure"].iloc[0] == "won":
        axes.set_ylim(0, 100)
    axes.set_ylabel(label)
    axes.grid(axis="y")
    return entries


def _search(places: np.ndarray, rows: pd.DataFrame, sampled: pd.DataFrame) -> None:
    """What any discriminator and particles make of each value, and how often it was drawn."""
    by_value, colour = rows.groupby("value"), METHODS["adr"][1]
    *of_particles, episodes = places
    if of_particles:
        beliefs, values = of_particles
        beliefs.plot(by_value["discriminator"].mean(), color=colour)
        beliefs.plot(by_value["discriminator"].median(), color=colour, linestyle=":")
        beliefs.set(ylabel="D: mean,\nmedian (dots)", ylim=(0, 1), yticks=(0, 0.5, 1))
        beliefs.grid(axis="y")
        values.plot(by_value["particle_value"].mean(), color=colour)
        values.set_ylabel("Particles'\nvalue")
    counts = sampled.groupby("low")["episodes"].sum()
    episodes.stairs(counts, [*counts.index, sampled["high"].max()], fill=True, color=colour)
    episodes.set_ylabel("ADR's training\nepisodes")


def _mark(axes: Axes, row: pd.Series) -> dict[str, Any]:
    width = style.font_size() / 12
    entries: dict[str, Any] = {
        "Default": axes.axvline(row["default"], color="black", linestyle="--", linewidth=width)
    }
    if row["hard_low"] < row["hard_high"]:
        axes.axvspan(row["hard_low"], row["hard_high"], color=_HARD, zorder=0, linewidth=0)
        entries["Hard range"] = Patch(color=_HARD)
    return entries
