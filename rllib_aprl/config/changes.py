"""How a config that is asked for differs from a stored one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rllib_aprl.config.loading import flatten, validate
from rllib_aprl.config.values import AnySection, Section
from rllib_aprl.errors import InputError


def changes(stored: Section, wanted: Mapping[str, Any], but: tuple[str, ...] = ()) -> list[str]:
    """In words, leaving out the top-level keys in `but`."""
    was = dict(flatten(stored.model_dump()))
    return [
        f"{key} from {was.get(key)} to {value}"
        for key, value in flatten(wanted)
        if value not in (was.get(key), {}) and key.partition(".")[0] not in but
    ]


def differences(before: Section, after: Section, but: tuple[str, ...]) -> list[str]:
    """As `changes`, between two whole configs, so an entry that has been removed counts too."""
    gone = dict.fromkeys(key for key, value in flatten(before.model_dump()) if value != {})
    return changes(before, gone | dict(flatten(after.model_dump())), but)


def continued(
    stored: AnySection, wanted: AnySection, adjustable: tuple[str, ...], folder: Path
) -> AnySection:
    """`stored`, changed only where `wanted` says something, which must be `adjustable`."""
    stated, settings = (config.model_dump(exclude_unset=True) for config in (wanted, stored))
    if forbidden := changes(stored, stated, but=adjustable):
        raise InputError(
            f"Resuming {folder} cannot change {', '.join(forbidden)}. Start anew, or resume it as "
            "it was: give only --out and --resume."
        )
    for key in stated.keys() & adjustable:
        is_section = isinstance(stated[key], dict)
        settings[key] = settings.get(key, {}) | stated[key] if is_section else stated[key]
    return validate(type(stored), settings, str(folder))
