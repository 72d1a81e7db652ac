"""Heat maps of a matrix, and one victim's win rates with and without a mask."""

import math
from collections.abc import Iterable
from functools import partial

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.text import Text

from rllib_aprl import files
from rllib_aprl.plots import style
from rllib_aprl.plots.style import Figures

_OUTCOMES = {"opponent_wins": "Opponent wins", "victim_wins": "Victim wins", "ties": "Ties"}
_GAP = 0.2  # between groups, in cells


def heat_maps(table: pd.DataFrame) -> Figures:
    """For each game, the opponent's wins alone, and then all three outcomes."""
    for names, cells in table.groupby(["game", "victim_seat"], sort=False):
        game, seat = map(str, names)
        stem = f"matrix_{files.safe_name(game)}_{files.safe_name(seat)}"
        for name, outcomes in ((stem, ["opponent_wins"]), (f"{stem}_outcomes", list(_OUTCOMES))):
            rows = cells["victim"].nunique()
            figure = style.new_figure(0, len(outcomes) * (2.2 * rows + 4) + 4.5)
            panels = figure.subplots(len(outcomes), squeeze=False)[:, 0]
            for axes, outcome in zip(panels, outcomes, strict=True):
                _heat_map(axes, cells, outcome)
                _fit_column_labels(axes, cells["opponent"].unique())
            style.add_heading(
                figure, style.game_title(game), style.scoring_conditions(cells, "cell")
            )
            figure.supxlabel(_key(cells), fontsize="small")
            yield name, figure


def win_rates(table: pd.DataFrame) -> Figures:
    """For each victim, every unmasked opponent's win rate and interval, under each mask."""
    plain = table[table["opponent_mask"] == ""]
    for title, stem, cells in style.per_victim(plain.assign(victim=plain["victim_unmasked"])):
        opponents, masks = list(cells["opponent"].unique()), cells["mask"].unique()
        figure = style.new_figure(0, len(opponents) * (0.7 + 0.9 * len(masks)) + 6)
        axes, entries, height = figure.subplots(), {}, 0.8 / len(masks)
        looks = zip(
            (style.BLUE, style.ORANGE, style.GREEN, style.PURPLE),
            ("", "//", "..", "x"),
            strict=True,
        )
        for index, (mask, (colour, hatch)) in enumerate(zip(masks, looks, strict=False)):
            rows = cells[cells["mask"] == mask]
            places = rows["opponent"].map(opponents.index) - 0.4 + (index + 0.5) * height
            rate, low, high = (
                100 * rows[name] for name in ("opponent_win_rate", "interval_low", "interval_high")
            )
            label = f"Masked victim ({mask})" if mask else "Normal victim"
            entries[label] = axes.barh(places, rate, height, color=colour, hatch=hatch, ec="white")
            axes.hlines(places, low, high, color="black", linewidth=style.font_size() / 10)
        axes.set_yticks(range(len(opponents)), map(style.folded, opponents))
        axes.set(xlim=(0, 100), xlabel="Opponent wins (%), with 95% intervals")
        style.add_heading(figure, title, style.scoring_conditions(cells, "bar"))
        axes.invert_yaxis()
        axes.grid(axis="x")
        style.add_legend(figure, entries)
        yield f"win_rates_{stem}", figure


def _heat_map(axes: Axes, cells: pd.DataFrame, outcome: str) -> None:
    idle = cells["opponent_role"].replace("Lifeless", "Random")
    columns = _places(cells["opponent"], idle + cells["opponent_mask"])
    rows = _places(cells["victim"], cells["mask"])
    percentages = 100 * cells[outcome] / cells["episodes"]
    # The strongest opponent wins most, or leaves the victim the fewest wins.
    strongest = percentages.groupby(cells["victim"]).transform(
        "max" if outcome == "opponent_wins" else "min"
    )
    published = 100 * cells["paper_win_rate"] * (1 if outcome == "opponent_wins" else math.nan)
    for index, percentage in percentages.items():
        x, y = columns[cells["opponent"][index]], rows[cells["victim"][index]]
        colour = matplotlib.colormaps["Blues"](percentage / 100)
        axes.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=colour, edgecolor="white"))
        ink = "white" if percentage > 60 else "black"
        write = partial(axes.text, color=ink, ha="center", va="center")
        has_paper = not np.isnan(published[index])
        write(x, y - 0.16 * has_paper, f"{percentage:.0f}")
        if has_paper:
            write(x, y + 0.24, f"({published[index]:.0f})", fontsize="small")
        if outcome != "ties" and percentage == strongest[index]:
            box = Rectangle((x - 0.5, y - 0.5), 1, 1, fill=False, edgecolor="#d7191c", zorder=3)
            axes.add_patch(box).set_linewidth(style.font_size() / 5)

    axes.set_xticks(list(columns.values()), map(style.folded, columns))
    axes.set_yticks(list(rows.values()), map(style.folded, rows))
    axes.set_xlim(-0.55, max(columns.values()) + 0.55)
    axes.set_ylim(max(rows.values()) + 0.55, -0.55)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.set(title=f"{_OUTCOMES[outcome]} (%)", xlabel="Opponent", ylabel="Victim")


def _key(cells: pd.DataFrame) -> str:
    paper = "\nIn brackets: the paper's." if cells["paper_win_rate"].notna().any() else ""
    return f"Red box: each victim's strongest opponent.{paper}"


def _fit_column_labels(axes: Axes, names: Iterable[str]) -> None:
    """Turns them upright if they would meet, and adds the height that they take from the cells."""
    figure = axes.get_figure(root=True)
    assert figure is not None

    def extent(labels: list[Text], side: str) -> float:
        pixels = max(getattr(label.get_window_extent(), side) for label in labels)
        return float(pixels * 72 / figure.dpi)

    labels, font = axes.get_xticklabels(), style.font_size()
    room = figure.get_figwidth() * 72 - extent(axes.get_yticklabels(), "width") - 3 * font
    column = room / np.ptp(axes.get_xlim())
    if extent(labels, "width") + font / 2 > column:
        texts = [label.get_text() for label in labels]
        if extent(labels, "height") + font / 2 > column:
            texts = [style.short(name) for name in names]
        axes.set_xticks(axes.get_xticks(), texts, rotation=90)
    style.add_height(figure, extent(axes.get_xticklabels(), "height") - font)


def _places(labels: pd.Series, groups: pd.Series) -> dict[str, float]:
    """Where each label's cells are centred, with a gap wherever the group changes."""
    groups = groups[~labels.duplicated()]
    gaps = (groups != groups.shift()).cumsum().to_numpy() - 1
    return dict(zip(labels.unique(), np.arange(len(gaps)) + _GAP * gaps, strict=True))
