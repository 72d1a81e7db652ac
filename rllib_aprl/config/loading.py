"""From a config's name and `key=value` overrides to a validated config, and back to YAML."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, get_args, overload

import yaml
from pydantic import BaseModel, ValidationError

from rllib_aprl import files
from rllib_aprl.config import yaml_text
from rllib_aprl.config.adr import AdrConfig
from rllib_aprl.config.audit import AuditConfig
from rllib_aprl.config.defence import RUN_KINDS, DefenceConfig
from rllib_aprl.config.planning import PlanConfig
from rllib_aprl.config.schema import TrainConfig
from rllib_aprl.config.sweep import SweepConfig, SweepSection
from rllib_aprl.config.values import AnySection, Section
from rllib_aprl.errors import InputError, suggestion

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries a copy of the repository's `configs/`; a checkout has only the original.
_IN_WHEEL = _PACKAGE / "shipped"
_SHIPPED = _IN_WHEEL if _IN_WHEEL.is_dir() else _PACKAGE.parents[1] / "configs"


# A study's shipped configs begin with its command's name. The others are `train`'s.
_STUDIES: dict[str, type[Section]] = {
    "plan": PlanConfig,
    "defend": DefenceConfig,
    "audit": AuditConfig,
    "sweep": SweepConfig,
    "adr": AdrConfig,
}


def shipped_configs(schema: type[Section] | None = None) -> dict[str, Path]:
    paths = sorted(_SHIPPED.rglob("*.yaml"), key=lambda path: (path.parent, path.stem))
    return {path.stem: path for path in paths if schema in (None, schema_of(path.stem))}


def shipped_choices(schema: type[Section]) -> str:
    """The names of a command's configs, by folder."""
    folders = groupby(shipped_configs(schema).values(), lambda path: path.parent)
    return "; ".join(
        f"({folder.name}) " * (folder != _SHIPPED) + ", ".join(path.stem for path in paths)
        for folder, paths in folders
    )


def schema_of(shipped: str) -> type[Section]:
    return _STUDIES.get(shipped.partition("_")[0], TrainConfig)


def find_config(name: str | Path, schema: type[Section] = TrainConfig) -> Path:
    """A file, or else a shipped config: `pool`, `pool.yaml`, or that below `configs/`."""
    path = Path(name).expanduser()
    if path.is_file():
        return path
    shipped = shipped_configs()
    stem = path.name.lower().removesuffix(".yaml").replace("-", "_")
    if stem in shipped and str(path.parent) in (
        ".",
        "configs",
        f"configs/{shipped[stem].parent.name}",
    ):
        return shipped[stem]
    hint = suggestion(stem, shipped_configs(schema))
    raise InputError(f"'{name}' is neither a config file nor a shipped config. {hint}")


@overload
def load_config(name: str | Path, overrides: Sequence[str] = ()) -> TrainConfig: ...
@overload
def load_config(
    name: str | Path, overrides: Sequence[str], schema: type[AnySection]
) -> AnySection: ...
def load_config(
    name: str | Path, overrides: Sequence[str] = (), schema: type[Section] = TrainConfig
) -> Section:
    path = find_config(name, schema)
    if path.resolve().is_relative_to(_SHIPPED) and schema_of(path.stem) is not schema:
        command = "train" if schema_of(path.stem) is TrainConfig else path.stem.partition("_")[0]
        choices = shipped_choices(schema)
        raise InputError(f"'{name}' is a config for `{command}`. This command takes: {choices}.")
    text = yaml_text.decode(files.read_limited(path, yaml_text.MAX_BYTES), str(path))
    settings = yaml_text.parse(text, str(path))
    if not isinstance(settings, dict):
        raise InputError(f"{path} must hold `key: value` lines, such as `game: SumoHumans`.")
    if dotted := next((key for key in settings if "." in key), None):
        section, _, rest = dotted.partition(".")
        raise InputError(f"{path}: write '{dotted}' as `{rest}:`, indented under `{section}:`.")
    if isinstance(overrides, str):
        overrides = [overrides]
    overridden = {_apply_override(settings, override): override for override in overrides}
    return validate(schema, settings, str(path), overridden)


def validate(
    schema: type[AnySection],
    settings: Mapping[str, Any],
    source: str,
    overridden: Mapping[str, str] | None = None,
) -> AnySection:
    """`overridden` has, by key, the overrides that a message should name in place of `source`."""
    try:
        return schema.model_validate(settings)
    except ValidationError as error:
        raise InputError(_explain(error, schema, source, overridden or {})) from error


def stored_settings(config: Section) -> dict[str, Any]:
    return config.model_dump(mode="json", exclude_unset=not config.stored_in_full)


def dump_config(config: Section) -> str:
    settings = stored_settings(config)
    return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True, width=math.inf)


