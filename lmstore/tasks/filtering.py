"""Write the documents that a selection keeps: in one stream, or shard by shard."""

import logging
import math
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import IO

import numpy as np

from lmstore.errors import InputError, UsageError
from lmstore.io.files import is_stream
from lmstore.io.outputs import open_checked
from lmstore.io.rows import Annotated, RowWriter
from lmstore.io.shards import Shard, map_shards, open_shards
from lmstore.io.sources import TextBatch, read_texts
from lmstore.runtime.arrays import Array, Floats, strings_of, to_arrow, to_table
from lmstore.settings import PathLike, Reading, Texts
from lmstore.tasks.selection import RATING, Rater, Selection

log = logging.getLogger("lmstore")

_CHANGED = "The input had other rows when it was read a second time. Give one that stays the same."
_SKIPPED = "Skipped %s"
_RATINGS = ".ratings"


@dataclass(frozen=True)
class Filtered:
    rows: int
    kept: int
    blank: int  # these have no perplexity, and any limit drops them
    max_perplexity: float | None
    head_up_to: float | None
    middle_up_to: float | None
    max_difference: float | None
    skipped: int  # bad rows, which are not among `rows`


@dataclass(frozen=True)
class FilterJob:
    rater: Rater
    selection: Selection
    reading: Reading
    skip_bad_rows: bool = False
    source: bool = False

    def run(self, texts: Texts, output: PathLike) -> Filtered:
        selection = self.selection
        selection.require_measure(self.rater.measure)
        needs_columns = selection.label or selection.cuts is not None or self.source
        writer = RowWriter(texts, output, self.rater.model.snapshot.path, needs_columns)
        is_once = isinstance(writer.texts, Iterator) or any(map(is_stream, writer.inputs))
        if is_once and selection.needs_all_ratings:
            raise UsageError(
                "--percentile and --label read the input twice. Give a file or a list, not a "
                "stream, or give the limits: --max-perplexity or --cuts."
            )
        with _each_note_once():
            run = self._run_shards if writer.folder and not is_once else self._run_stream
            selection, tally = run(writer)
        head, middle = selection.cuts or (None, None)
        limits = selection.max_perplexity, head, middle, selection.max_difference
        highest, head, middle, difference = (None if x == math.inf else x for x in limits)
        counts = tally["rows"], tally["kept"], tally["blank"]
        return Filtered(*counts, highest, head, middle, difference, tally["skipped"])

    def _run_stream(self, writer: RowWriter) -> tuple[Selection, Counter[str]]:
        selection, tally = self.selection, Counter[str]()
        if not selection.needs_all_ratings:
            writer.write(self._annotated(writer.texts, selection, None, tally))
            return selection, tally
        with tempfile.TemporaryFile() as spool:
            self._save_ratings(writer.texts, spool)
            selection = selection.settled(self.rater.measure, self._measures(spool))
            writer.write(self._annotated(writer.texts, selection, spool, tally))
        return selection, tally

    def _run_shards(self, writer: RowWriter) -> tuple[Selection, Counter[str]]:
        assert writer.folder
        shards = open_shards(writer.inputs, writer.targets, writer.folder)
        selection, is_rated = self.selection, self.selection.needs_all_ratings
        rating = self.rater.identity, self.reading, self.skip_bad_rows

        def rate(shard: Shard) -> None:
            def save() -> None:
                with open_checked(shard.own_file(_RATINGS)) as file:
                    self._save_ratings(shard.source, file)

            shard.make(shard.own_file(_RATINGS), rating, save)

        def measures() -> Iterator[Floats]:
            for shard in shards:
                with shard.own_file(_RATINGS).open("rb") as file:
                    yield from self._measures(file)

        def write(shard: Shard) -> Counter[str]:
            tally = Counter[str]()
            with shard.own_file(_RATINGS).open("rb") if is_rated else nullcontext() as ratings:
                batches = self._annotated(shard.source, selection, ratings, tally)
                writer.write_shard(shard.source, shard.target, batches)
            return tally

        def finish(shard: Shard) -> Counter[str]:
            recipe = rating, selection, self.source and str(shard.source)
            tally, is_reused = shard.make(shard.target, recipe, lambda: write(shard))
            return Counter(tally, reused=int(is_reused))

        if is_rated:
            map_shards(rate, shards, "Rating")
            selection = selection.settled(self.rater.measure, measures())
        tally = sum(map_shards(finish, shards, "Writing"), Counter[str]())
        if tally["reused"]:
            log.info("An earlier run had finished %d of %d shards.", tally["reused"], len(shards))
        return selection, tally

    def _save_ratings(self, texts: Texts, file: IO[bytes]) -> None:
        # Bad rows are named when the input is read again.
        skip = (lambda _: None) if self.skip_bad_rows else None
        reading = replace(self.reading, keep_columns=False, on_bad_row=skip)
        for _, ratings in self.rater.rate(read_texts(texts, reading)):
            file.write(ratings.tobytes())

    def _measures(self, ratings: IO[bytes]) -> Iterator[Floats]:
        ratings.seek(0)
        while data := ratings.read(2**17 * RATING.itemsize):
            yield np.frombuffer(data, RATING)[self.rater.measure]

    def _annotated(
        self, texts: Texts, selection: Selection, saved: IO[bytes] | None, tally: Counter[str]
    ) -> Iterator[Annotated]:
        def skip(problem: str) -> None:
            tally["skipped"] += 1
            log.warning(_SKIPPED, problem)

        reading = replace(self.reading, on_bad_row=skip if self.skip_bad_rows else None)
        batches = read_texts(texts, reading)
        for batch, ratings in _with_saved(batches, saved) if saved else self.rater.rate(batches):
            added, kept = selection.columns(self.rater.measure, ratings), selection.kept(ratings)
            if self.source:
                name = strings_of([batch.source.encode(errors="backslashreplace").decode()])
                added["source"] = name.take(to_arrow(np.zeros(len(ratings), np.int32)))
            blank = int(np.count_nonzero(ratings["tokens"] == 0))
            tally.update(
                rows=len(ratings), kept=len(ratings if kept is None else kept), blank=blank
            )
            yield Annotated(batch, to_table(added), kept)


@contextmanager
def _each_note_once() -> Iterator[None]:
    """Reading the input twice, or many shards of one kind, would repeat the notes."""
    seen: set[str] = set()

    def is_new(note: logging.LogRecord) -> bool:
        is_seen = note.getMessage() in seen
        if note.msg != _SKIPPED:
            seen.add(note.getMessage())
        return not is_seen

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)


def _with_saved(
    batches: Iterable[TextBatch], saved: IO[bytes]
) -> Iterator[tuple[TextBatch, Array]]:
    saved.seek(0)
    for batch in batches:
        ratings = np.frombuffer(saved.read(RATING.itemsize * len(batch.texts)), RATING)
        if len(ratings) != len(batch.texts):
            raise InputError(_CHANGED)
        yield batch, ratings
    if saved.read(1):
        raise InputError(_CHANGED)
