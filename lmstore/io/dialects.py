"""Find the header, the separator and the quoting of a CSV or TSV file. docs/input.md has the rules."""

import csv
import io
import logging
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from lmstore.errors import InputError
from lmstore.io.tables import DEFAULT_COLUMN, is_text
from lmstore.settings import MAX_LINE_CHARACTERS

log = logging.getLogger("lmstore")

HEADER_ROWS = 30
# Files with these separators often have no quoting, and then a quote is a character like any other.
SELDOM_QUOTED = "\t|"
_NAME = re.compile(r"\w+([ .-]\w+)?")
# The csv module ends a row at any CR. Decoded text never holds this stand-in for one.
_LONE_CR, _STAND_IN = re.compile(r"\r(?!\n)"), "\udc0d"


@dataclass(frozen=True)
class Dialect:
    separator: str
    is_quoted: bool = True
    # The header has a space after each separator, so spaces there are not part of a cell.
    is_spaced: bool = False
    # The header ends in a CR alone. Otherwise such a CR is part of a cell.
    ends_in_cr: bool = False

    def split_lines(self, text: str) -> list[str]:
        return list(io.StringIO(text, "" if self.ends_in_cr else "\n"))

    def parse(self, lines: list[str], strict: bool = True) -> Iterator[tuple[list[str], int]]:
        """Each row's cells, and how many lines have been read after it."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
        hides_cr = not self.ends_in_cr and bool(_LONE_CR.search("".join(lines)))
        reader = csv.reader(
            (_LONE_CR.sub(_STAND_IN, line) for line in lines) if hides_cr else lines,
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.is_quoted else csv.QUOTE_NONE,
            skipinitialspace=self.is_spaced,
            strict=strict,
        )
        for cells in reader:
            yield (
                [c.replace(_STAND_IN, "\r") for c in cells] if hides_cr else cells,
                reader.line_num,
            )

    def is_empty(self, row: str) -> bool:
        """Whether it is a spreadsheet's empty row. `""` is an empty text, and so a record."""
        return not row.strip(f"\r\n{self.separator}{' ' * self.is_spaced}")


class Header(NamedTuple):
    dialect: Dialect
    cells: list[str]
    given: str  # its text
    end: int  # in characters, from the start of the file

    @property
    def is_quoted(self) -> bool:
        return self.given.startswith('"') or self.given.endswith('"')

    @property
    def names(self) -> list[str]:
        return [cell.strip() or f"column{i}" for i, cell in enumerate(self.cells, 1)]


class _Row(NamedTuple):
    line: int
    cells: list[str]  # up to the last that is filled
    given: str
    end: int


def has_name(cells: Iterable[str], names: Sequence[str]) -> bool:
    return bool({c.strip().casefold() for c in cells} & {name.casefold() for name in names})


def starts_with_name(start: str, names: Sequence[str]) -> bool:
    """Whether the first line has one of the names as a cell."""
    first = re.split(r"[\r\n]", start, maxsplit=1)[0]
    return has_name(re.split(r'[,\t;|"]', first), names)


def find_header(start: str, name: str, kind: str | None, names: Sequence[str]) -> Header | None:
    """`names` are columns that the caller expects. By default that is `text`."""
    ends_in_cr = bool(re.match(r"[^\r\n]*\r(?!\r*\n)", start))
    wanted, candidates = names or [DEFAULT_COLUMN], []
    tables = {s: _first_rows(start, Dialect(s, ends_in_cr=ends_in_cr)) for s in ",\t;|"}
    usual = "\t" if kind == "tsv" else ","
    if not tables[usual]:
        return None
    for separator in sorted(tables, key=lambda separator: separator != usual):
        rows = tables[separator]
        width = statistics.median_low([len(row.cells) for row in rows] or [0])
        may_split = kind != "tsv" or separator == usual
        for place, row in enumerate(rows):
            is_named = has_name(row.cells, wanted)
            # A title is narrower than the table, where it is not a single cell too.
            is_wide = may_split and len(row.cells) >= max(width, 2) and (width > 1 or place == 0)
            if is_named or is_wide:
                candidates.append(((row.line, not is_named, -len(row.cells)), separator, place))
                break
    _, separator, place = min(candidates, key=lambda found: found[0], default=(0, usual, 0))
    rows = tables[separator]
    # A list of words may well have the word "text" further down.
    if not names and len(rows[place].cells) == 1 and rows[0].given.strip().isidentifier():
        place = 0
    if not has_name(rows[place].cells, wanted):
        _require_names(rows[place], rows[place + 1 :], name, separator)
    if titles := [row for row in rows[:place] if not row.given.startswith("sep=")]:
        log.warning(
            "%s: took line %d for the header, and what is above it for a title: %r.",
            name,
            rows[place].line,
            titles[0].given.strip()[:60],
        )
    return _header(rows[place], rows[place + 1 :], Dialect(separator, ends_in_cr=ends_in_cr))


