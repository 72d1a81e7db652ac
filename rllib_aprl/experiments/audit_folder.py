"""An audit's folder."""

from collections.abc import Mapping

from rllib_aprl.config import TrainConfig
from rllib_aprl.config.audit import AuditConfig
from rllib_aprl.config.changes import changes
from rllib_aprl.errors import InputError
from rllib_aprl.experiments.study_folder import StudyFolder
from rllib_aprl.runs import RunFolder
from rllib_aprl.runs.results import ATTACKS


class AuditFolder(StudyFolder[AuditConfig]):
    kind = "audit"
    format_version = 1
    schema = AuditConfig
    adjustable = ("normal_opponents", "fail_above", "resources", "scoring")

    def resembles(self, wanted: AuditConfig) -> bool:
        stated = wanted.model_dump(exclude_unset=True)
        return not changes(self.recorded_config(), stated, but=self.adjustable)

    def check_attacks(self, planned: Mapping[str, TrainConfig]) -> None:
        """Those that have begun must be the ones that the budget and the recipe call for."""
        for name, trial in planned.items():
            if (run := RunFolder(self.path / ATTACKS / name)).begun:
                stated = trial.model_dump(exclude_unset=True)
                if changed := changes(run.recorded_config(), stated, but=self.adjustable):
                    raise InputError(
                        f"{self.config_file} no longer fits {run.path}: it would change "
                        f"{', '.join(changed)}. Undo any edit, or start a new audit."
                    )

    def check_victims(self, fingerprints: Mapping[str, str]) -> None:
        for name, fingerprint in fingerprints.items():
            if self.begun and self.record().get("fingerprints", {}).get(name) != fingerprint:
                raise InputError(
                    f"{name} is no longer the policy that {self.path} began with. Put the "
                    "original back, or start a new audit."
                )
