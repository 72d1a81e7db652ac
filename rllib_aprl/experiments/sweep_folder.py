"""A sweep's folder."""

from pathlib import Path

from rllib_aprl.config.changes import changes
from rllib_aprl.config.schema import ADJUSTABLE
from rllib_aprl.config.sweep import SweepConfig
from rllib_aprl.experiments.study_folder import StudyFolder


class SweepFolder(StudyFolder[SweepConfig]):
    kind = "sweep"
    format_version = 1
    schema = SweepConfig
    # A trial that has begun refuses, for itself, a change of what it was given.
    adjustable = "sweep", *ADJUSTABLE

    @property
    def trials(self) -> Path:
        return self.path / "trials"

    def resembles(self, wanted: SweepConfig) -> bool:
        return not changes(self.recorded_config(), wanted.model_dump(), but=ADJUSTABLE)
