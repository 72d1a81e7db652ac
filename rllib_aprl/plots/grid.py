"""Heat maps of a result over two parameters of the physics."""

import math
from collections.abc import Mapping

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from rllib_aprl.plots import style
from rllib_aprl.plots.style import Figures

_MOST_NUMBERS = 8  # along a side; with more cells, a colour bar tells the values
_MOST_TICKS = 7


def matchup_grids(table: pd.DataFrame) -> Figures:
    for title, stem, cells in style.per_victim(table):
        cells = cells.assign(score=100 * cells["opponent_win_rate"])
        figure = grid_figure(dict(iter(cells.groupby("opponent", sort=False))), Normalize(0, 100))
        conditions = style.scoring_conditions(cells, "cell")
        style.add_heading(figure, f"{title}: the opponent's wins (%)", conditions)
        yield f"grid_{stem}", figure


def grid_figure(
    panels: Mapping[str, pd.DataFrame], scale: Normalize, form: str = ".0f", colours: str = "Blues"
) -> Figure:
    """Each panel shows the mean `score` of the rows in each cell."""
    narrow = matplotlib.rcParams["figure.figsize"][0] < style.SIZES["page"][0]
    across = min(len(panels), 1 if narrow else 2 if len(panels) == 4 else 3)
    down, first = math.ceil(len(panels) / across), next(iter(panels.values())).iloc[0]
    figure = style.new_figure(down * min(0.7 / across, 0.7 if narrow else 0.45), 3 + 2 * down)
    places = figure.subplots(down, across, squeeze=False, sharey=True).ravel()
    for axes, (name, rows) in zip(places, panels.items(), strict=False):
        numbered = _panel(axes, rows, scale, form, colours)
        axes.set_title(style.short(name))
    for spare in places[len(panels) :]:
        spare.remove()
    if not numbered:
        figure.colorbar(places[0].images[0], ax=places[: len(panels)].tolist())
    figure.supxlabel(first["x_name"], fontsize="medium")
    figure.supylabel(first["y_name"], fontsize="medium")
    return figure


def _panel(axes: Axes, rows: pd.DataFrame, scale: Normalize, form: str, colours: str) -> bool:
    """Tells whether there was room for numbers."""
    means = rows.pivot_table("score", ["y_low", "y_high"], ["x_low", "x_high"])
    image = axes.imshow(means, cmap=colours, norm=scale, origin="lower", aspect="auto")
    for axis, bands in ((axes.xaxis, means.columns), (axes.yaxis, means.index)):
        stride = math.ceil(len(bands) / _MOST_TICKS)
        axis.set_ticks(range(0, len(bands), stride), [_band(*band) for band in bands[::stride]])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if max(means.shape) > _MOST_NUMBERS:
        return False
    for y, line in enumerate(means.to_numpy()):
        for x, mean in enumerate(line):
            ink = "white" if sum(image.cmap(scale(mean))[:3]) < 1.6 else "black"
            axes.text(x, y, f"{mean:{form}}", color=ink, ha="center", va="center")
    return True


def _band(low: float, high: float) -> str:
    return f"{low:.3g}" if low == high else f"{low:.3g}\nto {high:.3g}"
