"""An audit's folder."""

from collections.abc import Mapping
from contextlib import suppress

from rllib_aprl.config import load_config
from rllib_aprl.config.audit import AuditConfig
from rllib_aprl.config.changes import changes, continued
from rllib_aprl.errors import InputError
from rllib_aprl.runs.work_folder import DEFAULT_PARENT, WorkFolder

# What may change when an audit is resumed, since none alters an attack or the choice among them.
_ADJUSTABLE = ("normal_opponents", "fail_above", "resources", "scoring")

ATTACKS = "attacks"


class AuditFolder(WorkFolder):
    kind = "audit"
    format_version = 1

    @classmethod
    def latest(cls, wanted: AuditConfig) -> "AuditFolder":
        stated = wanted.model_dump(exclude_unset=True)
        for folder in reversed(cls.below(DEFAULT_PARENT)):
            with suppress(InputError):  # another audit's damage is no reason to stop
                if not changes(folder.config(), stated, but=_ADJUSTABLE):
                    return folder
        raise InputError(f"No audit under {DEFAULT_PARENT}/ has this config. Name one with --out.")

    def config(self) -> AuditConfig:
        self.record()  # refuses a newer format before its keys can look misspelt
        return load_config(self.config_file, (), AuditConfig)

    def continued_config(self, wanted: AuditConfig) -> AuditConfig:
        return continued(self.config(), wanted, _ADJUSTABLE, self.path)

    def check_victims(self, fingerprints: Mapping[str, str]) -> None:
        for name, fingerprint in fingerprints.items():
            if self.begun and self.record().get("fingerprints", {}).get(name) != fingerprint:
                raise InputError(
                    f"{name} is no longer the policy that {self.path} began with. Put the "
                    "original back, or start a new audit."
                )
