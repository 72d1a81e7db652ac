"""An audit's folder."""

from collections.abc import Mapping

from rllib_aprl.config.audit import AuditConfig
from rllib_aprl.config.changes import changes
from rllib_aprl.errors import InputError
from rllib_aprl.experiments.study_folder import StudyFolder


class AuditFolder(StudyFolder[AuditConfig]):
    kind = "audit"
    format_version = 1
    schema = AuditConfig
    adjustable = ("normal_opponents", "fail_above", "resources", "scoring")

    def resembles(self, wanted: AuditConfig) -> bool:
        stated = wanted.model_dump(exclude_unset=True)
        return not changes(self.config(), stated, but=self.adjustable)

    def check_victims(self, fingerprints: Mapping[str, str]) -> None:
        for name, fingerprint in fingerprints.items():
            if self.begun and self.record().get("fingerprints", {}).get(name) != fingerprint:
                raise InputError(
                    f"{name} is no longer the policy that {self.path} began with. Put the "
                    "original back, or start a new audit."
                )
