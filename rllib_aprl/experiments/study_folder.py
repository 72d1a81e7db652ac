"""What the folders of all studies share: a stored config, which a resume may adjust."""

from contextlib import suppress
from typing import ClassVar, Generic, Self

from rllib_aprl.config import load_config
from rllib_aprl.config.changes import changes, continued
from rllib_aprl.config.values import AnySection
from rllib_aprl.errors import InputError
from rllib_aprl.runs.work_folder import DEFAULT_PARENT, WorkFolder


class StudyFolder(WorkFolder, Generic[AnySection]):
    schema: type[AnySection]
    adjustable: ClassVar[tuple[str, ...]]  # the keys that alter nothing that has been done

    @classmethod
    def latest(cls, wanted: AnySection) -> Self:
        for folder in reversed(cls.below(DEFAULT_PARENT)):
            with suppress(InputError):  # another study's damage is no reason to stop
                if folder.resembles(wanted):
                    return folder
        raise InputError(
            f"No {cls.kind} under {DEFAULT_PARENT}/ has this config. Name one with --out."
        )

    def resembles(self, wanted: AnySection) -> bool:
        return not changes(self.config(), wanted.model_dump(), but=self.adjustable)

    def config(self) -> AnySection:
        self.record()  # refuses a newer format before its keys can look misspelt
        return load_config(self.config_file, (), self.schema)

    def continued_config(self, wanted: AnySection) -> AnySection:
        return continued(self.config(), wanted, self.adjustable, self.path)
