"""Creating, finding and reading run folders."""

from rllib_aprl.runs.checkpoints import Checkpoint
from rllib_aprl.runs.folder import (
    POLICY_FOLDER,
    RunFolder,
    enclosing_run,
    is_run,
)
from rllib_aprl.runs.job_folder import DEFAULT_PARENT
from rllib_aprl.runs.results import Results

__all__ = [
    "DEFAULT_PARENT",
    "POLICY_FOLDER",
    "Checkpoint",
    "Results",
    "RunFolder",
    "enclosing_run",
    "is_run",
]
