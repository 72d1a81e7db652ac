"""The folders of the jobs that are more than one run: what a resume may change, and what lies
where."""

from pathlib import Path
from typing import Any

from rllib_aprl.config.adr import AdrConfig
from rllib_aprl.config.audit import AuditConfig
from rllib_aprl.config.defence import DefenceConfig
from rllib_aprl.config.planning import PlanConfig
from rllib_aprl.config.schema import ADJUSTABLE
from rllib_aprl.config.sweep import SweepConfig
from rllib_aprl.runs.folder import POLICY_FOLDER
from rllib_aprl.runs.job_folder import JobFolder
from rllib_aprl.runs.results import ATTACKS

RETURNS = "returns"


class AuditFolder(JobFolder[AuditConfig]):
    kind = "audit"
    schema = AuditConfig
    adjustable = "normal_opponents", "fail_above", "fail_below", "resources", "scoring"

    @classmethod
    def identity(cls, config: AuditConfig) -> dict[str, Any]:
        """The record has the defaults of the game's recipe written in."""
        return config.model_dump(exclude=set(cls.adjustable), exclude_unset=True)

    @property
    def attacks(self) -> Path:
        return self.path / ATTACKS

    def seat(self, name: str) -> "AuditFolder":
        """Where every seat is audited, each has a whole audit of its own."""
        return AuditFolder(self.path / f"seat_{name}")

    def of_seat(self, name: str) -> "AuditFolder":
        """The audit of that seat, whether it is the only one or not."""
        return self.seat(name) if self.seat(name).begun else self


class DefenceFolder(JobFolder[DefenceConfig]):
    kind = "defence"
    schema = DefenceConfig
    adjustable = "defences", "rounds", "resources", "scoring"

    @property
    def adversary(self) -> Path:
        """The study's copy of the one that it was given."""
        return self.path / "adversary"

    @property
    def policy(self) -> Path:
        """The hardened one."""
        return self.path / POLICY_FOLDER

    def audit(self, stage: str) -> AuditFolder:
        return AuditFolder(self.stage(stage) / "audit")

    @property
    def stages(self) -> Path:
        return self.path / "stages"

    def stage(self, name: str) -> Path:
        return self.stages / name


class SweepFolder(JobFolder[SweepConfig]):
    kind = "sweep"
    schema = SweepConfig
    # A trial that has begun refuses, for itself, a change of what it was given.
    adjustable = "sweep", *ADJUSTABLE

    @classmethod
    def identity(cls, config: SweepConfig) -> dict[str, Any]:
        return config.model_dump(exclude=set(ADJUSTABLE))

    @property
    def trials(self) -> Path:
        return self.path / "trials"


class AdrFolder(JobFolder[AdrConfig]):
    kind = "adr"
    schema = AdrConfig
    adjustable = "study", "evaluation", "resources", "scoring"

    @property
    def runs(self) -> Path:
        return self.path / "runs"


class PlanFolder(JobFolder[PlanConfig]):
    kind = "plan"
    schema = PlanConfig
    adjustable = "episodes", "video", "resources"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.returns = self.results.scores / RETURNS
        self.trajectories = path / "trajectories"

    def video(self, episode: int) -> Path:
        return (self.results.videos / trajectory_name(episode)).with_suffix(".mp4")

    def rows(self) -> list[dict[str, Any]]:
        """One for each episode that has been played to its end."""
        from rllib_aprl.runs.tables import read_table  # pyarrow is slow to load

        table = read_table(self.returns)
        return [] if table is None else table.to_dict("records")


def trajectory_name(episode: int) -> str:
    return f"episode_{episode:06d}.npz"
