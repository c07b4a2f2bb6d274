"""Quoting, for the places where SQL cannot take a bound parameter."""


def quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote_text(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"
