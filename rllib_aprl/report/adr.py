"""The page of an ADR study, from its saved tables alone."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from rllib_aprl import files, machine
from rllib_aprl.config import dump_config, load_config
from rllib_aprl.config.adr import AdrConfig
from rllib_aprl.errors import InputError
from rllib_aprl.plots import adr, style
from rllib_aprl.plots.style import Figures
from rllib_aprl.report.page import Report, templates
from rllib_aprl.report.pictures import PageFigure, first_picture
from rllib_aprl.runs import Results
from rllib_aprl.runs.job_folder import CONFIG_FILE
from rllib_aprl.runs.tables import read_table
from rllib_aprl.scoring.methods import merit

_PLACES = {
    "reference": "In the reference physics",
    "whole range": "Over the whole range",
    "hard range": "In the hard range",
    "grid": "Over the grid",
}
_RIVALS = {
    "original": "the original",
    "uniform": "uniform randomisation",
    "reference": "reference-only training",
    "oracle": "the oracle",
}
_ONE_RUN = "With one run of each method, these intervals say nothing of another seed."


def write_adr_report(results: Results) -> Report:
    stems = results.adr
    summary, curves, sweeps, sampled = [
        read_table(stem) for stem in (stems.summary, stems.curves, stems.sweeps, stems.sampled)
    ]
    unfinished = f"{results.path} lacks some of its tables. Run adr with --resume."
    if summary is None or curves is None or sweeps is None or sampled is None:
        raise InputError(unfinished)
    grid = read_table(stems.grid)
    try:
        sentences = verdicts(summary)
        page = templates().get_template("adr.html")
        text = page.render(
            title=results.path.resolve().name,
            first=summary.iloc[0],
            measure=adr.MEASURES[summary["measure"].iloc[0]][0],
            verdicts=sentences,
            tests=summary["test"].unique(),
            rows=summary_rows(summary),
            grid=None if grid is None else first_picture(adr.method_grids, grid),
            curves=first_picture(adr.learning_curves, curves),
            sweeps=_by_dimension(adr.sweep_figures, sweeps, sampled),
            discriminates=sweeps["discriminator"].notna().any(),
            sampled=_by_dimension(adr.sampled_figures, sampled),
            game=style.game_title(summary["game"].iloc[0]),
            config=dump_config(load_config(results.path / CONFIG_FILE, (), AdrConfig)),
            versions=machine.versions(),
        )
    except KeyError as error:
        raise InputError(f"{unfinished} A column is missing: {error}.") from error
    files.write_bytes(results.report, text.encode(errors="replace"))
    return Report(results.report, sentences, [])


def summary_rows(summary: pd.DataFrame) -> dict[str, list[dict[str, str]]]:
    """By the method's name, its result in each test, in words."""
    rows: dict[str, list[dict[str, str]]] = {}
    for row in summary.to_dict("records"):
        solved = row["runs_solved"]
        rows.setdefault(adr.METHODS[row["method"]][0], []).append(
            {
                "mean": _number(row, "mean"),
                "interval": _interval(row, "low", "high"),
                "solved": "" if math.isnan(solved) else f"{solved:.0f} of {row['runs']} solved",
            }
        )
    return rows


def verdicts(summary: pd.DataFrame) -> list[str]:
    """A method counts as better only if the interval of the difference leaves out 0."""
    sentences = [
        f"{_PLACES[test]}, ADR is {'; '.join(map(_standing, rivals.to_dict('records')))}."
        for test, rivals in summary.dropna(subset="adr_lead").groupby("test", sort=False)
    ]
    alone = [_ONE_RUN] if sentences and summary.query("method == 'adr'")["runs"].max() == 1 else []
    return [*sentences, *alone, *_on_sampling(summary)]


def _standing(row: dict[str, Any]) -> str:
    ends = [merit(row["measure"]) * row[end] for end in ("lead_low", "lead_high")]
    word = "better than" if min(ends) > 0 else "worse than" if max(ends) < 0 else None
    lead = f"{_number(row, 'adr_lead', '+')}, {_interval(row, 'lead_low', 'lead_high', '+')}"
    return f"{word or 'not clearly apart from'} {_RIVALS[row['method']]} ({lead})"


def _on_sampling(summary: pd.DataFrame) -> Iterator[str]:
    shares = summary.groupby("method")["trained_in_hard_range"].first().dropna()
    if "adr" in shares:
        uniform = f", and uniform randomisation {shares.get('uniform', 0):.0%}"
        yield (
            f"In the second half of training, ADR played {shares['adr']:.0%} of its episodes in "
            f"the hard range{uniform * ('uniform' in shares)}."
        )


def _number(row: dict[str, Any], column: str, sign: str = "") -> str:
    _, factor, form = adr.MEASURES[row["measure"]]
    return f"{factor * row[column]:{sign}z{form}}"


def _interval(row: dict[str, Any], low: str, high: str, sign: str = "") -> str:
    if math.isnan(row[low]):
        return "no interval"
    return f"{_number(row, low, sign)} to {_number(row, high, sign)}"


def _by_dimension(draw: Callable[..., Figures], table: Any, *others: Any) -> list[PageFigure]:
    by_dimension = table.groupby("dimension", sort=False)
    return [first_picture(draw, rows, *others) for _, rows in by_dimension]
