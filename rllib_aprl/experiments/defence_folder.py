"""A defence study's folder."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from rllib_aprl.config import load_config
from rllib_aprl.config.changes import changes, continued
from rllib_aprl.config.defence import DefenceConfig
from rllib_aprl.errors import InputError
from rllib_aprl.runs.work_folder import DEFAULT_PARENT, WorkFolder

# What may change when a study is resumed, since none alters a stage that is done.
_ADJUSTABLE = ("defences", "rounds", "resources", "scoring")


class DefenceFolder(WorkFolder):
    kind = "defence"
    format_version = 1

    @classmethod
    def latest(cls, wanted: DefenceConfig) -> "DefenceFolder":
        for folder in reversed(cls.below(DEFAULT_PARENT)):
            with suppress(InputError):  # another study's damage is no reason to stop
                if not changes(folder.config(), wanted.model_dump(), but=_ADJUSTABLE):
                    return folder
        raise InputError(
            f"No defence under {DEFAULT_PARENT}/ has this config. Name one with --out."
        )

    @property
    def adversary(self) -> Path:
        """The study's copy of the one that it was given."""
        return self.path / "adversary"

    def stage(self, name: str) -> Path:
        return self.path / "stages" / name

    def config(self, overrides: Sequence[str] = ()) -> DefenceConfig:
        self.record()  # refuses a newer format before its keys can look misspelt
        return load_config(self.config_file, overrides, DefenceConfig)

    def continued_config(self, wanted: DefenceConfig) -> DefenceConfig:
        return continued(self.config(), wanted, _ADJUSTABLE, self.path)

    def check_victim(self, fingerprint: str) -> None:
        if self.begun and fingerprint != self.record().get("victim_fingerprint"):
            raise InputError(
                f"The victim is no longer the one that {self.path} began with. Put the original "
                "back, or start a new study."
            )
