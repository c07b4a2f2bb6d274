"""Help pages that group the commands, and name values in words instead of Python types."""

import re
from itertools import groupby
from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperGroup

_TYPE = re.compile(r" <(?:list\[)?(str|int|float|path)\b[^>]*>", re.IGNORECASE)
_VALUES = {"str": " TEXT", "int": " N", "float": " NUMBER", "path": " PATH"}


class GroupedCommands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        commands: Any = self.commands.values()
        for title, group in groupby(commands, lambda command: command.rich_help_panel):
            with formatter.section(title):
                formatter.write_dl([(c.name, c.get_short_help_str(limit=100)) for c in group])


class PlainCommand(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = (param for param in self.params if isinstance(param, TyperArgument))
        return ["[OPTIONS]", *(_name(a) if a.required else f"[{_name(a)}]" for a in arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for param in self.get_params(ctx):
            if record := param.get_help_record(ctx):
                is_argument = isinstance(param, TyperArgument)
                row = (_name(param) if is_argument else _in_words(record[0]), record[1])
                sections["Arguments" if is_argument else "Options"].append(row)
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        formatter.write(f"\nExample:\n  {self.epilog}\n")


def _name(argument: Any) -> str:
    return str(argument.metavar or argument.name.upper())


def _in_words(option: str) -> str:
    return _TYPE.sub(lambda found: _VALUES[found[1].lower()], option)
