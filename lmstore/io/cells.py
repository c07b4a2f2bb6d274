"""Values as the cells of a CSV file or the fields of a JSON object."""

import decimal
import re
from typing import Any

import orjson

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r\n]")
_PLAIN_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?([eE][+-]?\d+)?")


def to_json(value: Any) -> bytes:
    """Strict JSON at full precision, with null for a number that is not finite."""
    return orjson.dumps(value, default=_plain, option=orjson.OPT_NON_STR_KEYS)


def _plain(value: Any) -> Any:
    return float(value) if isinstance(value, decimal.Decimal) else str(value)


def csv_cell(value: Any) -> Any:
    return to_json(value).decode() if isinstance(value, list | tuple | dict) else value


def spreadsheet_cell(value: Any) -> Any:
    """Like `csv_cell`, but text that a spreadsheet would run as a formula gets a leading quote."""
    if isinstance(value, str) and _FORMULA.match(value) and not _PLAIN_NUMBER.fullmatch(value):
        return "'" + value
    return csv_cell(value)
