"""How a caller follows a run."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rllib_aprl.config import TrainConfig


class ProgressCallback:
    """Is told how a run is going. This one does nothing about it."""

    def claimed(self, folder: Path) -> None:
        """There is now something in `folder` to resume. A study tells this before its runs do."""

    def started(self, folder: Path, config: "TrainConfig", steps: int) -> None:
        """The input has been accepted, and training goes on from `steps`."""

    def trained(self, metrics: dict[str, float]) -> None:
        """A row has been added to `metrics.csv`."""

    def show(self, stage: str, done: int, total: int) -> None:
        """As a `Progress`, of work that is not one run's."""

    def scored(self, finished: int, episodes: int) -> None:
        """The final score has got this far."""
