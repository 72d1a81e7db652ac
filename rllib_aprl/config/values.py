"""Field types, and a base for sections, that accept values as people type them."""

import json
import re
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,3})?) ?([km]?)", re.IGNORECASE)
_MULTIPLIERS = {"": 1, "k": 10**3, "m": 10**6}


def _read_number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    if not isinstance(value, str):
        return value
    if not (parts := _NUMBER.fullmatch(value.strip().replace("_", ""))):
        raise ValueError("should be a number, written like 20000, 20e6, 20M or 0.0003")
    return Decimal(parts[1]) * _MULTIPLIERS[parts[2].lower()]


def _lower_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def empty_as_mapping(value: Any) -> Any:
    """A section whose lines are all commented out reads as null."""
    return {} if value is None else value


def as_overrides(**options: object) -> list[str]:
    """Those of a command's options that are given, as `key=value`."""

    def written(value: object) -> object:
        is_list = isinstance(value, list)
        return json.dumps(value, ensure_ascii=False, default=str) if is_list else value

    given = {k: v for k, v in options.items() if v is not None and v is not False and v != []}
    return [f"{key}={written(value)}" for key, value in given.items()]


Whole = Annotated[int, BeforeValidator(_read_number)]
Real = Annotated[float, BeforeValidator(_read_number)]
AnyCase = BeforeValidator(_lower_case)
Weights = Annotated[dict[str, Real], BeforeValidator(empty_as_mapping)]
AllAsNone = BeforeValidator(lambda value: None if _lower_case(value) == "all" else value)
NoneAsNone = BeforeValidator(lambda value: None if _lower_case(value) == "none" else value)
Name = Annotated[str, AnyCase]
Share = Annotated[Real, Field(ge=0, le=1)]
Positive = Annotated[Real, Field(gt=0)]
Count = Annotated[Whole, Field(ge=1)]
Width = Annotated[Whole, Field(ge=1, le=4096)]
Widths = Annotated[tuple[Width, ...], Field(max_length=8)]
# What an attack seeks: to win most often, or to lower the victim's mean return.
Measure = Literal["wins", "return"]
# `linear` ends at 0. `step` multiplies by 0.8 every 400 updates.
Schedule = Annotated[Literal["constant", "linear", "after_search", "step"], AnyCase]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    # Those that a run of an earlier release does not have. It ran as their defaults here do.
    later_keys: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _read_earlier_release(cls, settings: Any) -> Any:
        """A run stores every key, so what it lacks must not be taken for left to the recipe."""
        if not (cls.later_keys and isinstance(settings, dict)):
            return settings
        missing = cls.model_fields.keys() - settings.keys()
        stored = missing.issubset(cls.later_keys)
        return settings | {key: cls.model_fields[key].default for key in missing if stored}

    stored_in_full: ClassVar[bool] = True  # with its defaults spelt out

    @model_validator(mode="before")
    @classmethod
    def _read_empty(cls, settings: Any) -> Any:
        return empty_as_mapping(settings)


AnySection = TypeVar("AnySection", bound=Section)


def completed(section: AnySection) -> AnySection:
    """A copy in which every key counts as set, in its sections too."""
    values = {k: completed(v) if isinstance(v, Section) else v for k, v in section}
    return section.model_construct(set(values), **values)


def revised(section: AnySection, **changes: Any) -> AnySection:
    """A copy with `changes`, unchecked. What was left unset still counts as unset."""
    return section.model_construct(section.model_fields_set, **(vars(section) | changes))
