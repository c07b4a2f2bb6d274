"""Keep or label documents by their perplexity, in a stream."""

import logging
import math
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import IO

import numpy as np
import pyarrow as pa

from lmstore.errors import InputError, UsageError
from lmstore.io.files import is_stream
from lmstore.io.rows import Annotated, RowWriter
from lmstore.io.sources import TextBatch, read_texts
from lmstore.runtime.arrays import Floats, nullable, strings_of, to_table
from lmstore.runtime.threads import ordered_map
from lmstore.scoring.batches import Scored, perplexities
from lmstore.scoring.stored_model import StoredModel
from lmstore.scoring.unknown import ranks_of
from lmstore.settings import PathLike, Reading, Texts, check_positive

log = logging.getLogger("lmstore")

LABELS = ("head", "middle", "tail")
_CHANGED = "The input had other rows when it was read a second time. Give one that stays the same."


@dataclass(frozen=True)
class Selection:
    max_perplexity: float | None = None
    min_perplexity: float | None = None
    percentile: float | None = None  # keep this share of the documents, the lowest perplexities
    label: bool = False
    scores: bool = True

    def __post_init__(self) -> None:
        check_positive("--max-perplexity", self.max_perplexity)
        check_positive("--min-perplexity", self.min_perplexity)
        if self.percentile is not None and not 0 < self.percentile <= 100:
            raise UsageError(
                f"--percentile must be above 0 and at most 100, not {self.percentile}."
            )

    @property
    def drops_rows(self) -> bool:
        return bool(self.max_perplexity or self.min_perplexity or self.percentile)


@dataclass(frozen=True)
class Filtered:
    rows: int
    kept: int
    blank: int  # these have no perplexity, and any limit drops them
    max_perplexity: float | None
    head_up_to: float | None
    middle_up_to: float | None


def document_perplexities(
    model: StoredModel, texts: Texts, reading: Reading
) -> Iterator[tuple[TextBatch, Floats]]:
    model.entry.require_probabilities("give a perplexity")

    def rate(scored: Scored) -> tuple[TextBatch, Floats]:
        ranks = ranks_of(model, scored)
        return scored.batch, perplexities(ranks.log10_prob, ranks.tokens)

    scored = model.scored(texts, reading)
    return ordered_map(rate, scored, is_awaited=lambda one: one.batch.is_awaited)


def filter_documents(
    model: StoredModel, texts: Texts, output: PathLike, selection: Selection, reading: Reading
) -> Filtered:
    writer = RowWriter(texts, output, model.snapshot.path, needs_columns=selection.label)
    texts, tally = writer.texts, Counter[str]()
    highest, thirds = selection.max_perplexity, [math.nan, math.nan]
    with tempfile.TemporaryFile() as spool, _each_note_once():
        if selection.percentile or selection.label:
            if isinstance(texts, Iterator) or any(map(is_stream, writer.inputs)):
                raise UsageError(
                    "--percentile and --label read the input twice. Give a file or a list, not a stream."
                )
            for _, values in document_perplexities(
                model, texts, replace(reading, keep_columns=False)
            ):
                spool.write(values.data)
            # A hair less, because 7 / 100 of 100 rows comes to just over 7.
            shares = [(selection.percentile or 100) / 100, 1 / 3, 2 / 3]
            cut, *cuts = quantiles(spool, [share * (1 - 1e-14) for share in shares])
            highest = min(cut, highest or math.inf) if selection.percentile else highest
            thirds = cuts if selection.label else thirds
            rated = _with_spooled(read_texts(texts, reading), spool)
        else:
            rated = document_perplexities(model, texts, reading)

        def annotate(batch: TextBatch, values: Floats) -> Annotated:
            blank = np.isnan(values)
            keep = (values <= (highest or np.inf)) & (values >= (selection.min_perplexity or 0))
            added = {"perplexity": nullable(values)} if selection.scores else {}
            if selection.label:
                added["label"] = strings_of(LABELS).take(
                    pa.array(np.searchsorted(thirds, values), mask=blank)
                )
            kept = np.flatnonzero(keep) if selection.drops_rows else None
            tally.update(
                rows=len(values), kept=len(values if kept is None else kept), blank=int(blank.sum())
            )
            return Annotated(batch, to_table(added), kept)

        writer.write(annotate(*pair) for pair in rated)
    limits = [None if x is None or math.isnan(x) else x for x in (highest, *thirds)]
    return Filtered(tally["rows"], tally["kept"], tally["blank"], *limits)


@contextmanager
def _each_note_once() -> Iterator[None]:
    """Reading the input twice would give its notes twice."""
    seen = Counter[str]()

    def is_new(note: logging.LogRecord) -> bool:
        seen[note.getMessage()] += 1
        return seen[note.getMessage()] == 1

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)


def _with_spooled(
    batches: Iterator[TextBatch], spool: IO[bytes]
) -> Iterator[tuple[TextBatch, Floats]]:
    spool.seek(0)
    for batch in batches:
        values = np.frombuffer(spool.read(8 * len(batch.texts)))
        if len(values) != len(batch.texts):
            raise InputError(_CHANGED)
        yield batch, values
    if spool.read(1):
        raise InputError(_CHANGED)


def quantiles(spool: IO[bytes], shares: list[float]) -> list[float]:
    """For each share, the least of a file's values that so many do not exceed. NaNs are skipped."""
    spool.seek(0)
    # NumPy reorders the values. In a mapped copy, that takes no memory of the process's own.
    with tempfile.TemporaryFile() as copy:
        while data := spool.read(2**23):
            values = np.frombuffer(data)
            copy.write(values[~np.isnan(values)].data)
        if not copy.tell():
            return [math.nan] * len(shares)
        copy.flush()
        values = np.memmap(copy, np.float64)
        found = np.quantile(values, shares, method="inverted_cdf", overwrite_input=True)
        return list(map(float, found))
