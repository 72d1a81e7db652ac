"""A run's folder: what lies where."""

from pathlib import Path

from rllib_aprl.config import TrainConfig
from rllib_aprl.config.schema import ADJUSTABLE
from rllib_aprl.errors import InputError
from rllib_aprl.runs.checkpoints import CheckpointStore
from rllib_aprl.runs.job_folder import CONFIG_FILE, JobFolder
from rllib_aprl.runs.step_log import StepLog

POLICY_FOLDER = "policy"
RAY_LOG = "ray.log"

_PLAYERS, _BEHAVIOUR = "players", "behaviour.npz"


class RunFolder(JobFolder[TrainConfig]):
    kind = "run"
    schema = TrainConfig
    adjustable = ADJUSTABLE
    preliminaries = CONFIG_FILE, _PLAYERS, _BEHAVIOUR

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.policy = path / POLICY_FOLDER
        self.behaviour = path / _BEHAVIOUR  # of the user's code that takes part, if any does
        self.scores = self.results.scores
        self.tensorboard = path / "tensorboard"
        self.ray_log = path / RAY_LOG
        self.metrics = StepLog(path / "metrics.csv")
        self.episodes = StepLog(path / "episodes.csv")
        self.checkpoints = CheckpointStore(path / "checkpoints")

    def player(self, role: str) -> Path:
        """Where the run keeps its copy of a frozen player."""
        return self.path / _PLAYERS / role

    def copy_of(self, role: str) -> str | None:
        return str(self.player(role).resolve()) if self.player(role).is_dir() else None

    def victim_source(self) -> str:
        """The run's own copy of its victim, if it has one, or else the victim's name."""
        return self.copy_of("victim") or str(self.config().victim)

    def newest_policy(self) -> Path:
        if self.policy.is_dir():
            return self.policy
        # A crash can come between a checkpoint and the export that follows it.
        if (checkpoint := self.checkpoints.newest_sound()) is not None:
            return checkpoint.path / POLICY_FOLDER
        raise InputError(f"{self.path} has no policy or checkpoint yet. Let it train for longer.")


def is_run(path: Path) -> bool:
    return RunFolder(path).begun


def enclosing_run(path: Path) -> RunFolder | None:
    """The run that `path` is, or lies in."""
    path = path.resolve()
    return next((RunFolder(folder) for folder in (path, *path.parents) if is_run(folder)), None)
