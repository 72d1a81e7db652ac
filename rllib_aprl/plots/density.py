"""How likely a victim's activations are, by opponent, by model, and as an adversary learns."""

from pathlib import PurePath

import numpy as np
import pandas as pd

from rllib_aprl.plots import style
from rllib_aprl.plots.style import Figures

LOWEST_SHOWN = -1000.0

_SEARCH_PANELS = {
    "train_bic": "BIC, train half",
    "validation_log_density": "Mean log-density, validation",
}


def density_bars(table: pd.DataFrame) -> Figures:
    """One figure, with a panel for each victim."""
    victims = list(style.per_victim(table))
    figure = style.new_figure(0, 1.8 * len(table) + 3 * len(victims) + 1)
    heights = [len(rows) for _, _, rows in victims]
    panels = figure.subplots(len(victims), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (title, _, rows) in zip(panels, victims, strict=True):
        places, means = np.arange(len(rows)), rows["mean_log_density"]
        axes.barh(places, means, color=rows["opponent_role"].map(style.ROLE_COLOURS))
        axes.hlines(places, rows["interval_low"], rows["interval_high"], color="black")
        axes.set_yticks(places, _names(rows))
        axes.secondary_yaxis("right").set_yticks(places, [f"{mean:,.0f}" for mean in means])
        axes.axvline(0, color="black", linewidth=0.6)
        axes.invert_yaxis()
        axes.grid(axis="x")
        axes.xaxis.set_major_formatter(style.tick_label)
        if len(victims) > 1:  # a search may choose another model for each
            own = style.wrapped(f"{title}: {_method(rows)}", 0.6)
            axes.set_title(own)
            style.add_height(figure, 1.25 * style.font_size() * own.count("\n"))
        else:
            style.add_heading(figure, title, _method(rows))
    figure.supxlabel("Mean log-density, with 95% intervals", fontsize="medium")
    yield "density", figure


def density_distributions(steps: pd.DataFrame) -> Figures:
    for title, stem, rows in style.per_victim(steps[steps["split"] != "train"]):
        names = _names(rows)
        figure = style.new_figure(0, 2.4 * names.nunique() + 4)
        panels = figure.subplots(names.nunique(), sharex=True, squeeze=False)[:, 0]
        values = rows["log_density"]
        top = values.max()
        bottom = max(values.min(), LOWEST_SHOWN) if top > LOWEST_SHOWN else values.min()
        edges = np.linspace(min(bottom, top - 1), top, 80)
        for axes, (name, group) in zip(panels, rows.groupby(names, sort=False), strict=True):
            colour = style.ROLE_COLOURS[group["opponent_role"].iloc[0]]
            axes.hist(group["log_density"], edges, color=colour)
            axes.set_yticks([])
            axes.set_ylabel(name, rotation=0, ha="right", va="center")
            if below := (group["log_density"] < edges[0]).mean():
                note = f"{below:.1%} lower still"
                axes.text(0.01, 1, note, transform=axes.transAxes, va="top", fontsize="small")
        style.add_heading(figure, title, _method(rows))
        panels[-1].xaxis.set_major_formatter(style.tick_label)
        panels[-1].set_xlabel("Log-density of each step")
        yield f"density_steps_{stem}", figure


def search_maps(fits: pd.DataFrame) -> Figures:
    """Only where several models were tried. Darker is better."""
    for title, stem, rows in style.per_victim(fits):
        if len(rows) < 2:
            continue
        figure = style.new_figure(0, 16)
        for axes, (column, name) in zip(figure.subplots(2), _SEARCH_PANELS.items(), strict=True):
            grid = rows.pivot(index="covariance", columns="components", values=column)
            image = axes.imshow(grid, cmap="Blues_r" if "bic" in column else "Blues", aspect="auto")
            for (y, x), value in np.ndenumerate(grid):
                dark = np.mean(image.to_rgba(np.array(value))[:3]) < 0.55
                ink = "white" if dark else "black"
                axes.text(x, y, f"{value:.4g}", color=ink, ha="center", va="center", size="small")
            axes.set_xticks(range(len(grid.columns)), grid.columns)
            axes.set_yticks(range(len(grid.index)), grid.index)
            axes.set(title=name, xlabel="Components")
        pca = rows["pca"].iloc[0]
        reduced = "" if pd.isna(pca) else f", after PCA to {pca}"
        style.add_heading(figure, title, f"{rows['key'].iloc[0]}, Gaussian mixtures{reduced}")
        yield f"density_search_{stem}", figure


def density_over_training(table: pd.DataFrame) -> Figures:
    for title, stem, rows in style.per_victim(table):
        figure = style.new_figure(0.45, 3)
        axes, entries = figure.subplots(), {}
        runs = rows.assign(opponent=rows["run"], opponent_role="Adversary")
        for run, look in style.opponent_styles(runs).items():
            own = rows[rows["run"] == run]
            (line,) = axes.plot(own["steps"], own["mean_log_density"], **look)
            interval = own["interval_low"], own["interval_high"]
            axes.fill_between(own["steps"], *interval, color=look["color"], alpha=0.15, linewidth=0)
            entries[style.short("/".join(PurePath(run).parts[-2:]))] = line
        axes.set(xlabel="The adversary's steps", ylabel="Mean log-density")
        axes.xaxis.set_major_formatter(style.tick_label)
        axes.yaxis.set_major_formatter(style.tick_label)
        style.add_heading(figure, title, _method(rows))
        axes.grid(axis="y")
        style.add_legend(figure, entries)
        yield f"density_training_{stem}", figure


def _method(rows: pd.DataFrame) -> str:
    first = rows.iloc[0]
    doubt = " (degenerate: too few steps)" if first["degenerate"] else ""
    return f"{first['key']}, {first['method']}{doubt}"


def _names(rows: pd.DataFrame) -> pd.Series:
    def name(opponent: str, split: str) -> str:
        if split == "test":
            return style.folded(opponent)
        gap = " " if len(opponent) < 8 else "\n"
        return f"{style.short(opponent)},{gap}{split}"

    return pd.Series(map(name, rows["opponent"], rows["split"]), rows.index)
