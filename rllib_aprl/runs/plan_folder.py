"""The folder of `plan`: what lies where."""

from pathlib import Path
from typing import Any

from rllib_aprl.config.planning import PlanConfig
from rllib_aprl.runs.results import Results
from rllib_aprl.runs.work_folder import WorkFolder

RETURNS = "returns"


def trajectory_name(episode: int) -> str:
    return f"episode_{episode:06d}.npz"


class PlanFolder(WorkFolder[PlanConfig]):
    kind = "plan"
    format_version = 1
    schema = PlanConfig
    adjustable = "episodes", "video", "resources"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.returns = Results(path).scores / RETURNS
        self.trajectories = path / "trajectories"

    def video(self, episode: int) -> Path:
        return (Results(self.path).videos / trajectory_name(episode)).with_suffix(".mp4")

    def rows(self) -> list[dict[str, Any]]:
        """One for each episode that has been played to its end."""
        from rllib_aprl.runs.tables import read_table  # pyarrow is slow to load

        table = read_table(self.returns)
        return [] if table is None else table.to_dict("records")
