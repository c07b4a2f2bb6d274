"""The public functions that make a store."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from lmstore.errors import UsageError
from lmstore.settings import (
    DEFAULT_STORE,
    PathLike,
    Reading,
    Resources,
    Size,
    Texts,
    as_source,
)
from lmstore.store import Store


def ingest(
    source: Texts,
    db: PathLike = DEFAULT_STORE,
    *,
    order: int | None = None,
    tokenizer: str | None = None,
    keep_case: bool = False,
    prose: bool = False,
    smoothing: str | None = None,
    param: Mapping[str, float | Sequence[float]] | None = None,
    min_count: int | None = None,
    max_vocab: int | None = None,
    vocab: "Texts | None" = None,
    column: str | None = None,
    encoding: str = "utf-8",
    memory: Size = None,
    temp_dir: PathLike | None = None,
    append: bool = False,
    replace: bool = False,
    force: bool = False,
    index: bool = False,
) -> Store:
    """Count a corpus, fit a model named `default`, and return the open store.

    `source` is a path, Paths, a DataFrame or an iterable of texts. A new store has order 5, the
    `words` tokenizer and modified Kneser-Ney unless told otherwise. With `append`, the store's own
    settings hold, and `force` counts content that it has counted before.
    """
    from lmstore.train.ingestion import Request, ingest_texts

    if append and replace:
        raise UsageError("Give only one of --append and --replace.")
    request = Request(
        order, tokenizer, keep_case, smoothing, param, min_count, max_vocab, vocab, force
    )
    reading = Reading(column, encoding, prose, store=Path(db))
    mode = "rebuild" if append else _mode(replace)
    ingest_texts(as_source(source), reading, request, Path(db), mode, Resources(memory, temp_dir))
    store = Store(db)
    if index:
        store.index(memory=memory, temp_dir=temp_dir)
    return store


def _mode(replace: bool) -> Literal["replace", "create"]:
    return "replace" if replace else "create"
