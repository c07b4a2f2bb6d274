"""The one reader of everything that users pass as text."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from lmstore.errors import InputError, UsageError
from lmstore.io.delimited import is_number
from lmstore.io.files import TextBlock, display_name, list_files, read_blocks
from lmstore.io.tables import (
    DEFAULT_COLUMN,
    Records,
    choose_column,
    pick_texts,
    read_table,
    table_format,
)
from lmstore.runtime.arrays import string_parts, strings_from, strings_of
from lmstore.settings import Reading, Texts, as_source
from lmstore.text.prose import split_sentences, stream_sentences

IN_MEMORY = "the given texts"
_HELD_OUT_BYTES = 2**25
_ARPA_HEADER = re.compile(r"^\s*\\data\\\s+ngram\s+1\s*=", re.MULTILINE)


@dataclass(frozen=True)
class TextBatch:
    """Consecutive rows of one source. A text file has a row per line, or per sentence of prose."""

    texts: pa.Array  # large_string, possibly with nulls
    source: str
    first_row: int  # 0 at the start of each source
    records: Records | None = None  # the whole rows, if the source is a table

    @property
    def size(self) -> int:
        """The texts' bytes, with one for each row's end."""
        _, bounds = string_parts(self.texts)
        return int(bounds[-1] - bounds[0]) + len(self.texts)


def read_texts(texts: Texts, reading: Reading) -> Iterator[TextBatch]:
    if isinstance(texts, str | os.PathLike):
        texts = [texts]
    if isinstance(texts, bytes) or not isinstance(texts, Iterable | pa.Table):
        raise UsageError(
            f"Expected a text, a Path or an iterable of them, not {type(texts).__name__}."
        )
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(texts, pandas.DataFrame):
        texts = (
            _whole_frame(texts) if reading.keep_columns else _frame_as_table(texts, reading.column)
        )
    if isinstance(texts, pa.Table):
        return _read_rows(pick_texts([texts], "The table", reading.column), IN_MEMORY, reading)
    if isinstance(texts, Mapping):
        raise UsageError("Expected texts, not a mapping. Pass its values, or make a DataFrame.")
    if isinstance(texts, pa.Array | pa.ChunkedArray) or (
        pandas and isinstance(texts, pandas.Series)
    ):
        return _read_rows([(texts, None)], IN_MEMORY, reading)
    items: Iterator[Any] = iter(texts)  # type: ignore[arg-type]
    head = list(islice(items, 16))
    if head and isinstance(head[0], os.PathLike):
        paths = list_files(map(Path, chain(head, items)), reading.store)
        return chain.from_iterable(_read_file(path, reading) for path in paths)
    _refuse_file_names(head)
    rows = chain(head, items)
    groups = _groups(rows, reading.batch_bytes) if not isinstance(texts, list) else [texts]
    return _read_rows(((group, None) for group in groups), IN_MEMORY, reading)


def read_held_out(source: Texts, reading: Reading) -> list[TextBatch]:
    """The start of a text to tune on. More would only slow the search."""
    return take_batches(read_texts(as_source(source), reading), _HELD_OUT_BYTES)


def take_batches(batches: Iterator[TextBatch], size: int) -> list[TextBatch]:
    """The next batches, until they hold `size` bytes."""
    taken = []
    for batch in batches:
        taken.append(batch)
        size -= batch.size
        if size <= 0:
            break
    return taken


def files_of(texts: Texts) -> list[Path]:
    """The files that `read_texts` would read, if that can be told without using the texts up."""
    items = texts if isinstance(texts, list | tuple) else [texts]
    return list_files(Path(item) for item in items if isinstance(item, os.PathLike))


def _groups(rows: Iterator[Any], size: int) -> Iterator[list[Any]]:
    """Lists of about `size` characters, judging by the rows before."""
    count = 16
    while group := list(islice(rows, count)):
        yield group
        sample = group[:: len(group) // 16 + 1]
        length = sum(len(text) for text in sample if isinstance(text, str)) // len(sample)
        count = min(size // (length + 8) + 1, 4 * count)


def _whole_frame(frame: Any) -> pa.Table:
    try:
        return pa.Table.from_pandas(frame, preserve_index=False)
    except (pa.ArrowException, ValueError) as error:
        raise InputError(f"The DataFrame has a column that cannot be written: {error}") from None


def _frame_as_table(frame: Any, column: str | None) -> pa.Table:
    """Only the text column, since the others may hold objects that Arrow cannot."""
    kinds = {
        str(name): any(isinstance(cell, str) and not is_number(cell) for cell in cells[:100])
        for name, cells in frame.items()
    }
    chosen = choose_column(kinds, column, "The DataFrame")
    texts = frame.iloc[:, [str(name) for name in frame.columns].index(chosen)]
    return pa.Table.from_arrays([as_strings(texts)], [column or DEFAULT_COLUMN])


def _refuse_file_names(items: list[Any]) -> None:
    files = [item for item in items if isinstance(item, str) and os.path.isfile(item)]
    # One word that happens to name a file, such as LICENSE, is text if it has text around it.
    if files and (len(files) == len(items) or any("." in f or os.sep in f for f in files)):
        raise UsageError(
            f"{files[0]!r} is the name of a file, but a string here is a text. Pass "
            f"Path({files[0]!r}) to read the file, or a pandas Series to use the string itself."
        )


def _read_file(path: Path, reading: Reading) -> Iterator[TextBatch]:
    name = display_name(path)
    if table_format(path) or reading.column:
        yield from _read_rows(read_table(path, reading), name, reading)
        return
    blocks = _refuse_arpa(read_blocks(path, reading.encoding, reading.batch_bytes), name)
    if reading.prose:
        encoded = (text.encode() for text in stream_sentences((b.text for b in blocks), name))
    else:
        encoded = (block.utf8 for block in blocks)
    row = 0
    for lines in map(split_lines, encoded):
        yield TextBatch(lines, name, row)
        row += len(lines)
    if not row:
        yield TextBatch(strings_of([]), name, 0)


def _refuse_arpa(blocks: Iterator[TextBlock], name: str) -> Iterator[TextBlock]:
    for first in islice(blocks, 1):
        if "\\data\\" in first.text and _ARPA_HEADER.search(first.text):
            raise InputError(f"{name} is an ARPA model, not text. Load it with `lmstore import`.")
        yield first
    yield from blocks


def split_lines(utf8: bytes) -> pa.Array:
    breaks = np.flatnonzero(np.frombuffer(utf8, np.uint8)[:-1] == ord("\n"))
    joined = np.frombuffer(utf8.replace(b"\n", b""), np.uint8)
    return strings_from(joined, np.r_[0, breaks - np.arange(len(breaks)), len(joined)])


def _read_rows(
    groups: Iterable[tuple[Any, Records | None]], name: str, reading: Reading
) -> Iterator[TextBatch]:
    """Batches from groups of texts. There is at least one, even if it is empty."""
    row, records = 0, None
    for group, records in groups:
        strings = as_strings(group)
        for part in _cut(strings, reading.batch_bytes):
            texts = _split_prose(strings[part]) if reading.prose else strings[part]
            yield TextBatch(texts, name, row, records and records.take(part))
            row += len(texts)
    if not row:
        yield TextBatch(strings_of([]), name, 0, records)


def as_strings(values: Any) -> pa.Array:
    try:
        if not isinstance(values, pa.Array | pa.ChunkedArray):
            values = pa.array(values, pa.large_string(), from_pandas=True)
        strings = values.cast(pa.large_string())
    except UnicodeError as error:
        raise InputError(f"A text is not valid Unicode ({error}). Decode it again.") from None
    except (pa.ArrowException, TypeError) as error:
        raise UsageError(
            f"Each text must be a string or None ({error}). Join lists of tokens with spaces, "
            "and do not mix texts with Paths."
        ) from None
    return strings.combine_chunks() if isinstance(strings, pa.ChunkedArray) else strings


def _cut(texts: pa.Array, size: int) -> Iterator[slice]:
    """Slices of about `size` bytes."""
    start = 0
    while start < len(texts):
        _, bounds = string_parts(texts)
        end = min(int(np.searchsorted(bounds, bounds[start] + size + size // 2)), len(texts))
        yield slice(start, end)
        start = end


def _split_prose(texts: pa.Array) -> pa.Array:
    split = [
        text and split_sentences(text.replace("\r\n", "\n").replace("\r", "\n"))
        for text in texts.to_pylist()
    ]
    return pa.array(split, pa.large_string())