def overridden_keys(overrides: Sequence[str]) -> list[str]:
    settings: dict[str, Any] = {}
    for override in overrides:
        _apply_override(settings, override)
    return [key for key, _ in flatten(settings)]


def set_key(settings: dict[str, Any], key: str, value: Any) -> None:
    """`key` is dotted. A mapping is merged into the section that is there."""
    *sections, last = key.split(".")
    for section in sections:
        if not isinstance(settings.get(section), dict):
            settings[section] = {}
        settings = settings[section]
    if isinstance(value, dict) and isinstance(settings.get(last), dict):
        value = settings[last] | value
    settings[last] = value


def flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every value under its dotted key."""
    for key, value in settings.items():
        if isinstance(value, dict) and value:
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def all_keys(schema: type[BaseModel] = TrainConfig) -> list[str]:
    keys = []
    for name, field in schema.model_fields.items():
        kinds = (field.annotation, *get_args(field.annotation))
        section = next((k for k in kinds if isinstance(k, type) and issubclass(k, Section)), None)
        is_list = isinstance(field.default, tuple)
        keys += (
            [f"{name}.{key}" for key in all_keys(section)] if section and not is_list else [name]
        )
    return keys


def _apply_override(settings: dict[str, Any], override: str) -> str:
    """Returns the key that was set."""
    key, equals, text = override.partition("=")
    key = key.strip().lower()
    if not equals or not key or key.count(".") >= yaml_text.MAX_DEPTH:
        raise InputError(f"'{override}' is not an override. Write key=value, as in steps=1e6.")
    # Only lists, mappings and null go through YAML, so that a path may hold ` #` or `: `.
    structured = text.strip().startswith(("[", "{")) or text.strip().lower() in ("null", "none")
    set_key(settings, key, yaml_text.parse(text, f"'{override}'") if structured else text)
    return key


def _explain(
    error: ValidationError, schema: type[Section], source: str, overridden: Mapping[str, str]
) -> str:
    # A misspelt key often causes a missing one, and is the more useful to report.
    problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    key = ".".join(part for part in problem["loc"] if isinstance(part, str))
    related = [
        text
        for name, text in overridden.items()
        if f"{name}.".startswith(f"{key}.") or key.startswith(f"{name}.")
    ]
    source = f"'{related[-1]}'" if related else source
    message = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if problem["type"] == "extra_forbidden":
        return f"{source}: unknown key '{key}'. {_nearest_key(key, schema)}"
    if problem["type"] == "missing":
        return f"{source}: '{key}' is missing. Add it, or give {key}=... on the command line."
    if problem["type"] == "model_type":
        example = next((name for name in all_keys(schema) if name.startswith(f"{key}.")), "entry")
        message = f"should be a section, with keys such as {example}"
    elif problem["type"] == "tuple_type":
        message = "should be a list, in square brackets and with commas between its items"
    elif problem["type"] == "too_short":
        message = "should list at least one item"
    if not key:
        return f"{message}."
    if problem["type"] == "value_error" and isinstance(problem["input"], dict):
        return f"{source}: {key}: {message}" + "." * (message[-1] not in ".?")
    given = "empty" if problem["input"] is None else repr(_as_typed(problem["input"])[:60])
    return f"{source}: {key} is {given}, but {message}."


def _as_typed(value: object) -> str:
    return f"[{', '.join(map(_as_typed, value))}]" if isinstance(value, list) else str(value)


def _nearest_key(key: str, schema: type[Section]) -> str:
    *section, name = key.split(".")
    if key in ("include", "includes", "extends", "import", "base"):
        return "A config cannot include another. Copy its keys, or vary it with key=value."
    if schema in (DefenceConfig, AuditConfig) and section and section[0] in RUN_KINDS:
        return _nearest_key(key.partition(".")[2], TrainConfig)
    if schema is DefenceConfig and key in TrainConfig.model_fields:
        return f"Put it under {' or '.join(RUN_KINDS)}, as in attack.{key}."
    if schema is AuditConfig and key in TrainConfig.model_fields:
        return f"Put it under attack, as in attack.{key}."
    if schema is TrainConfig and key in DefenceConfig.model_fields:
        return "It belongs to `rllib_aprl defend`."
    if schema is TrainConfig and (key == "sweep" or key in SweepSection.model_fields):
        return "It belongs to `rllib_aprl sweep`, in the section `sweep`."
    if schema is TrainConfig and key in AdrConfig.model_fields:
        return "It belongs to `rllib_aprl adr`."
    elsewhere = [known for known in all_keys(schema) if known.endswith(f".{name}")]
    if elsewhere:
        return f"Did you mean {' or '.join(map(repr, elsewhere))}?"
    if section:
        prefix = ".".join(section) + "."
        siblings = [
            known.removeprefix(prefix) for known in all_keys(schema) if known.startswith(prefix)
        ]
        return suggestion(name, siblings)
    return suggestion(key, schema.model_fields)
