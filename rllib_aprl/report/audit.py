"""The part of the page that gives an audit's verdict."""

from dataclasses import dataclass

from rllib_aprl.errors import InputError
from rllib_aprl.plots.queries import query_curves
from rllib_aprl.report.sections import PageFigure, first_picture
from rllib_aprl.runs import Results
from rllib_aprl.runs.tables import read_table
from rllib_aprl.scoring.verdict import Verdict


@dataclass(frozen=True)
class AuditSection:
    verdict: Verdict
    picture: PageFigure | None

    @classmethod
    def of(cls, verdict: Verdict, results: Results) -> "AuditSection":
        table = read_table(results.queries)
        try:
            return cls(verdict, None if table is None else first_picture(query_curves, table))
        except KeyError as error:
            raise InputError(
                f"{results.queries}.parquet has no column {error}. Run audit with --resume."
            ) from error
