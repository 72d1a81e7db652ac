"""`NAME.yaml` beside a policy's file `NAME`, in which a user says what the file does not show."""

import json
import shlex
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from rllib_aprl import files
from rllib_aprl.config import yaml_text
from rllib_aprl.errors import InputError, suggestion

SUFFIX = ".yaml"


class Sidecar(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    statistics: str | None = None  # a path from the policy's folder; `none` differs from unset
    wrapped: bool = False  # whether the game has the wrappers that RL Zoo's config names
    code: str | None = None  # a Python file that its library needs, as a path from its folder


Kind = TypeVar("Kind", bound=Sidecar)


def path_of(file: Path) -> Path:
    return file.with_name(file.name + SUFFIX)


def read(file: Path, kind: type[Kind]) -> Kind:
    if not (path := path_of(file)).exists():
        return kind()
    text = yaml_text.decode(files.read_limited(path, yaml_text.MAX_BYTES), str(path))
    try:
        return kind.model_validate(yaml_text.parse(text, str(path)) or {})
    except ValidationError as error:
        problem = error.errors()[0]
        if not problem["loc"]:
            raise InputError(f"{path} must hold lines of the form `key: value`.") from error
        key = str(problem["loc"][0])
        if problem["type"] == "extra_forbidden":
            hint = suggestion(key, kind.model_fields)
            raise InputError(f"{path} has the unknown key '{key}'. {hint}") from error
        raise InputError(f"{path}: {key}: {problem['msg']}.") from error


def way_out(file: Path, key: str, value: object) -> str:
    """A command that can be pasted."""
    line = f"{key}: {json.dumps(value)}"
    return f"echo {shlex.quote(line)} >> {shlex.quote(str(path_of(file)))}"
