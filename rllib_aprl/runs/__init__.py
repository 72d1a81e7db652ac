"""Creating, finding and reading run folders."""

from rllib_aprl.runs.checkpoints import Checkpoint
from rllib_aprl.runs.folder import (
    DEFAULT_PARENT,
    POLICY_FOLDER,
    RunFolder,
    enclosing_run,
    is_run,
    runs_below,
)

__all__ = [
    "DEFAULT_PARENT",
    "POLICY_FOLDER",
    "Checkpoint",
    "RunFolder",
    "enclosing_run",
    "is_run",
    "runs_below",
]
