"""The public functions that make a store."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Literal, TypeVar

from lmstore.errors import UsageError
from lmstore.model import Model
from lmstore.settings import (
    DEFAULT_STORE,
    PathLike,
    Reading,
    Resources,
    Size,
    Texts,
    as_source,
    is_spark_frame,
)
from lmstore.smoothing.methods import DEFAULT_METHOD, find_method
from lmstore.store import Store, open_models
from lmstore.text.tokenizers import find_tokenizer

T = TypeVar("T")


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
    spark: str | None = None,
    drop_counts: Sequence[int] | None = None,
    append: bool = False,
    replace: bool = False,
    force: bool = False,
    index: bool = False,
) -> Store:
    """Count a corpus, fit a model named `default`, and return the open store.

    `source` is a path, Paths, a DataFrame or an iterable of texts. A new store has order 5, the
    `words` tokenizer and modified Kneser-Ney unless told otherwise. With `append`, the store's own
    settings hold, and `force` counts content that it has counted before.

    Counting runs on Spark for a Spark DataFrame, or for files if `spark` names a master. There,
    `drop_counts` drops n-grams that occur at most that often, per order.
    """
    from lmstore.building.ingestion import Request, ingest_with, local_counter

    _check_modes(append, replace)
    request = Request(
        order, tokenizer, keep_case, smoothing, param, min_count, max_vocab, vocab, force
    )
    reading = Reading(column, encoding, prose, store=Path(db))
    mode = "rebuild" if append else _mode(replace)
    if spark or is_spark_frame(source):
        from lmstore.spark.counting import spark_counter

        counter = spark_counter(as_source(source), reading, spark, drop_counts)
    elif drop_counts:
        raise UsageError(
            "--drop-counts is for --spark. Here, use `lmstore prune --counts` afterwards."
        )
    else:
        counter = local_counter(as_source(source), reading)
    ingest_with(counter, request, encoding, Path(db), mode, Resources(memory, temp_dir))
    store = Store(db)
    if index:
        store.index(memory=memory, temp_dir=temp_dir)
    return store


def _mode(replace: bool) -> Literal["replace", "create"]:
    return "replace" if replace else "create"


def import_file(
    file: PathLike,
    db: PathLike = DEFAULT_STORE,
    *,
    counts: bool = False,
    tokenizer: str = "whitespace",
    keep_case: bool = False,
    smoothing: str | None = None,
    param: Mapping[str, float | Sequence[float]] | None = None,
    encoding: str = "utf-8",
    memory: Size = None,
    temp_dir: PathLike | None = None,
    replace: bool = False,
) -> Store:
    """Make a store from an ARPA file or, with `counts`, from n-gram counts.

    A `.tsv` or `.parquet` file is taken for counts. This is the command `import`.
    """
    from lmstore.formats.importing import import_arpa, import_counts
    from lmstore.io.files import list_files
    from lmstore.io.tables import table_format
    from lmstore.storage.writing import write_store

    path, splitter = Path(file), find_tokenizer(tokenizer, keep_case)
    list_files([path])
    counts = counts or table_format(path) is not None
    if not counts and (smoothing or param):
        raise UsageError(
            "An ARPA model is already smoothed. --smoothing and --param are for --counts."
        )
    method = find_method(smoothing or DEFAULT_METHOD)
    with write_store(Path(db), _mode(replace), Resources(memory, temp_dir)) as draft:
        if counts:
            import_counts(draft, path, splitter, encoding, method, param or {})
        else:
            import_arpa(draft, path, splitter, encoding)
    return Store(db)


def merge(
    stores: Sequence[PathLike | Store],
    db: PathLike = DEFAULT_STORE,
    *,
    append: bool = False,
    replace: bool = False,
    force: bool = False,
    memory: Size = None,
    temp_dir: PathLike | None = None,
) -> Store:
    """Write the sum of the stores' counts to `db`, with the first one's models fitted again.

    The counts of `db` itself come first if it is among the stores, if `append` is set, or if it
    exists and only one store is named.
    """
    from lmstore.building.merging import merge_files

    _check_modes(append, replace)
    target = Path(db)
    paths = [store.path if isinstance(store, Store) else Path(store) for store in _several(stores)]
    others = [path for path in paths if path.resolve() != target.resolve()]
    adds = append or others != paths or (len(paths) == 1 and target.exists() and not replace)
    merge_files(
        others, target, "rebuild" if adds else _mode(replace), force, Resources(memory, temp_dir)
    )
    return Store(db)


def mix(
    stores: Sequence[PathLike | Store | Model],
    db: PathLike = DEFAULT_STORE,
    *,
    weights: Sequence[float] | None = None,
    tune: "Texts | None" = None,
    test: "Texts | None" = None,
    column: str | None = None,
    encoding: str = "utf-8",
    prose: bool = False,
    replace: bool = False,
    memory: Size = None,
    temp_dir: PathLike | None = None,
) -> Store:
    """Interpolate the stores' default models into one backoff model, and write it to `db`.

    The weights are equal unless given or tuned on held-out text. The model's `mixture` in `info`
    has them, with the perplexities on `test`, or else on `tune`.
    """
    from lmstore.building.mixing import mix_files

    with ExitStack() as stack:
        models = [
            open_models(store, stack, only_default=True)[0].stored() for store in _several(stores)
        ]
        reading, resources = Reading(column, encoding, prose), Resources(memory, temp_dir)
        mix_files(models, Path(db), _mode(replace), weights, (tune, test), reading, resources)
    return Store(db)


def _several(stores: Sequence[T]) -> Sequence[T]:
    return [stores] if isinstance(stores, str | os.PathLike | Store) else stores  # type: ignore[list-item]


def _check_modes(append: bool, replace: bool) -> None:
    if append and replace:
        raise UsageError("Give only one of --append and --replace.")
