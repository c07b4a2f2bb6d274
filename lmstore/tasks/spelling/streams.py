"""Correct streams of texts. Each file is a document, and so is a list or a column of texts."""

import codecs
import io
import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from lmstore.io.files import display_name, list_files, peek, read_verbatim
from lmstore.io.hints import check_plain_text
from lmstore.io.sources import read_texts
from lmstore.io.tables import table_format
from lmstore.results import Rows
from lmstore.settings import PathLike, Reading, Texts, check_positive
from lmstore.tasks.spelling.corrector import BATCH_CHARACTERS, Change, Corrector, corrected

log = logging.getLogger("lmstore")

_COLUMNS = ["row", "start", "end", "original", "correction", "prob", "rank"]


def _changed(
    corrector: Corrector, texts: Texts, reading: Reading
) -> Iterator[list[tuple[str | None, list[Change]]]]:
    reading = replace(reading, batch_bytes=BATCH_CHARACTERS)
    for batch in read_texts(texts, reading, suggest_prose=False):
        if batch.first_row == 0:
            corrector.start_document()
        rows = batch.texts.to_pylist()
        yield list(zip(rows, corrector.changes([text or "" for text in rows]), strict=True))


def corrected_texts(corrector: Corrector, texts: Texts, reading: Reading) -> Iterator[str | None]:
    for batch in _changed(corrector, texts, reading):
        yield from (text and corrected(text, changes) for text, changes in batch)


def change_rows(
    corrector: Corrector, texts: Texts, reading: Reading, alternatives: int
) -> Iterator[Rows]:
    """A row per change and alternative. `start` and `end` count characters in the text, from 0."""
    check_positive("--alternatives", alternatives)
    first = 0
    for batch in _changed(corrector, texts, reading):
        rows = [
            (row, start, end, (text or "")[start:end], correction, prob, rank)
            for row, (text, changes) in enumerate(batch, first)
            for start, end, corrections in changes
            for rank, (correction, prob) in enumerate(corrections[:alternatives], 1)
        ]
        yield Rows(_COLUMNS, rows)
        first += len(batch)


def with_changes(text: str, changes: Rows) -> str:
    """The text after the changes that `change_rows` gave for it."""
    best = (row[1:] for row in changes.rows if row[-1] == 1)
    return corrected(text, [Change(start, end, [(word, p)]) for start, end, _, word, p, _ in best])


def corrected_files(
    corrector: Corrector, files: Iterable[PathLike], reading: Reading
) -> Iterator[bytes]:
    """A text file keeps its encoding and line ends. A table gives a line of UTF-8 for each row."""
    paths = list_files(map(Path, files))
    for number, path in enumerate(paths, 1):
        if table_format(path) or reading.column:
            for batch in _changed(corrector, path, reading):
                yield "".join(f"{corrected(text or '', some)}\n" for text, some in batch).encode()
        else:
            yield from _corrected_file(corrector, path, reading.encoding, number < len(paths))


def _corrected_file(
    corrector: Corrector, path: Path, given_encoding: str, is_followed: bool
) -> Iterator[bytes]:
    mark, encoding, blocks = read_verbatim(path, given_encoding, BATCH_CHARACTERS)
    start, blocks = peek(blocks)
    check_plain_text(start, display_name(path))
    corrector.start_document()
    encoder = codecs.getincrementalencoder(encoding)()
    encoder.encode("")  # some would start with a byte-order mark of their own
    yield mark
    text = "\n"
    for block, _ in blocks:
        lines = io.StringIO(block.text, newline="").readlines()
        text = "".join(
            corrected(line, [change for change in changes if _fits(change, encoding)])
            for line, changes in zip(lines, corrector.changes(lines), strict=True)
        )
        yield encoder.encode(text)
    # The next file must not run on from this one's last line.
    yield encoder.encode("\n" * (is_followed and text[-1] not in "\r\n"), final=True)


def _fits(change: Change, encoding: str) -> bool:
    word = change.corrections[0][0]
    try:
        word.encode(encoding)
    except UnicodeEncodeError:
        log.warning("The correction %r is left out, because %s cannot hold it.", word, encoding)
        return False
    return True
