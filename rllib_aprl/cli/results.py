"""What the evaluation commands have in common: finding what they are about, and showing tables."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rllib_aprl.cli.output import print_json

if TYPE_CHECKING:
    from pandas import DataFrame

    from rllib_aprl.evaluation.targets import Evaluation


def evaluation_of(
    targets: Sequence[str],
    victims: Sequence[str] | None,
    opponents: Sequence[str] | None,
    victim_seat: str | None,
    out: Path | None,
) -> "Evaluation":
    from rllib_aprl.evaluation.targets import find_evaluation

    return find_evaluation(
        targets, victims=victims or (), opponents=opponents or (), victim_seat=victim_seat, out=out
    )


def draw(evaluation: "Evaluation", topic: str, figure_format: str) -> None:
    from rllib_aprl.plots import FigureSettings, draw_figures

    draw_figures(evaluation.results, FigureSettings(format=figure_format), [topic])


def print_tables(evaluation: "Evaluation", tables: Mapping[str, "DataFrame | None"]) -> None:
    """As one JSON object, in which a missing number is null."""
    record: dict[str, Any] = {"folder": str(evaluation.results.path)}
    for name, table in tables.items():
        record[name] = [] if table is None else json.loads(table.to_json(orient="records"))
    print_json(record)
