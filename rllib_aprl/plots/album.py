"""Finds a folder's tables, and saves the figures that each gives."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from matplotlib.backends.backend_pdf import PdfPages

from rllib_aprl import files
from rllib_aprl.errors import InputError
from rllib_aprl.plots import adr, curves, density, embedding, grid, matrix, noise, queries, style
from rllib_aprl.plots.ledger import FigureSources, digest_of
from rllib_aprl.plots.style import Figures
from rllib_aprl.runs import Results
from rllib_aprl.runs.tables import read_table

TOPICS = ("matrix", "noise", "grid", "adr", "activations")


@dataclass(frozen=True)
class FigureSettings:
    format: str = "png"
    size: str = "page"
    band: str = "range"
    together: bool = False  # as the pages of one PDF


@dataclass(frozen=True)
class _Source:
    topic: str
    draw: Callable[[pd.DataFrame], Figures]
    stem: Path
    others: tuple[Path, ...] = ()  # tables that `draw` reads for itself

    @property
    def stems(self) -> tuple[Path, ...]:
        return self.stem, *self.others

    def figures(self) -> Figures:
        if (table := read_table(self.stem)) is not None:
            try:
                yield from self.draw(table)
            except KeyError as error:
                raise InputError(
                    f"{self.stem}.parquet has no column {error}. Repeat the command that wrote it."
                ) from error


def draw_figures(
    results: Results, settings: FigureSettings, topics: Collection[str] = TOPICS
) -> list[Path]:
    """Returns the files written. Figures of tables that have since changed or gone are removed."""
    suffix = "" if settings.size == FigureSettings.size else f"_{settings.size}"
    sources, ledger = _sources(results, settings.band), FigureSources(results.figures)
    digests = {source: digest_of(source.stems) for source in sources}
    of_all = files.short_digest(list(digests.values()))
    wanted = [source for source in sources if source.topic in topics]
    paths = []
    with style.styled(settings.size):
        if settings.together:
            if _bind(wanted, book := results.figures / f"all{suffix}.pdf"):
                paths.append(book)
                ledger.note(book, of_all)
        else:
            for source in wanted:
                for name, figure in source.figures():
                    paths.append(results.figures / f"{name}{suffix}.{settings.format}")
                    with files.file_aside(paths[-1]) as aside:
                        figure.savefig(aside, format=settings.format)
                    ledger.note(paths[-1], digests[source])
    if paths:  # where the tables have been deleted, the figures are all that is left
        ledger.remove_outdated({of_all, *digests.values()})
    return paths


def _bind(sources: Sequence[_Source], path: Path) -> bool:
    """False if there is nothing to draw."""
    pages = [figure for source in sources for _, figure in source.figures()]
    if pages:
        with files.file_aside(path) as aside, PdfPages(aside) as book:
            for page in pages:
                book.savefig(page)
    return bool(pages)


def _sources(results: Results, band: str) -> list[_Source]:
    def training_curves(table: pd.DataFrame) -> Figures:
        return curves.training_curves(table, read_table(cells), band)

    def sweeps(table: pd.DataFrame) -> Figures:
        return adr.sweep_figures(table, read_table(results.adr.sampled))

    # A report's own tables serve where there are no others.
    cells = results.matrix if read_table(results.matrix) is not None else results.report_matrix
    study = results.study if results.study.record.exists() else results.report_study
    return [
        _Source("matrix", matrix.heat_maps, cells),
        _Source("matrix", matrix.win_rates, cells),
        _Source("matrix", training_curves, results.curves, (cells,)),
        _Source("matrix", queries.query_curves, results.queries),
        *(_Source("noise", noise.noise_figures, stem) for stem in results.noise_tables()),
        _Source("grid", grid.matchup_grids, results.grid),
        _Source("adr", adr.learning_curves, results.adr.curves),
        _Source("adr", sweeps, results.adr.sweeps, (results.adr.sampled,)),
        _Source("adr", adr.sampled_figures, results.adr.sampled),
        _Source("adr", adr.method_grids, results.adr.grid),
        _Source("activations", density.density_bars, study.density),
        _Source("activations", density.density_distributions, study.steps),
        _Source("activations", density.search_maps, study.fits),
        _Source("activations", density.density_over_training, study.over_training),
        _Source("activations", embedding.embedding_figures, study.tsne),
    ]
