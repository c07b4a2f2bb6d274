"""Correct streams of texts."""

from collections.abc import Iterator
from dataclasses import replace

from lmstore.io.sources import read_texts
from lmstore.results import Rows
from lmstore.scoring.stored_model import StoredModel
from lmstore.settings import Reading, Texts, check_positive
from lmstore.tasks.spelling.corrector import Change, corrected, find_changes

# A token has a dozen candidates, each with a window of its own.
_BATCH_BYTES = 2**17
_COLUMNS = ["row", "start", "end", "original", "correction", "prob", "rank"]


def _changed(
    model: StoredModel, texts: Texts, reading: Reading, alternatives: int
) -> Iterator[list[tuple[str | None, list[Change]]]]:
    for batch in read_texts(texts, replace(reading, batch_bytes=_BATCH_BYTES), suggest_prose=False):
        rows = batch.texts.to_pylist()
        yield list(
            zip(rows, find_changes(model, [text or "" for text in rows], alternatives), strict=True)
        )


def corrected_texts(model: StoredModel, texts: Texts, reading: Reading) -> Iterator[str | None]:
    for batch in _changed(model, texts, reading, 1):
        yield from (text and corrected(text, changes) for text, changes in batch)


def change_rows(
    model: StoredModel, texts: Texts, reading: Reading, alternatives: int
) -> Iterator[Rows]:
    """A row per change and alternative. `start` and `end` count characters in the text, from 0."""
    check_positive("--alternatives", alternatives)
    first = 0
    for batch in _changed(model, texts, reading, alternatives):
        rows = [
            (row, start, end, (text or "")[start:end], correction, prob, rank)
            for row, (text, changes) in enumerate(batch, first)
            for start, end, corrections in changes
            for rank, (correction, prob) in enumerate(corrections, 1)
        ]
        yield Rows(_COLUMNS, rows)
        first += len(batch)
