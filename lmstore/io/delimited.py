"""Read CSV and TSV files. Arrow parses regular rows, and the csv module all others."""

import csv
import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pyarrow as pa

from lmstore.errors import InputError
from lmstore.io import dialects
from lmstore.io.cells import csv_line_writer
from lmstore.io.dialects import Dialect, Header
from lmstore.io.files import Blocks, TextBlock, count_lines
from lmstore.io.records import ArrowRecords, Records
from lmstore.io.spool import read_spool, write_spool
from lmstore.io.tables import DEFAULT_COLUMN
from lmstore.runtime.arrays import Array, strings_from, strings_of, to_arrow
from lmstore.settings import MAX_LINE_CHARACTERS

log = logging.getLogger("lmstore")

_LF, _CR, _QUOTE = b'\n\r"'
_SAMPLE_CHARACTERS = 2**18


@dataclass(frozen=True)
class DelimitedRecords(ArrowRecords):
    header: Header
    given: (
        pa.Array
    )  # each record's own text, with as many cells as the header, and perhaps a line end

    def where(self, row: int) -> str:
        return Records.where(self, row)

    def take(self, rows: slice | Array) -> Self:
        given = self.given[rows] if isinstance(rows, slice) else self.given.take(to_arrow(rows))
        return replace(super().take(rows), given=given)


def read_delimited(
    blocks: Blocks,
    name: str,
    kind: str | None,
    names: Sequence[str],
    read_again: Callable[[], Blocks] | None,
) -> Iterator[DelimitedRecords]:
    """Batches of text columns. There is at least one, unless the file is blank."""
    start = ""
    for block, is_awaited in blocks:
        start += block.text
        is_named = is_awaited and dialects.starts_with_name(start, names or [DEFAULT_COLUMN])
        if is_named or len(start) >= _SAMPLE_CHARACTERS:
            break
    header = dialects.find_header(start[:_SAMPLE_CHARACTERS], name, kind, names)
    if header is None:
        return
    body, line = start[header.end :], count_lines(start[: header.end].encode()) + 1
    blocks = chain([(TextBlock(body, body.encode(), line), is_awaited)], blocks)
    parser = _Parser(header, name, line)
    if header.dialect.separator in dialects.SELDOM_QUOTED and not header.is_quoted:
        blocks = _settle_quoting(blocks, parser, read_again)
    yield from parser.read(blocks)


def _settle_quoting(
    blocks: Blocks, parser: "_Parser", read_again: Callable[[], Blocks] | None
) -> Blocks:
    """At the first quote, look at all the rest to tell whether the file is quoted."""
    header = parser.header
    for first in blocks:
        if b'"' not in first[0].utf8:
            yield first
            continue
        with ExitStack() as stack:
            rest = chain([first], blocks)
            if read_again:
                ahead = _after(read_again(), header.end)
            else:
                spool = stack.enter_context(tempfile.TemporaryFile())
                write_spool(spool, rest)
                ahead, rest = (
                    (block.text for block, _ in read_spool(spool)),
                    chain(read_spool(spool)),
                )
            is_quoted = dialects.is_quoted(ahead, header.dialect.separator, len(header.cells))
            parser.header = header._replace(dialect=replace(header.dialect, is_quoted=is_quoted))
            yield from rest


def _after(blocks: Blocks, characters: int) -> Iterator[str]:
    for block, _ in blocks:
        yield block.text[characters:]
        characters = max(characters - len(block.text), 0)


