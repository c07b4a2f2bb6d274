"""Help pages that group the commands, and name values in words instead of Python types."""

import re
from itertools import groupby
from typing import Any

from typer.core import TyperCommand, TyperGroup

_TYPE = re.compile(r" <(?:list\[)?(str|int|float|path)\b[^>]*>", re.IGNORECASE)
_VALUES = {"str": " TEXT", "int": " N", "float": " NUMBER", "path": " PATH"}


class GroupedCommands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        commands: Any = self.commands.values()
        for title, group in groupby(commands, lambda command: command.rich_help_panel):
            with formatter.section(title):
                formatter.write_dl([(c.name, c.get_short_help_str(limit=100)) for c in group])


class PlainCommand(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        records = [row for param in self.get_params(ctx) if (row := param.get_help_record(ctx))]
        for title, is_option in (("Arguments", False), ("Options", True)):
            rows = [(_in_words(n), text) for n, text in records if n.startswith("-") == is_option]
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        formatter.write(f"\nExample:\n  {self.epilog}\n")


def _in_words(name: str) -> str:
    return _TYPE.sub(lambda found: _VALUES[found[1].lower()] if name[0] == "-" else "", name)
