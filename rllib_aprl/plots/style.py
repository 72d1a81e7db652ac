"""Sizes, colours and habits that all figures share."""

import math
import re
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from rllib_aprl import files

# The width in inches and the font size in points.
SIZES = {"column": (3.4, 7), "page": (7.0, 9), "slide": (10.0, 14), "poster": (16.0, 24)}
PHONE = "phone"  # for a report on a narrow screen
SIZES[PHONE] = (3.4, 8)

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, VERMILION = "#0072b2", "#e69f00", "#009e73", "#d55e00"
PURPLE, SKY, GREY = "#cc79a7", "#56b4e9", "#666666"
ROLE_COLOURS = {"Adversary": BLUE, "Normal": ORANGE, "Random": GREEN, "Lifeless": PURPLE}

Figures = Iterator[tuple[str, Figure]]  # each with a name for its file

_SPARE_COLOURS = (VERMILION, SKY, GREY, "#000000")
_MARKERS = "osD^vP*X"
_LONGEST_LABEL = 24
_WORD_START = re.compile(r"(?<=[ _…-])|(?<=[a-z])(?=[A-Z])")
_LETTER_WIDTH = 0.58  # on average, as a share of the font size


@contextmanager
def styled(size: str) -> Iterator[None]:
    """Figures must be both built and saved inside this."""
    width, font = SIZES[size]
    settings: Any = {
        "figure.figsize": (width, width * 0.55),
        "figure.constrained_layout.use": True,
        "savefig.dpi": 250 if size == PHONE else max(1400 / width, 120),
        "font.size": font,
        "axes.titlesize": font,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "grid.color": "#e5e5e5",
        "legend.frameon": False,
        "lines.linewidth": font / 6,
        "lines.markersize": font / 2,
        "text.parse_math": False,  # a run's name may hold dollar signs
        "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    }
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(settings)
        yield


def new_figure(aspect: float = 0.55, extra_lines: float = 0) -> Figure:
    """As high as `aspect` times the width, plus so many lines of text."""
    width = matplotlib.rcParams["figure.figsize"][0]
    return Figure(figsize=(width, width * aspect + extra_lines * 1.5 * font_size() / 72))


def font_size() -> float:
    return float(matplotlib.rcParams["font.size"])


def short(label: str) -> str:
    """Cut in the middle, because runs' names tend to differ at their ends."""
    half = _LONGEST_LABEL // 2
    return label if len(label) <= _LONGEST_LABEL else f"{label[: half - 1]}…{label[-half:]}"


def folded(label: str) -> str:
    """Shortened, and on two lines if it is long: parted at the gap nearest its middle, if any."""
    label = short(label)
    if len(label) <= _LONGEST_LABEL // 2:
        return label
    middle = len(label) // 2
    gaps = [gap.start() for gap in _WORD_START.finditer(label) if abs(gap.start() - middle) < 5]
    cut = min(gaps, key=lambda at: abs(at - middle), default=middle)
    return f"{label[:cut].rstrip()}\n{label[cut:]}"


def wrapped(text: str, share: float = 0.95) -> str:
    """On as many lines as it takes to fit into that share of a figure's width."""
    letters = share * matplotlib.rcParams["figure.figsize"][0] * 72 / (_LETTER_WIDTH * font_size())
    return textwrap.fill(text, int(letters))


def add_heading(figure: Figure, title: str, conditions: str) -> None:
    """Centred on the figure, so that long labels cannot push it out. The figure grows to fit."""
    text = "\n".join(map(wrapped, filter(None, (title, conditions))))
    figure.suptitle(text, fontsize="medium")
    add_height(figure, 1.25 * font_size() * text.count("\n"))


def add_height(figure: Figure, points: float) -> None:
    figure.set_figheight(figure.get_figheight() + points / 72)


def scoring_conditions(cells: pd.DataFrame, unit: str) -> str:
    fewest, most = cells["episodes"].min(), cells["episodes"].max()
    count = f"{fewest:,}" if fewest == most else f"{fewest:,} to {most:,}"
    games = "game" if most == 1 else "games"
    return ", ".join(filter(None, [f"{count} {games} a {unit}", on_physics(cells)]))


def on_physics(cells: pd.DataFrame) -> str:
    """Empty for a game that has none."""
    first = cells.iloc[0]
    return f"on {first['physics']} physics" if first.get("physical", True) else ""


def game_title(name: str) -> str:
    """A user's game without the folders of its files."""
    return re.sub(r"(^|(?<==))/([^/;:]+/)+", "", name)


def per_victim(table: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Each victim's rows, with a title and a part for a file name."""
    for names, rows in table.groupby(["game", "victim_seat", "victim"], sort=False):
        game, seat, victim = map(str, names)
        stem = "_".join(map(files.safe_name, (game, seat, victim)))
        yield f"{short(victim)} in {game_title(game)}", stem, rows


def opponent_styles(table: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """A colour and a marker for each opponent. The first of each role has that role's colour."""
    styles: dict[str, dict[str, Any]] = {}
    free, spares = dict(ROLE_COLOURS), 0
    opponents = table.drop_duplicates("opponent")
    for label, role in zip(opponents["opponent"], opponents["opponent_role"], strict=True):
        colour = free.pop(role, None)
        if colour is None:
            colour, spares = _SPARE_COLOURS[spares % len(_SPARE_COLOURS)], spares + 1
        styles[label] = {"color": colour, "marker": _MARKERS[len(styles) % len(_MARKERS)]}
    return styles


def add_legend(figure: Figure, entries: dict[str, Any]) -> None:
    """Below the axes. Matplotlib would leave out a label that begins with an underscore."""
    per_row = 2 if figure.get_figwidth() < SIZES["page"][0] else 4
    labels = [label if not label.startswith("_") else f" {label}" for label in entries]
    if max(map(len, labels), default=0) > _LONGEST_LABEL * 0.75:
        per_row -= 1
    figure.legend(list(entries.values()), labels, loc="outside lower center", ncols=per_row)
    add_height(figure, 1.5 * font_size() * (math.ceil(len(labels) / per_row) - 1))


def tick_label(value: float, _position: object = None) -> str:
    """With its own suffix, because Matplotlib prints a shared factor over the axis's label."""
    for factor, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= factor:
            return f"{value / factor:g}{suffix}"
    return f"{value:g}"
