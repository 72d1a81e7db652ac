"""A CSV file that grows as training goes, and can be wound back to a checkpoint."""

import csv
import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from rllib_aprl.errors import InputError


class StepLog:
    """Rows in order of their `steps` column."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def append(self, rows: Sequence[Mapping[str, Any]]) -> None:
        """The file's header decides the columns; the first row ever written decides the header."""
        if not rows:
            return
        header = self._header()
        with self.path.open("a", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(
                file, header or list(rows[0]), extrasaction="ignore", lineterminator="\n"
            )
            if not header:
                writer.writeheader()
            writer.writerows({key: _cell(value) for key, value in row.items()} for row in rows)

    def rewind(self, steps: int) -> dict[str, str] | None:
        """Drop the rows after `steps`, and a line cut short by a crash. Returns the last row."""
        if not self.path.exists():
            return None
        size, last = 0, None
        for line, row in self._whole_lines():
            if row is not None and int(row["steps"]) > steps:
                break
            size, last = size + len(line), row
        with self.path.open("r+b") as file:
            file.truncate(size)
        return last

    def rows(self) -> Iterator[dict[str, str]]:
        if self.path.exists():
            yield from (row for _, row in self._whole_lines() if row is not None)

    def last_row(self) -> dict[str, str] | None:
        return next(iter(deque(self.rows(), maxlen=1)), None)

    def _header(self) -> list[str]:
        if not self.path.exists():
            return []
        with self.path.open(encoding="utf-8-sig", newline="") as file:
            return next(csv.reader(file), [])

    def _whole_lines(self) -> Iterator[tuple[bytes, dict[str, str] | None]]:
        """Each line with its row; the header has none."""
        header = self._header()
        with self.path.open("rb") as file:
            for number, line in enumerate(file):
                if not line.endswith(b"\n"):
                    return
                if number == 0:
                    yield line, None
                    continue
                cells = next(csv.reader([line.decode(errors="replace")]))
                row = dict(zip(header, cells, strict=False))
                if not row.get("steps", "").isdecimal():
                    raise InputError(
                        f"{self.path}, line {number + 1}, has no count in its steps column. "
                        "Restore the file as it was written, or move it away."
                    )
                yield line, row


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.8g}"
    return value
