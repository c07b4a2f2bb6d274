"""Keep or label documents by their perplexity, in a stream."""

import math
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa

from lmstore.arrays import Floats, nullable, strings_of, to_arrow, to_table
from lmstore.bound import BoundModel
from lmstore.errors import InputError, UsageError
from lmstore.parallel import ordered_map
from lmstore.scoring import Scored, perplexities
from lmstore.settings import Reading, Texts, check_positive
from lmstore.tasks.ranking import ranks_of
from lmstore.text.outputs import Annotated, write_rows
from lmstore.text.sources import TextBatch, files_of, read_texts

LABELS = ("head", "middle", "tail")
_DIGIT_BITS = 16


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
    model: BoundModel, texts: Texts, reading: Reading
) -> Iterator[tuple[TextBatch, Floats]]:
    model.entry.require_probabilities("give a perplexity")

    def rate(scored: Scored) -> tuple[TextBatch, Floats]:
        ranks = ranks_of(model, scored)
        return scored.batch, perplexities(ranks.log10_probs, ranks.tokens)

    return ordered_map(rate, model.scored(texts, reading))


def filter_documents(
    model: BoundModel, texts: Texts, output: Path, selection: Selection, reading: Reading
) -> Filtered:
    inputs, tally = files_of(texts), Counter[str]()
    highest, thirds = selection.max_perplexity, [math.nan, math.nan]
    with tempfile.TemporaryFile() as spool:
        if selection.percentile or selection.label:
            if isinstance(texts, Iterator) or not all(path.is_file() for path in inputs):
                raise UsageError(
                    "--percentile and --label read the input twice. Give a file or a list, not a stream."
                )
            for _, values in document_perplexities(
                model, texts, Reading(reading.column, reading.encoding, reading.prose)
            ):
                spool.write(values.data)
            if selection.percentile:
                highest = min(quantile(spool, selection.percentile / 100), highest or math.inf)
            if selection.label:
                thirds = [quantile(spool, 1 / 3), quantile(spool, 2 / 3)]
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
            kept = int(keep.sum()) if selection.drops_rows else len(values)
            tally.update(rows=len(values), kept=kept, blank=int(blank.sum()))
            return batch, to_table(added), to_arrow(keep) if selection.drops_rows else None

        annotated = (annotate(*pair) for pair in rated)
        write_rows(output, annotated, [model.snapshot.path, *inputs], for_spreadsheets=False)
    cuts = [None if cut is None or math.isnan(cut) else cut for cut in (highest, *thirds)]
    return Filtered(tally["rows"], tally["kept"], tally["blank"], *cuts)


def _with_spooled(
    batches: Iterator[TextBatch], spool: IO[bytes]
) -> Iterator[tuple[TextBatch, Floats]]:
    spool.seek(0)
    for batch in batches:
        values = np.frombuffer(spool.read(8 * len(batch.texts)))
        if len(values) != len(batch.texts):
            raise InputError(
                f"{batch.source} grew while it was being filtered. Run the command again."
            )
        yield batch, values


def quantile(spool: IO[bytes], share: float) -> float:
    """The least value that at least this share of a file's values do not exceed. NaNs are skipped.

    Positive floats sort like their bits, so the answer is found 16 bits at a time in flat memory.
    """
    prefix, rank = 0, None
    for shift in range(64 - _DIGIT_BITS, -1, -_DIGIT_BITS):
        spool.seek(0)
        totals = np.zeros(2**_DIGIT_BITS, np.int64)
        while data := spool.read(2**23):
            values = np.frombuffer(data)
            keys = values[~np.isnan(values)].view(np.int64) >> shift
            totals += np.bincount(
                keys[keys >> _DIGIT_BITS == prefix] & 0xFFFF, minlength=len(totals)
            )
        if rank is None:
            rank = max(math.ceil(share * totals.sum() - 1e-9), 1)
        if not totals.any():
            return math.nan
        digit = int(np.searchsorted(np.cumsum(totals), rank))
        rank -= int(totals[:digit].sum())
        prefix = prefix << _DIGIT_BITS | digit
    return float(np.int64(prefix).view(np.float64))
