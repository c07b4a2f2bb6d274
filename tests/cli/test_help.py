import re
import shlex

import pytest
import typer.main

from lmstore.cli.main import make_app

COMMANDS = typer.main.get_command(make_app()).commands


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_no_python_types_and_an_example_that_parses(cli, name):
    page = cli(name, "--help").out
    assert not re.search(r"<(list|str|int|float|path)", page, re.IGNORECASE)
    assert re.match(rf"Usage: lmstore {name} \[OPTIONS\]( \[?[A-Z]+(\.\.\.)?\]?)*\n", page)
    _, own_name, *arguments = shlex.split(page.split("Example:")[1])
    assert own_name == name
    assert COMMANDS[name].make_context(name, arguments).args == []


def test_the_commands_are_listed_once_in_groups(cli):
    page = cli("--help").out
    assert "Score text:" in page
    assert re.findall(r"^  ([a-z]+)  ", page, re.MULTILINE) == list(COMMANDS)
