"""What the folders of all studies share: finding the one to resume, and checking that it may be."""

from contextlib import suppress
from pathlib import Path
from typing import Self

from rllib_aprl.config.changes import changes
from rllib_aprl.config.values import AnySection
from rllib_aprl.errors import InputError
from rllib_aprl.evaluation.run_scores import check_unchanged
from rllib_aprl.evaluation.stored_names import check_links, check_stored, texts_in
from rllib_aprl.runs import RunFolder
from rllib_aprl.runs.work_folder import DEFAULT_PARENT, WorkFolder

_RUN_DEPTH = 5  # a sweep's defences/NAME/stages/STAGE/RUN


class StudyFolder(WorkFolder[AnySection]):
    @classmethod
    def resumed(cls, wanted: AnySection, out: Path | None) -> tuple[Self, AnySection]:
        """With the config to go on with. Nothing that its runs trained with may have changed."""
        folder = cls.to_resume(out) if out else cls.latest(wanted)
        config, typed = folder.continued_config(wanted), list(texts_in(wanted.model_dump()))
        check_stored(config, folder.path, typed)
        check_links(folder.path)
        for run in RunFolder.below(folder.path, _RUN_DEPTH):
            check_stored(run.config(), run.path, typed)
            check_unchanged(run)
        return folder, config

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
        return not changes(self.recorded_config(), wanted.model_dump(), but=self.adjustable)
