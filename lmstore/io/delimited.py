"""Read CSV and TSV files as people save them."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

import pyarrow as pa

from lmstore.errors import InputError
from lmstore.settings import MAX_LINE_CHARACTERS

log = logging.getLogger("lmstore")

_SAMPLE_ROWS = 200
_LATEST_HEADER = 30
_NUMBER = re.compile(r"[\s\d.,:/+%eE-]*")
_NAME = re.compile(r"\w+([ .-]\w+)?")


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    quoted: bool
    header: list[str]
    header_row: int  # among the rows that are not empty
    fitness: tuple[bool, float, int]


def read_delimited(
    blocks: Iterator[str], name: str, wanted: str, usual_delimiter: str, batch_bytes: int
) -> Iterator[pa.Table]:
    """Tables of text columns. `wanted` is a likely column name, which helps to find the header."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    sample = next(blocks, "")
    layout = _best_layout(sample, wanted, usual_delimiter)
    if layout is None:
        return
    _check_header(layout, name, wanted)
    lines = chain.from_iterable(io.StringIO(block, "\n") for block in chain([sample], blocks))
    reader = _reader(lines, layout.delimiter, layout.quoted)
    width = len(layout.header)
    rows: list[list[str]] = []
    size, any_rows = 0, False
    try:
        for row in islice(filter(_has_text, reader), layout.header_row + 1, None):
            if len(row) != width:
                if _has_text(row[width:]):
                    raise csv.Error(f"it has {len(row)} fields and the header has {width}")
                row[:] = (row + [""] * width)[:width]
            rows.append(row)
            size += sum(map(len, row)) + width
            if size >= batch_bytes:
                yield _as_table(layout.header, rows)
                rows, size, any_rows = [], 0, True
    except csv.Error as error:
        raise InputError(
            f"{name}, line {reader.line_num:,}: {error}. Put a field that holds "
            f"{layout.delimiter!r} or a quote in quotes, and double the quotes inside it."
        ) from None
    if rows or not any_rows:
        yield _as_table(layout.header, rows)


def _reader(lines: Iterator[str], delimiter: str, quoted: bool) -> "csv._reader":  # type: ignore[name-defined]
    if not quoted:
        return csv.reader(lines, delimiter=delimiter, quoting=csv.QUOTE_NONE)
    return csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=delimiter != "\t")


def _has_text(row: list[str]) -> bool:
    return any(map(str.strip, row))


def _as_table(header: list[str], rows: list[list[str]]) -> pa.Table:
    columns = zip(*rows, strict=True) if rows else [[] for _ in header]
    return pa.Table.from_arrays([pa.array(c, pa.large_string()) for c in columns], header)


def _best_layout(sample: str, wanted: str, usual_delimiter: str) -> _Layout | None:
    # Many TSV files have no quoting, and their fields may start with a quote.
    dialects = [(d, True) for d in (usual_delimiter, ",", "\t", ";", "|")] + [("\t", False)]
    layouts = (_try_layout(sample, wanted, *dialect) for dialect in dict.fromkeys(dialects))
    return max(filter(None, layouts), key=lambda layout: layout.fitness, default=None)


def _try_layout(sample: str, wanted: str, delimiter: str, quoted: bool) -> _Layout | None:
    rows: list[list[str]] = []
    failed = False
    try:
        rows.extend(filter(_has_text, _reader(io.StringIO(sample, "\n"), delimiter, quoted)))
    except csv.Error as error:
        failed = "end of data" not in str(error)  # the sample may end inside a field
    rows = rows[:_SAMPLE_ROWS]
    if not rows:
        return None
    early = [[cell.strip() for cell in row] for row in rows[:_LATEST_HEADER]]
    filled = [sum(map(bool, row)) for row in early]
    # A title has fewer cells than the table below it.
    usual = max(Counter(filled).items(), key=lambda item: (item[1], item[0]))[0]
    first_full = next(i for i, cells in enumerate(filled) if cells >= usual)
    named = (i for i, row in enumerate(early) if wanted.casefold() in map(str.casefold, row))
    position = next((i for i in named if i <= first_full or usual == 1), None)
    header_row = first_full if position is None else position
    header = early[header_row]
    while not header[-1]:
        header = header[:-1]
    body = rows[header_row:]
    fitting = sum(len(row) >= len(header) and not _has_text(row[len(header) :]) for row in body)
    share = fitting / len(body) - failed
    # With no name to go by, any separator that does not occur would fit one column perfectly.
    if position is None and len(header) == 1:
        share -= 0.4
    names = [cell or f"column{i}" for i, cell in enumerate(header, 1)]
    return _Layout(delimiter, quoted, names, header_row, (position is not None, share, len(names)))


def _check_header(layout: _Layout, name: str, wanted: str) -> None:
    """A first row of data that was taken for the header would be lost."""
    is_named, header = layout.fitness[0], layout.header
    if not is_named and not any(_NAME.fullmatch(c) and not is_number(c) for c in header):
        raise InputError(
            f"{name} seems to have no header: its first row is {layout.delimiter.join(header)[:80]!r}. "
            f"Add a row that names a column {wanted!r}, or rename the file to .txt if it is plain text."
        )
    if not is_named and len(header) == 1:
        log.warning("Took the first row of %s, %r, for its header.", name, header[0])


def is_number(cell: str) -> bool:
    """Also true of dates and of empty cells."""
    return bool(_NUMBER.fullmatch(cell))
