"""Read files of n-gram counts as tables of `ngram` and `count`."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from lmstore.errors import InputError
from lmstore.io.files import display_name, read_blocks
from lmstore.io.sources import split_lines
from lmstore.io.tables import read_parquet, table_format
from lmstore.runtime.threads import ordered_map
from lmstore.settings import Reading
from lmstore.text.symbols import ASCII_SPACE

_BLOCK = 2**22
_COUNT = r" *\d{1,18}(?:\.0)?$"
_HEADER = re.compile(r"\s*(n-?grams?|words?)\s+(count|frequency)[ \t]*(?=\n)", re.IGNORECASE)


def read_count_file(path: Path, encoding: str) -> Iterator[pa.Table]:
    name = display_name(path)
    if table_format(path) == "parquet":
        for table in read_parquet(path, Reading(keep_columns=True, batch_bytes=_BLOCK)):
            yield _from_columns(table, name)
        return
    yield from ordered_map(partial(_from_lines, name), _line_blocks(path, encoding))


def _line_blocks(path: Path, encoding: str) -> Iterator[tuple[pa.Array, int, str]]:
    """Lines, the number of the first, and what stands before the count."""
    separator = ""
    for text, utf8, first_line in read_blocks(path, encoding, _BLOCK):
        header = _HEADER.match(text) if first_line == 1 else None
        skipped = header[0].encode() if header else b""
        lines = split_lines(b"\n" * skipped.count(b"\n") + utf8[len(skipped) :])
        # Where there are tabs, a line without one, such as a title that ends in a year, is no count.
        separator = separator or ("\t" if "\t" in text else " ")
        yield lines, first_line, separator


def _from_lines(name: str, block: tuple[pa.Array, int, str]) -> pa.Table:
    lines, first_line, separator = block
    trimmed = pc.ascii_trim(lines, ASCII_SPACE)
    is_count = pc.match_substring_regex(trimmed, separator + _COUNT)
    wrong = pc.and_not(pc.binary_length(trimmed).cast(pa.bool_()), is_count)
    if (row := pc.index(wrong, True).as_py()) >= 0:
        raise InputError(
            f"{name}, line {first_line + row:,}: {lines[row].as_py()[:80]!r} is not words, a tab "
            "and a whole number. For an ARPA file, leave out --counts."
        )
    parts = pc.split_pattern(trimmed.filter(is_count), separator, max_splits=1, reverse=True)
    digits = pc.replace_substring(pc.ascii_ltrim(pc.list_element(parts, 1), " "), ".0", "")
    return pa.table({"ngram": pc.list_element(parts, 0), "count": digits.cast(pa.int64())})


def _from_columns(table: pa.Table, name: str) -> pa.Table:
    """Takes the column `ngram`, or `w1`, `w2`, ... as the views have them."""
    columns = {
        n.lower(): column for n, column in zip(table.column_names, table.columns, strict=True)
    }
    words = [columns[n] for n in ["ngram"] if n in columns] or [
        columns[f"w{i}"] for i in range(1, len(columns) + 1) if f"w{i}" in columns
    ]
    try:
        texts = [column.cast(pa.string()).fill_null("") for column in words]
        counts = columns["count"].cast(pa.int64())
        ngrams = pc.binary_join_element_wise(*texts, " ") if texts else columns["ngram"]
    except (KeyError, pa.ArrowException):
        raise InputError(
            f"{name} needs the text column ngram, or w1, w2, ..., and whole numbers in the column "
            f"count. It has: {', '.join(table.column_names)}."
        ) from None
    if counts.null_count or (pc.min(counts).as_py() or 0) < 0:
        raise InputError(f"{name} has a count that is missing or negative.")
    return pa.table({"ngram": ngrams, "count": counts})
