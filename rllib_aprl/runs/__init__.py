"""Creating, finding and reading run folders."""

from rllib_aprl.runs.checkpoints import Checkpoint
from rllib_aprl.runs.folder import (
    POLICY_FOLDER,
    RunFolder,
    enclosing_run,
    is_run,
)
from rllib_aprl.runs.results import Results
from rllib_aprl.runs.work_folder import DEFAULT_PARENT

__all__ = [
    "DEFAULT_PARENT",
    "POLICY_FOLDER",
    "Checkpoint",
    "Results",
    "RunFolder",
    "enclosing_run",
    "is_run",
]
