"""One self-contained HTML page on a run, a folder of runs or an evaluation."""

from rllib_aprl.report.evidence import Budget
from rllib_aprl.report.page import write_report, write_seats_page

__all__ = ["Budget", "write_report", "write_seats_page"]
