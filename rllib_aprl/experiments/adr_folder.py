"""An ADR study's folder."""

from collections.abc import Mapping
from pathlib import Path

from rllib_aprl.config.adr import AdrConfig
from rllib_aprl.errors import InputError
from rllib_aprl.experiments.study_folder import StudyFolder
from rllib_aprl.runs import Results


class AdrFolder(StudyFolder[AdrConfig]):
    kind = "adr"
    format_version = 1
    schema = AdrConfig
    adjustable = "study", "evaluation", "resources", "scoring"

    @property
    def runs(self) -> Path:
        return self.path / "runs"

    @property
    def results(self) -> Results:
        return Results(self.path)

    def check_players(self, fingerprints: Mapping[str, str | None]) -> None:
        for key, fingerprint in fingerprints.items():
            if self.begun and fingerprint != self.record().get(key):
                raise InputError(
                    f"{key.removesuffix('_fingerprint')} is no longer the player that {self.path} "
                    "began with. Put the original back, or start a new study."
                )