class _Parser:
    def __init__(self, header: Header, name: str, line: int) -> None:
        self.header, self._name = header, name
        self._line = line  # where the next record starts
        self._short_lines: list[int] = []
        self._blank_lines: list[int] = []

    def read(self, blocks: Blocks) -> Iterator[DelimitedRecords]:
        unfinished, tried, is_empty = b"", 0, True
        for block, is_awaited in chain(blocks, [(None, False)]):
            data = unfinished + (block.utf8 if block else b"\n" * bool(unfinished))
            # A long record is parsed again only when it has doubled, so the time stays linear.
            if block and not is_awaited and len(data) < 2 * tried:
                unfinished = data
                continue
            records, used = self._parse_regular(data) or self._parse_any(data)
            self._line += count_lines(data[:used])
            unfinished, tried = data[used:], len(data) - used
            if unfinished and (block is None or tried > MAX_LINE_CHARACTERS):
                raise self._fault(self._line, "a quote opens a cell and never closes")
            if len(records.lines) or (is_empty and block is None):
                yield replace(records, is_awaited=is_awaited)
                is_empty = False
        self._note(
            self._short_lines, "rows that have fewer cells than the header, and were filled up"
        )
        self._note(self._blank_lines, 'blank lines that were skipped (an empty text is "")')

    def _parse_regular(self, data: bytes) -> tuple[DelimitedRecords, int] | None:
        """The whole records and their size, if all follow RFC 4180 and none is empty."""
        import pyarrow.csv

        dialect, width = self.header.dialect, len(self.header.cells)
        if dialect.is_spaced or dialect.ends_in_cr or data.startswith("\ufeff".encode()):
            return None
        found = _record_ends(data, dialect)
        if found is None:
            return None
        offsets, lines = found
        # An empty row is its separators and its line end.
        for row in np.flatnonzero(np.diff(offsets) <= width + 1).tolist():
            if dialect.is_empty(data[offsets[row] : offsets[row + 1]].decode()):
                return None
        used, places = int(offsets[-1]), list(map(str, range(width)))
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(data)[:used],
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=used + 1, column_names=places
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=dialect.separator,
                    quote_char='"' if dialect.is_quoted else False,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False, column_types=dict.fromkeys(places, pa.large_string())
                ),
            )
        except pa.ArrowInvalid:  # a row with another number of cells
            return None
        given = strings_from(np.frombuffer(data, np.uint8), offsets)
        return self._records(self._line + lines, table.columns, given), used

    def _parse_any(self, data: bytes) -> tuple[DelimitedRecords, int]:
        dialect, width = self.header.dialect, len(self.header.cells)
        lines = dialect.split_lines(data.decode())
        if lines and not lines[-1].endswith(("\n", "\r") if dialect.ends_in_cr else "\n"):
            lines.pop()
        rows, given, numbers = [], [], []
        done, line, line_of = 0, self._line, csv_line_writer(dialect.separator)
        try:
            for cells, end in dialect.parse(lines):
                text = "".join(lines[done:end])
                if width == 1 and not cells:
                    self._blank_lines.append(line)
                elif not dialect.is_empty(text) and (text.strip() or width == 1):
                    rows.append(cells)
                    given.append(self._fitted(cells, text, line) if len(cells) != width else text)
                    # Most programs would end the row at a CR that is not in quotes.
                    if dialect.is_quoted and "\r" in text.removesuffix("\n").removesuffix("\r"):
                        given[-1] = line_of(cells[:width])
                    numbers.append(line)
                line += text.count("\n") + text.count("\r") - text.count("\r\n")
                done = end
        except csv.Error as error:
            if "end of data" not in str(error):
                raise self._fault(line, "a quote closes in the middle of a cell") from None
        columns = [strings_of(row[i] for row in rows) for i in range(width)]
        records = self._records(np.array(numbers, np.int64), columns, strings_of(given))
        return records, len("".join(lines[:done]).encode())

    def _fitted(self, cells: list[str], text: str, line: int) -> str:
        """Give the cells the header's number, and return the record's text to match."""
        separator, width = self.header.dialect.separator, len(self.header.cells)
        text, extra = text.removesuffix("\n").removesuffix("\r"), len(cells) - width
        if extra < 0:
            if "".join(self.header.cells[extra:]).strip():
                self._short_lines.append(line)
            cells += [""] * -extra
            return text + separator * -extra + "\n"
        if "".join(cells[width:]).strip():
            raise self._fault(line, f"it has {len(cells)} cells and the header has {width}")
        return text.rsplit(separator, extra)[0] + "\n"

    def _records(self, lines: Array, columns: list[Any], given: pa.Array) -> DelimitedRecords:
        table = pa.Table.from_arrays(columns, self.header.names)
        return DelimitedRecords(self._name, lines, table, self.header, given)

    def _fault(self, line: int, problem: str) -> InputError:
        return InputError(
            f"{self._name}, line {line:,}: {problem}. Put a cell that holds "
            f"{self.header.dialect.separator!r} or a quote in quotes, and double the quotes inside it."
        )

    def _note(self, lines: list[int], what: str) -> None:
        if lines:
            log.warning(
                "%s: %s: %s, from line %s.", self._name, what, f"{len(lines):,}", f"{lines[0]:,}"
            )


def _record_ends(data: bytes, dialect: Dialect) -> tuple[Array, Array] | None:
    """The records' offsets, and the lines before each. None if a quote or a CR is out of place."""
    codes = np.frombuffer(data, np.uint8)
    breaks = np.flatnonzero(codes == _LF)
    if not len(breaks):
        return None
    codes = codes[: breaks[-1] + 1]
    if _CR in data and (codes[np.flatnonzero(codes == _CR) + 1] != _LF).any():
        return None
    ends = np.arange(len(breaks))
    if dialect.is_quoted and _QUOTE in data:
        # Quotes open and close in turn. A doubled one closes and opens again.
        quotes = np.flatnonzero(codes == _QUOTE)
        is_edge = np.zeros(256, np.bool_)
        is_edge[[_LF, _CR, _QUOTE, ord(dialect.separator)]] = True
        if not (is_edge[codes[quotes[::2] - 1]].all() and is_edge[codes[quotes[1::2] + 1]].all()):
            return None
        ends = ends[np.searchsorted(quotes, breaks) % 2 == 0]
    return (np.r_[0, breaks[ends] + 1], np.r_[0, ends[:-1] + 1]) if len(ends) else None
