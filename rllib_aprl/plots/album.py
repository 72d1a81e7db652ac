"""Finds a folder's tables, and saves the figures that each gives."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from matplotlib.backends.backend_pdf import PdfPages

from rllib_aprl import files
from rllib_aprl.errors import InputError
from rllib_aprl.plots import curves, density, embedding, matrix, noise, style
from rllib_aprl.plots.style import Figures
from rllib_aprl.runs import Results
from rllib_aprl.runs.tables import read_table

TOPICS = ("matrix", "noise", "activations")


@dataclass(frozen=True)
class FigureSettings:
    format: str = "png"
    size: str = "page"
    band: str = "range"
    together: bool = False  # as the pages of one PDF


def draw_figures(
    results: Results, settings: FigureSettings, topics: Collection[str] = TOPICS
) -> list[Path]:
    """Returns the files written."""
    suffix = "" if settings.size == FigureSettings.size else f"_{settings.size}"
    with style.styled(settings.size):
        figures = _figures(results, settings.band, topics)
        if settings.together:
            return _bind(figures, results.figures / f"all{suffix}.pdf")
        paths = []
        for name, figure in figures:
            paths.append(results.figures / f"{name}{suffix}.{settings.format}")
            with files.file_aside(paths[-1]) as aside:
                figure.savefig(aside, format=settings.format)
        return paths


def _bind(figures: Figures, path: Path) -> list[Path]:
    pages = [figure for _, figure in figures]
    if not pages:
        return []
    with files.file_aside(path) as aside, PdfPages(aside) as book:
        for page in pages:
            book.savefig(page)
    return [path]


def _figures(results: Results, band: str, topics: Collection[str]) -> Figures:
    def training_curves(table: pd.DataFrame) -> Figures:
        return curves.training_curves(table, read_table(cells), band)

    # A report's own tables serve where there are no others.
    cells = results.matrix if read_table(results.matrix) is not None else results.report_matrix
    study = results.study if results.study.record.exists() else results.report_study
    sources: dict[str, list[tuple[Path, Callable[[pd.DataFrame], Figures]]]] = {
        "matrix": [
            (cells, matrix.heat_maps),
            (cells, matrix.win_rates),
            (results.curves, training_curves),
        ],
        "noise": [(stem, noise.noise_figures) for stem in results.noise_tables()],
        "activations": [
            (study.density, density.density_bars),
            (study.steps, density.density_distributions),
            (study.fits, density.search_maps),
            (study.over_training, density.density_over_training),
            (study.tsne, embedding.embedding_figures),
        ],
    }
    for stem, draw in (source for topic in topics for source in sources[topic]):
        if (table := read_table(stem)) is not None:
            try:
                yield from draw(table)
            except KeyError as error:
                raise InputError(
                    f"{stem}.parquet has no column {error}. Repeat the command that wrote it."
                ) from error
