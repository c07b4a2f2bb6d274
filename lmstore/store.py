"""The public `Store`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lmstore.analysis.info import Info, describe
from lmstore.corpus.searchable import SearchableStore
from lmstore.model import Model
from lmstore.model_tasks import stored_getter
from lmstore.results import Rows
from lmstore.runtime.sql import SqlParameters
from lmstore.settings import DEFAULT_STORE, PathLike, Reading, Resources, Size, Texts
from lmstore.storage.user_sql import make_engine, run_query, to_frame

if TYPE_CHECKING:
    import duckdb
    import pandas as pd
    import sqlalchemy

    from lmstore.analysis.check import Finding
    from lmstore.storage.writing import Draft, Mode


_ROWS_AT_ONCE = 10_000


def open(db: PathLike = DEFAULT_STORE) -> "Store":
    """Open a store."""
    return Store(db)


class Store(SearchableStore):
    """One DuckDB file of counts and models. It is safe across threads.

    It shows the file as it was when opened, until `refresh` or one of its own writes.
    """

    @contextmanager
    def _amending(
        self, memory: Size = None, temp_dir: PathLike | None = None, mode: "Mode" = "amend"
    ) -> Iterator["Draft"]:
        from lmstore.storage.writing import write_store

        # Asking for the snapshot refuses a closed store.
        with write_store(self.snapshot.path, mode, Resources(memory, temp_dir)) as draft:
            yield draft
        self.refresh()

    def __repr__(self) -> str:
        if self.closed:
            return f"<lmstore.Store {self.path}, closed>"
        catalog = self.snapshot.catalog
        return (
            f"<lmstore.Store {self.path}: order {catalog.order}, {catalog.vocabulary_size:,} words, "
            f"{catalog.tokenizer.name} tokenizer, models {self.models}>"
        )

    @property
    def models(self) -> list[str]:
        """The models' names."""
        return [entry.model for entry in self.snapshot.catalog.models]

    def model(self, name: str | None = None, *, lookup: str | None = None) -> Model:
        """The named model, or the default one. `lookup` forces `"sql"` or `"index"`."""
        return Model(self, name, lookup)

    def info(self) -> Info:
        """What is in the store."""
        return describe(self.snapshot)

    def query(self, text: str, *, model: str | None = None, limit: int | None = None) -> Rows:
        """The `Rows` for `p(word | history)`, `p(some words)`, `p(* | history)` or `count(words)`."""
        return self.model(model).query(text, limit)

    def index(
        self,
        model: str | None = None,
        *,
        short_histories: bool = False,
        memory: Size = None,
        temp_dir: PathLike | None = None,
    ) -> Path:
        """Build a model's lookup index now, unless a current one is there. Returns its path.

        With `short_histories`, also those for histories of fewer than `order - 1` words.
        If the store keeps its text, the indexes for searching it are built too.
        """
        lookup, resources = self.stored((model, None)).lookup, Resources(memory, temp_dir)
        if self.snapshot.catalog.text:
            self._text.build_indexes(resources)
        return lookup.build_indexes(short_histories, resources)

    def fit(
        self,
        name: str,
        smoothing: str | None = None,
        *,
        order: int | None = None,
        param: Mapping[str, float | Sequence[float]] | None = None,
        tune: "Texts | None" = None,
        default: bool = False,
        column: str | None = None,
        encoding: str = "utf-8",
        prose: bool = False,
        memory: Size = None,
        temp_dir: PathLike | None = None,
    ) -> Model:
        """Estimate a model from the counts, in place of any model of that name.

        With no `smoothing`, an existing model keeps its method and takes up the values in
        `smoothing_parameters`. `tune` is held-out text for the free parameters and for `adapt`.
        """
        from lmstore.building.refitting import FitRequest, fit_model
        from lmstore.io.sources import read_held_out

        held_out = [] if tune is None else read_held_out(tune, Reading(column, encoding, prose))
        with self._amending(memory, temp_dir) as draft:
            fit_model(draft, FitRequest(name, smoothing, order, param or {}, default), held_out)
        return self.model(name)

    def drop(self, name: str, *, memory: Size = None, temp_dir: PathLike | None = None) -> None:
        """Remove a model, and free its space. The counts stay."""
        from lmstore.building.refitting import drop_model

        with self._amending(memory, temp_dir, "shrink") as draft:
            drop_model(draft, name)

    def prune(
        self,
        name: str,
        *,
        model: str | None = None,
        counts: Sequence[int] | None = None,
        entropy: float | None = None,
        size: int | str | None = None,
        default: bool = False,
        memory: Size = None,
        temp_dir: PathLike | None = None,
    ) -> Model:
        """Make a smaller model called `name` from `model`, or from the default one.

        Give `counts` (a threshold per order), `entropy` (the least rise in perplexity that keeps
        an n-gram), or `size`: the most n-grams to keep or, as in `"20MB"`, the most bytes that the
        model takes when it is exported as a store of its own.
        """
        from lmstore.building.pruning import Pruning
        from lmstore.building.refitting import prune_model

        pruning = Pruning(counts and list(counts), entropy, size)
        with self._amending(memory, temp_dir) as draft:
            prune_model(draft, name, model, pruning, default)
        return self.model(name)

    def export(
        self,
        file: PathLike,
        *,
        model: str | None = None,
        counts: bool = False,
        memory: Size = None,
        temp_dir: PathLike | None = None,
    ) -> None:
        """Write a model as ARPA or, with `counts` or to `.tsv` or `.parquet`, the n-gram counts.

        To `.bin`, `.binary` or `.klm`, the model goes in KenLM's probing format. To `.duckdb`,
        it becomes a store of its own, with no counts and no text.
        """
        from lmstore.formats.export import export_file

        export_file(self.stored((model, None)), Path(file), counts, Resources(memory, temp_dir))

    def check(self, *, memory: Size = None, temp_dir: PathLike | None = None) -> list["Finding"]:
        """Verify the store's invariants. A finding that is not `ok` names the problem."""
        from lmstore.analysis.check import check_store

        return check_store(self.snapshot, Resources(memory, temp_dir))

    def compare(
        self,
        texts: Texts,
        *,
        models: str | Sequence[str] | None = None,
        others: "PathLike | Store | Model | Sequence[PathLike | Store | Model]" = (),
        orders: int | Sequence[int] | None = None,
        task: str = "perplexity",
        adapt: bool = False,
        column: str | None = None,
        encoding: str = "utf-8",
        prose: bool = False,
    ) -> "pd.DataFrame":
        """A row per model, best first.

        `others` adds the models of other stores, and `hf:NAME` a neural one. `orders` rates each
        model's method at those orders. A `task` ranks by `spell`, `rescore` or `fill` instead.
        """
        from lmstore.analysis.compare.ranking import rank_models
        from lmstore.neural.loading import is_neural, load

        models = [models] if isinstance(models, str) else models
        others = [others] if isinstance(others, str | os.PathLike | Store | Model) else others
        orders = [orders] if isinstance(orders, int) else orders
        own = [self.stored((name, None)) for name in models or self.models]
        guests: list[tuple[str, Any]] = []
        with ExitStack() as stack:
            for other in others:
                if is_neural(other):
                    guests.append((str(other), load(str(other))))
                else:
                    found = open_models(other, stack, only_default=False)
                    guests += [(f"{m.store.path.name}:{m.name}", m.stored()) for m in found]
            reading = Reading(column, encoding, prose)
            return rank_models(own, guests, texts, reading, orders, task, adapt).to_frame()

    def plot(
        self,
        kind: str,
        output: PathLike,
        texts: "Texts | None" = None,
        *,
        model: str | None = None,
        max_perplexity: float | None = None,
        percentile: float | None = None,
        plain: bool = False,
        against: "Model | Store | PathLike | None" = None,
        by: str | None = None,
        where: str | Mapping[str, Any] | None = None,
        column: str | None = None,
        encoding: str = "utf-8",
        prose: bool = False,
    ) -> None:
        """Draw `zipf` or `counts` or, from texts, `perplexity` by order and method or a `histogram`.

        For `trend`, the texts are patterns, whose frequency in the kept text is drawn `by` a column.
        """
        from lmstore.analysis.plots import Subject, draw

        models = [self.stored((name, None)) for name in ([model] if model else self.models)]
        reading = Reading(column, encoding, prose)
        with stored_getter(against) as other:
            against_model = other() if other else None
            given = texts, reading, max_perplexity, percentile, plain, against_model
            draw(kind, Subject(self.stored((model, None)), models, *given, by, where), Path(output))

    def tune_spelling(self, pairs: Any, *, encoding: str = "utf-8") -> int:
        """Learn `spell`'s error model from noisy and clean text, and keep it in the store.

        `pairs` is a table file, a DataFrame or tuples. Returns how many misspellings it held.
        """
        from lmstore.tasks.spelling.pairs import learn_errors, read_pairs

        examples = read_pairs(pairs, encoding)
        with self._amending() as draft:
            return learn_errors(draft, examples)

    def sql(
        self,
        query: str,
        params: SqlParameters | None = None,
        *,
        tables: Mapping[str, Any] | None = None,
    ) -> "pd.DataFrame":
        """Run a read-only query. It can read the DataFrames or Arrow tables in `tables` by name."""
        with run_query(self.version, query, params, tables or {}) as result:
            return to_frame(result)  # type: ignore[no-any-return]

    def sql_batches(self, query: str, params: SqlParameters | None = None) -> Iterator[Rows]:
        """Run a read-only query, and stream its result."""
        with run_query(self.version, query, params, {}) as result:
            columns, rows = result.columns, result.iter_rows(_ROWS_AT_ONCE)
            yield Rows(columns, list(islice(rows, _ROWS_AT_ONCE)))
            while more := list(islice(rows, _ROWS_AT_ONCE)):
                yield Rows(columns, more)

    def engine(self) -> "sqlalchemy.Engine":
        """A read-only SQLAlchemy engine on the current version."""
        return make_engine(self.version)

    def register(self, connection: "duckdb.DuckDBPyConnection") -> None:
        """Add `lm_score`, `lm_prob`, `lm_score_table` and `lm_tokenize` to your own DuckDB connection.

        They are temporary, and answer from the current version for as long as the store is open.
        """
        self.version.register(connection)


def open_models(
    source: "PathLike | Store | Model", stack: ExitStack, only_default: bool
) -> list[Model]:
    """The models that an argument stands for. A store opened for this closes with the stack."""
    if isinstance(source, Model):
        return [source]
    store = source if isinstance(source, Store) else stack.enter_context(Store(source))
    return [store.model()] if only_default else [store.model(name) for name in store.models]
