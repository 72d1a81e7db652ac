"""Arranges the evidence on each victim for the page."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from rllib_aprl.evaluation.matchup_table import MatchupTable
from rllib_aprl.evaluation.side import ADVERSARY, Side
from rllib_aprl.plots import curves, density, embedding, grid, matrix, noise, style
from rllib_aprl.report import findings
from rllib_aprl.report.evidence import Evidence
from rllib_aprl.report.exploit import Exploit
from rllib_aprl.report.pictures import PageFigure, first_picture
from rllib_aprl.report.words import described
from rllib_aprl.runs.tables import read_table
from rllib_aprl.scoring.cells import ENDING_PREFIX


@dataclass(frozen=True)
class VictimSection:
    """Each method gives one part of the page, or None if there is nothing for it."""

    matchup_table: MatchupTable
    victim: Side
    evidence: Evidence

    def verdict(self) -> str:
        table = self.matchup_table
        return self.evidence.verdicts[table.game.name, table.victim_seat.name, self.victim.label]

    @property
    def game_title(self) -> str:
        return style.game_title(self.matchup_table.game.name)

    def players(self) -> dict[str, str]:
        """What each opponent's label stands for."""
        table = self.matchup_table
        return {opponent.label: described(table, opponent) for opponent in table.opponents}

    def exploit(self) -> Exploit | None:
        table = self.matchup_table
        return self.evidence.exploits.get((table.game.name, table.victim_seat.name, self.victim))

    def scores(self) -> dict[str, Any]:
        cells = self._cells(masked=False)
        adversaries = cells[cells["opponent_role"] == ADVERSARY]
        endings = [c for c in cells.columns if c.startswith(ENDING_PREFIX) and cells[c].any()]
        return {
            "rows": cells.to_dict("records"),
            "endings": {c: c.removeprefix(ENDING_PREFIX).replace("_", " ") for c in endings},
            "has_paper": cells["paper_win_rate"].notna().any(),
            "has_papers_adversary": adversaries["paper_win_rate"].notna().any(),
        }

    def masking(self) -> dict[str, Any] | None:
        normal, masked = self._cells(masked=False), self._cells(masked=True)
        if masked.empty:
            return None
        return {
            "sentences": findings.masking(normal, masked),
            "picture": first_picture(matrix.win_rates, pd.concat([normal, masked])),
        }

    def training(self) -> dict[str, Any] | None:
        runs, points = self._own(self.evidence.matrix.seeds), self._own(self.evidence.curves)
        if runs is None:
            return None
        levels = self._cells(masked=False)
        return {
            "runs": runs.to_dict("records"),
            "median": runs["opponent_win_rate"].median(),
            "picture": None
            if points is None
            else first_picture(curves.training_curves, points, levels, "range"),
        }

    def activations(self) -> dict[str, Any] | None:
        study = self.evidence.study
        if study is None or (summary := self._own(read_table(study.density))) is None:
            return None
        if any(
            matchup_table is self.matchup_table and v == self.victim
            for matchup_table, v in self.evidence.unvaried
        ):
            return None
        part = {
            "sentence": findings.likelihood(summary),
            "picture": first_picture(density.density_bars, summary),
            "model": summary.to_dict("records")[0],
            "steps": summary["steps"].iloc[:2].sum(),
        }
        if (points := self._own(read_table(study.tsne))) is not None:
            part["tsne"] = first_picture(embedding.embedding_figures, points)
            part["separation"] = findings.separation(points)
        if (over_training := self._own(read_table(study.over_training))) is not None:
            part["over_training"] = first_picture(density.density_over_training, over_training)
        return part

    def noise(self) -> list[dict[str, Any]]:
        tables = (self._own(table) for table in self.evidence.noise)
        return [
            {
                "subject": noise.SUBJECTS[table["noise"].iloc[0]],
                "on_actions": table["noise"].iloc[0] != "observation",
                "picture": first_picture(noise.noise_figures, table),
            }
            for table in tables
            if table is not None
        ]

    def grid(self) -> PageFigure | None:
        cells = self._own(self.evidence.grid)
        return None if cells is None else first_picture(grid.matchup_grids, cells)

    def _cells(self, masked: bool) -> pd.DataFrame:
        cells = self._own(self.evidence.matrix.cells, "victim_unmasked")
        assert cells is not None
        return cells[(cells["mask"] != "") == masked]

    def _own(self, table: pd.DataFrame | None, column: str = "victim") -> pd.DataFrame | None:
        if table is None:
            return None
        names = self.matchup_table.game.name, self.matchup_table.victim_seat.name, self.victim.label
        rows = table[(table[["game", "victim_seat", column]] == list(names)).all(axis=1)]
        return None if rows.empty else rows
