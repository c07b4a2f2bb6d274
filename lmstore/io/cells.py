"""Values as the cells of a CSV file or the fields of a JSON object."""

import csv
import datetime
import math
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from types import SimpleNamespace
from typing import Any

import orjson

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r\n]")
_PLAIN_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?([eE][+-]?\d+)?")


class InexactError(ValueError):
    """The format or the type cannot hold a value as it is."""


def to_json(value: Any) -> bytes:
    """Strict JSON at full precision, with null for a number that is not finite."""
    try:
        return orjson.dumps(value, default=_plain, option=orjson.OPT_NON_STR_KEYS)
    except orjson.JSONEncodeError:  # an integer of more than 64 bits
        return orjson.dumps(_with_digits(value), default=_plain, option=orjson.OPT_NON_STR_KEYS)


def _plain(value: Any) -> Any:
    if isinstance(value, Decimal):
        return orjson.Fragment(str(value)) if value.is_finite() else None
    if isinstance(value, datetime.datetime):  # pandas' own, with nanoseconds
        return value.isoformat()
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _with_digits(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_digits(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_with_digits, value))
    return Decimal(value) if type(value) is int else value


def require_json(value: Any, key: object = None) -> None:
    """Refuse what `to_json` would alter."""
    if isinstance(value, dict):
        for name, item in value.items():
            if type(item) not in (str, int):
                require_json(item, name if key is None else key)
    elif isinstance(value, list | tuple):
        for item in value:
            require_json(item, key)
    elif isinstance(value, bytes) or (isinstance(value, float) and not math.isfinite(value)):
        raise InexactError(f"{key!r} has the value {value!r:.40}")


def csv_cell(value: Any) -> Any:
    return to_json(value).decode() if isinstance(value, list | tuple | dict) else value


def spreadsheet_cell(value: Any) -> Any:
    """Like `csv_cell`, but text that a spreadsheet would run as a formula gets a leading quote."""
    if isinstance(value, str) and _FORMULA.match(value) and not _PLAIN_NUMBER.fullmatch(value):
        return "'" + value
    return csv_cell(value)


def csv_line_writer(separator: str) -> Callable[[Iterable[Any]], str]:
    """A function from cells to their line, without its end."""
    # A writer returns what its file's `write` does. Its line end tells it to quote CR and LF.
    file = SimpleNamespace(write=lambda line: line[:-2])
    return csv.writer(file, delimiter=separator, lineterminator="\r\n").writerow
