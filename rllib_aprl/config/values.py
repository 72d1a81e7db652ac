"""Field types that accept values as people type them."""

import re
from decimal import Decimal
from typing import Annotated, Any

from pydantic import BeforeValidator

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


Whole = Annotated[int, BeforeValidator(_read_number)]
Real = Annotated[float, BeforeValidator(_read_number)]
AnyCase = BeforeValidator(_lower_case)
Weights = Annotated[dict[str, Real], BeforeValidator(empty_as_mapping)]
AllAsNone = BeforeValidator(lambda value: None if _lower_case(value) == "all" else value)
