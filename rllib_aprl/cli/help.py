"""How `--help` is laid out."""

from collections.abc import Iterable
from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperGroup

_UNCUT = 200


class Command(TyperCommand):
    """Names its arguments as the manual does, without Python's types."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *map(_usage, self._arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        options = (each for each in self.get_params(ctx) if each not in self._arguments)
        _section(formatter, "Arguments", map(_described, self._arguments))
        _section(formatter, "Options", filter(None, (o.get_help_record(ctx) for o in options)))

    @property
    def _arguments(self) -> list[TyperArgument]:
        return [each for each in self.params if isinstance(each, TyperArgument)]


class Commands(TyperGroup):
    """Lists its commands under their headings, each with its whole first sentence."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        width = max(map(len, self.commands))
        for name, command in self.commands.items():
            heading = getattr(command, "rich_help_panel", None) or "Commands"
            row = name.ljust(width), command.get_short_help_str(_UNCUT)
            sections.setdefault(heading, []).append(row)
        for heading, rows in sections.items():
            _section(formatter, heading, rows)


def _described(argument: TyperArgument) -> tuple[str, str]:
    default = f"  [default: {argument.default}]" if argument.default else ""
    return str(argument.metavar), f"{argument.help}{default}"


def _usage(argument: TyperArgument) -> str:
    name = str(argument.metavar) if argument.required else f"[{argument.metavar}]"
    return f"{name}..." if argument.nargs != 1 else name


def _section(formatter: Any, heading: str, rows: Iterable[tuple[str, str]]) -> None:
    if listed := list(rows):
        with formatter.section(heading):
            formatter.write_dl(listed)
