"""t-SNE of a victim's activations. Its axes mean nothing, so none are drawn."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from rllib_aprl.plots import style
from rllib_aprl.plots.style import Figures

SUBSAMPLE = 0.15

_LAYERS = 10  # opponents take turns, so that none lies wholly on top


def embedding_figures(table: pd.DataFrame) -> Figures:
    """For each victim: all the points, a subsample, and the opponents side by side."""
    for title, stem, points in style.per_victim(table):
        yield f"tsne_{stem}", _together(title, points)
        few = points.groupby("opponent", sort=False).sample(frac=SUBSAMPLE, random_state=0)
        yield f"tsne_sample_{stem}", _together(title, few)
        yield f"tsne_apart_{stem}", _apart(title, points)


def _together(title: str, points: pd.DataFrame) -> Figure:
    figure = style.new_figure(0.6, 3)
    axes, looks = figure.subplots(), style.opponent_styles(points)
    for layer in range(_LAYERS):
        for opponent, look in looks.items():
            own = points[points["opponent"] == opponent]
            _scatter(axes, own.iloc[layer::_LAYERS], len(points), **look)
    style.add_heading(figure, title, _method(points))
    keys = {style.short(name): Line2D([], [], linestyle="", **look) for name, look in looks.items()}
    style.add_legend(figure, keys)
    return figure


def _apart(title: str, points: pd.DataFrame) -> Figure:
    looks = style.opponent_styles(points)
    figure = style.new_figure(min(1 / len(looks), 0.6), 3)
    panels = figure.subplots(1, len(looks), squeeze=False)[0]
    for axes, (opponent, look) in zip(panels, looks.items(), strict=True):
        crowd = len(points) * len(looks)
        _scatter(axes, points, crowd, color="#e5e5e5", marker="o")
        _scatter(axes, points[points["opponent"] == opponent], crowd, **look)
        axes.set_title(style.folded(opponent))
    style.add_heading(figure, title, _method(points))
    return figure


def _method(points: pd.DataFrame) -> str:
    return f"t-SNE of {points['key'].iloc[0]}, perplexity {points['perplexity'].iloc[0]:.0f}"


def _scatter(axes: Axes, points: pd.DataFrame, crowd: int, color: str, marker: str) -> None:
    """The more of a crowd, the smaller each point. They are rasterised to keep a PDF small."""
    area = style.font_size() ** 2 * min(max(400 / crowd, 0.03), 0.25)
    axes.scatter(
        points["x"], points["y"], area, color, marker=marker, alpha=0.75, lw=0, rasterized=True
    )
    axes.set_axis_off()