def _first_rows(start: str, dialect: Dialect) -> list[_Row]:
    lines = dialect.split_lines(start)
    rows, line, end = [], 0, 0
    with suppress(csv.Error):
        for cells, next_line in dialect.parse(lines, strict=False):
            given = "".join(lines[line:next_line])
            end += len(given)
            while cells and not cells[-1].strip():
                cells.pop()
            if cells:
                rows.append(_Row(line + 1, cells, given, end))
            if len(rows) == HEADER_ROWS:
                break
            line = next_line
    return rows


def _require_names(row: _Row, below: list[_Row], name: str, separator: str) -> None:
    """A first row of data that was taken for the header would be lost."""
    columns = [[r.cells[i] for r in below if i < len(r.cells)] for i in range(len(row.cells))]
    over_numbers = [
        cell.strip()
        for cell, column in zip(row.cells, columns, strict=True)
        if "".join(column).strip() and not any(map(is_text, column))
    ]
    # pandas leaves the cell above its index empty.
    if any(is_text(cell) for cell in over_numbers) or (over_numbers and not row.cells[0]):
        return
    if over_numbers or not any(is_text(c) and _NAME.fullmatch(c.strip()) for c in row.cells):
        raise InputError(
            f"{name} seems to have no header: line {row.line} is "
            f"{separator.join(row.cells)[:80]!r}. Add a row of names, or rename the file to .txt "
            "if it is plain text. If that is the header, name the text's column with --column."
        )
    log.warning("%s: took line %d, %r, for the header.", name, row.line, row.given.strip()[:60])


def _header(row: _Row, below: list[_Row], dialect: Dialect) -> Header:
    given, separator = row.given.rstrip("\r\n"), dialect.separator
    is_spaced = separator != "\t" and 0 < given.count(separator) == given.count(separator + " ")
    dialect = Dialect(separator, True, is_spaced, dialect.ends_in_cr)
    [(cells, _)] = islice(dialect.parse(dialect.split_lines(given), strict=False), 1)
    return Header(dialect, cells, given, row.end)


def is_quoted(texts: Iterable[str], separator: str, width: int) -> bool:
    """Whether all quotes are as a CSV writer puts them, and some cell had need of them."""
    s = re.escape(separator)
    inside = r'[^"]*+(?:""[^"]*+)*+'
    cell = re.compile(rf'(?<![^{s}\r\n])"({inside})(?:"(?![^{s}\r\n])|(\Z))|"')
    is_needed = False
    unfinished: list[str] = []
    for block in texts:
        # A cell that is still open is matched again only where it can end.
        if unfinished and '"' not in block.replace('""', ""):
            unfinished.append(block)
            if sum(map(len, unfinished)) > MAX_LINE_CHARACTERS:
                return False
            continue
        text, unfinished = "".join([*unfinished, block]), []
        for match in cell.finditer(text) if '"' in text else ():
            if match[1] is None:
                return False
            if match[2] is not None:
                unfinished = [text[text.rfind("\n", 0, match.start()) + 1 :]]
            else:
                is_needed = is_needed or _needs_quotes(match, separator, width)
    return is_needed and not unfinished


def _needs_quotes(match: re.Match[Any], separator: str, width: int) -> bool:
    text, content = match.string, match[1]
    if not content or '"' in content:
        return True
    # DuckDB quotes a cell that has a `#`.
    if not re.search(rf"[{re.escape(separator)}\r\n#]", content):
        return False
    start, end = text.rfind("\n", 0, match.start()) + 1, text.find("\n", match.end())
    lines = text[start : end if end >= 0 else None].split("\n")
    return len(lines) == 1 or any(line.count(separator) != width - 1 for line in lines)
