"""Adds today's commands, options, config keys and Python names to `tests/released.json`.

python -m tools.record_interface
"""

import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer.main

import rllib_aprl
from rllib_aprl.cli.app import app
from rllib_aprl.config.loading import all_keys, schema_of, shipped_configs

RECORD = Path(__file__).parents[1] / "tests/released.json"


def commands(command: Any = None, path: str = "") -> Iterator[tuple[str, Any]]:
    """By the words that name them, groups included. The root has none."""
    command = command or typer.main.get_command(app)
    yield path, command
    for name, each in getattr(command, "commands", {}).items():
        yield from commands(each, f"{path} {name}".strip())


def interface() -> dict[str, set[str]]:
    found = {"shipped configs": set(shipped_configs())}
    for path, command in commands():
        spellings = (option for parameter in command.params for option in parameter.opts)
        found[f"rllib_aprl {path}".strip()] = {each for each in spellings if each.startswith("-")}
    for name in ("train", "audit", "defend", "sweep", "adr", "plan"):
        found[f"keys of {name}"] = set(all_keys(schema_of(name)))
    for name in rllib_aprl.__all__:
        found[f"rllib_aprl.{name}"] = _parameters(getattr(rllib_aprl, name))
    return found


def released() -> dict[str, set[str]]:
    return {owner: set(names.split()) for owner, names in json.loads(RECORD.read_text()).items()}


def _parameters(public: Any) -> set[str]:
    if inspect.isclass(public) and issubclass(public, Exception):
        return set()
    return set(inspect.signature(public).parameters)


def main() -> None:
    record = released()
    for owner, names in interface().items():
        record[owner] = record.get(owner, set()) | names
    lines = {owner: " ".join(sorted(record[owner])) for owner in sorted(record)}
    RECORD.write_text(json.dumps(lines, indent=2) + "\n")


if __name__ == "__main__":
    main()
