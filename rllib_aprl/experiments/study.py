"""What every study does before its own work: finding the one to resume, and opening its folder."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from rllib_aprl.config.changes import differences
from rllib_aprl.config.values import AnySection
from rllib_aprl.evaluation.run_scores import check_unchanged
from rllib_aprl.evaluation.stored_names import check_links, check_stored, texts_in
from rllib_aprl.runs import RunFolder
from rllib_aprl.runs.job_folder import JobFolder
from rllib_aprl.training.run.progress_callback import ProgressCallback

Folder = TypeVar("Folder", bound=JobFolder[Any])

_RUN_DEPTH = 7  # a sweep's defences/NAME/stages/STAGE/audit/attacks/RUN

_logger = logging.getLogger(__name__)


def resumed(
    kind: type[JobFolder[AnySection]], wanted: AnySection, out: Path | None
) -> tuple[Path, AnySection]:
    """The study to go on with, and its config. Nothing that its runs met may have changed."""
    folder = kind.to_resume(out) if out else kind.latest(kind.identity(wanted))
    config, typed = folder.continued_config(wanted), list(texts_in(wanted.model_dump()))
    check_stored(config, folder.path, typed)
    check_links(folder.path)
    for run in RunFolder.below(folder.path, _RUN_DEPTH):
        check_stored(run.config(), run.path, typed)
        check_unchanged(run)
    return folder.path, config


@contextmanager
def running(
    kind: type[Folder],
    config: Any,
    facts: Mapping[str, Any],
    name: str,
    out: Path | None,
    resume: bool,
    callback: ProgressCallback,
) -> Iterator[Folder]:
    """Call once the input has been checked. Without `out`, the folder is called after `name`."""
    with kind.opened(out, name, resume, facts) as folder:
        if resume and (changed := differences(folder.recorded_config(), config, but=())):
            _logger.info("Changing %s.", ", ".join(changed))
        with folder.working(config, facts):
            callback.claimed(folder.path)
            yield folder
