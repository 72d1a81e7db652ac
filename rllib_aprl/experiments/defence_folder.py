"""A defence study's folder."""

from pathlib import Path

from rllib_aprl.config.defence import DefenceConfig
from rllib_aprl.errors import InputError
from rllib_aprl.experiments.study_folder import StudyFolder


class DefenceFolder(StudyFolder[DefenceConfig]):
    kind = "defence"
    format_version = 1
    schema = DefenceConfig
    adjustable = "defences", "rounds", "resources", "scoring"

    @property
    def adversary(self) -> Path:
        """The study's copy of the one that it was given."""
        return self.path / "adversary"

    def stage(self, name: str) -> Path:
        return self.path / "stages" / name

    def check_victim(self, fingerprint: str) -> None:
        if self.begun and fingerprint != self.record().get("victim_fingerprint"):
            raise InputError(
                f"The victim is no longer the one that {self.path} began with. Put the original "
                "back, or start a new study."
            )
