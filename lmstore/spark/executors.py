"""What runs on the executors: the local reader, tokenizer and counter, a share of the text at a time."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from lmstore.arrays import strings_of
from lmstore.budget import MINIMUM_MEMORY, Budget
from lmstore.errors import LmstoreError
from lmstore.exchange.export import count_tables
from lmstore.settings import Reading
from lmstore.text.sources import TextBatch, read_texts, take_batches
from lmstore.text.tokenizers import Tokenizer
from lmstore.train.corpus import read_corpus
from lmstore.train.counting import count_ngrams
from lmstore.train.ledger import Ledger, Source
from lmstore.train.vocabulary import VocabularyRule
from lmstore.workspace import Workspace

COUNTS_SCHEMA = "ngram string, n int, count long"
SHARE_BYTES = 2**24
WHOLE_FILE = -1


class Split(NamedTuple):
    """The lines of a file that start from byte `start` up to `end`."""

    path: str
    start: int
    end: int


def survey(path: str, reading: Reading) -> list[Source] | LmstoreError:
    """A file's entry for the ledger. An error comes back as a value, so that Spark does not retry."""
    ledger = Ledger()
    try:
        for _ in ledger.watch(read_texts(Path(path), reading)):
            pass
    except LmstoreError as error:
        return error
    return ledger.sources


def count_splits(
    rows: Iterator[pa.RecordBatch], reading: Reading, tokenizer: Tokenizer, order: int
) -> Iterator[pa.RecordBatch]:
    splits = (Split(**row) for batch in rows for row in batch.to_pylist())
    return _count(
        (batch for split in splits for batch in _read_split(split, reading)), tokenizer, order
    )


def count_texts(
    rows: Iterator[pa.RecordBatch], reading: Reading, tokenizer: Tokenizer, order: int
) -> Iterator[pa.RecordBatch]:
    reading = replace(reading, column=None)
    return _count(
        (batch for part in rows for batch in read_texts(part.column(0), reading)), tokenizer, order
    )


def _read_split(split: Split, reading: Reading) -> Iterator[TextBatch]:
    path = Path(split.path)
    if split.end == WHOLE_FILE:
        yield from read_texts(path, reading)
        return
    with path.open("rb") as file:
        if split.start:
            file.seek(split.start - 1)
            file.readline()
        data = file.read(max(split.end - file.tell(), 0))
        if data and not data.endswith(b"\n"):
            data += file.readline()
    yield TextBatch(
        strings_of([data.decode("utf-8" if split.start else "utf-8-sig")]), split.path, 0
    )


def _count(
    batches: Iterable[TextBatch], tokenizer: Tokenizer, order: int
) -> Iterator[pa.RecordBatch]:
    batches = iter(batches)
    schema = pa.schema({"ngram": pa.string(), "n": pa.int32(), "count": pa.int64()})
    workspace = Workspace(Budget(MINIMUM_MEMORY), Path(tempfile.gettempdir()))
    while share := take_batches(batches, SHARE_BYTES):
        if corpus := read_corpus(share, tokenizer, VocabularyRule(), workspace):
            for table in count_tables(
                corpus.words, count_ngrams(corpus, order, workspace), workspace
            ):
                yield from table.cast(schema).to_batches()
