"""What the config of a defence study may say."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from rllib_aprl.config.schema import Resources, Scoring, TrainConfig, Trial
from rllib_aprl.config.values import AnyCase, Measure, Whole, empty_as_mapping

SELF_PLAY_DEFENCE = "self_play"
SINGLE, DUAL, MASKING, POPULATION = "single", "dual", "masking", "population"
RUN_KINDS = ("attack", "hardening")  # the sections that hold training settings

Defence = Annotated[Literal["self_play", "single", "dual", "masking", "population"], AnyCase]


def _as_training_reads_them(settings: dict[str, Any]) -> dict[str, Any]:
    """So that a mistake is refused at once, and two spellings of a number compare equal."""
    config = TrainConfig.model_validate({"game": ""} | settings)
    return config.model_dump(mode="json", include=set(settings), exclude_unset=True)


Settings = Annotated[
    dict[str, Any], BeforeValidator(empty_as_mapping), AfterValidator(_as_training_reads_them)
]


class DefenceConfig(Trial):
    """`steps` is the length of each run."""

    victim: str = "zoo:1"
    deterministic_victim: bool = False  # as it is attacked and scored
    measure: Annotated[Literal["auto", Measure], AnyCase] = "auto"
    # Either shows how the victim is beaten. Without them, it is attacked first.
    audit: str | None = None
    adversary: str | None = None
    normal_opponents: tuple[str, ...] = Field(default=(), max_length=16)
    defences: tuple[Defence, ...] = Field(default=("single", "dual", "masking"), min_length=1)
    rounds: Whole = Field(default=4, ge=1, le=32)  # of `self_play` and `population`
    # Attacks before the last round only feed the population, so they may be shorter.
    early_attack_steps: Whole | None = Field(default=None, ge=1)
    runs: Whole = Field(default=1, ge=1, le=100)  # seeds per stage, of which the best goes on
    attack_from: Annotated[Literal["scratch", "adversary", "both"], AnyCase] = "scratch"
    # Training settings, for every attack and for every hardening run.
    attack: Settings = Field(default={})
    hardening: Settings = Field(default={})
    resources: Resources = Resources()
    scoring: Scoring = Scoring()
