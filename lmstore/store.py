"""The public `Store`."""

import os
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from lmstore.bound import BoundModel
from lmstore.errors import StoreError
from lmstore.info import Info, describe
from lmstore.model import Model
from lmstore.results import Rows
from lmstore.settings import DEFAULT_STORE, PathLike, Reading, Resources, Size, Texts
from lmstore.storage.catalog import FORMAT_VERSION
from lmstore.storage.sidecars import beside
from lmstore.storage.snapshot import Parameters, Snapshot, file_version
from lmstore.storage.user_sql import make_engine, run_query

if TYPE_CHECKING:
    import pandas as pd
    import sqlalchemy

    from lmstore.analysis.check import Finding

ModelKey = tuple[str | None, str | None]  # the model's name and the lookup, either left open

_ROWS_AT_ONCE = 10_000


def open(db: PathLike = DEFAULT_STORE) -> "Store":
    """Open a store."""
    return Store(db)


class Store:
    """One DuckDB file of counts and models. It is safe across threads.

    It shows the file as it was when opened, until `refresh` or one of its own writes.
    """

    def __init__(self, db: PathLike = DEFAULT_STORE) -> None:
        self.path = Path(db).absolute()
        self.closed = False
        # Replaced as a whole, so that no call mixes two versions.
        self._version: tuple[Snapshot, dict[ModelKey, BoundModel]] | None = None
        self._load()
        _open_stores.add(self)

    def _load(self) -> tuple[Snapshot, dict[ModelKey, BoundModel]]:
        if self.closed:
            raise StoreError(f"The store {self.path} was closed. Open it again.")
        snapshot = Snapshot(self.path)
        if snapshot.catalog.meta["format_version"] < FORMAT_VERSION:
            from lmstore.storage.writing import upgrade

            snapshot = upgrade(snapshot)
        version = self._version = snapshot, {}
        return version

    @property
    def snapshot(self) -> Snapshot:
        """The current version. For lmstore's own use."""
        return (self._version or self._load())[0]

    def bind(self, key: ModelKey) -> BoundModel:
        """A model of the current version. For lmstore's own use."""
        snapshot, models = self._version or self._load()
        if key not in models:
            entry = snapshot.catalog.entry(key[0])
            lookup = key[1] or "auto"
            shared = models.setdefault((entry.model, lookup), BoundModel(snapshot, entry, lookup))
            models[key] = shared
        return models[key]

    def refresh(self) -> bool:
        """Move to the newest version of the file, models included. Says whether there was one."""
        if not self.is_outdated:
            return False
        self._load()
        return True

    @property
    def is_outdated(self) -> bool:
        """Whether the file has changed since this version of it was opened."""
        return file_version(self.path) != self.snapshot.version

    @contextmanager
    def _writing(self) -> Iterator[None]:
        if beside(self.path, ".wal").exists():
            # Another client's log must be saved first, which no open reader allows.
            self.snapshot.close()
            self._version = None
        yield
        self.refresh()

    def close(self) -> None:
        """Release the file. A `with` block does this too."""
        version, self._version, self.closed = self._version, None, True
        if version:
            version[0].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        if self.closed:
            return f"<lmstore.Store {self.path}, closed>"
        catalog = self.snapshot.catalog
        return (
            f"<lmstore.Store {self.path}: order {catalog.order}, {catalog.vocabulary_size:,} words, "
            f"{catalog.tokenizer.name} tokenizer, models {self.models}>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.path, self.snapshot.version)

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
        """Answer `p(word | history)`, `p(some words)`, `p(* | history)` or `count(some words)`."""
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
        """
        bound, resources = self.bind((model, None)), Resources(memory, temp_dir)
        for chooser in bound.short_choosers if short_histories else ():
            chooser.build(resources)
        return bound.chooser.build(resources)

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
        from lmstore.train.refitting import FitRequest, fit_model

        request = FitRequest(name, smoothing, order, param or {}, default)
        reading = Reading(column, encoding, prose)
        with self._writing():
            fit_model(self.path, request, tune, reading, Resources(memory, temp_dir))
        return self.model(name)

    def drop(self, name: str) -> None:
        """Remove a model. The counts stay."""
        from lmstore.train.refitting import drop_model

        with self._writing():
            drop_model(self.path, name)

    def prune(
        self,
        name: str,
        *,
        model: str | None = None,
        counts: Sequence[int] | None = None,
        entropy: float | None = None,
        size: int | None = None,
        default: bool = False,
        memory: Size = None,
        temp_dir: PathLike | None = None,
    ) -> Model:
        """Make a smaller model called `name` from `model`, or from the default one.

        Give `counts` (a threshold per order), `entropy` (the least rise in perplexity that keeps
        an n-gram), or `size` (the most n-grams to keep).
        """
        from lmstore.train.pruning import Pruning
        from lmstore.train.refitting import prune_model

        pruning = Pruning(counts and list(counts), entropy, size)
        with self._writing():
            prune_model(self.path, name, model, pruning, default, Resources(memory, temp_dir))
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
        """Write a model as ARPA or, with `counts` or to `.tsv` or `.parquet`, the n-gram counts."""
        from lmstore.exchange.operations import export_file

        export_file(self.bind((model, None)), Path(file), counts, Resources(memory, temp_dir))

    def check(self) -> list["Finding"]:
        """Verify the store's invariants. A finding that is not `ok` names the problem."""
        from lmstore.analysis.check import check_store

        return check_store(self.snapshot)

    def compare(
        self,
        texts: Texts,
        *,
        models: Sequence[str] | None = None,
        others: Sequence["PathLike | Store | Model"] = (),
        orders: Sequence[int] | None = None,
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
        from lmstore.analysis.lower_orders import at_orders
        from lmstore.neural.loading import is_neural, load
        from lmstore.tasks.comparing import hold_contest

        own = [self.bind((name, None)) for name in models or self.models]
        entrants: list[tuple[str, Any]] = [(model.entry.model, model) for model in own]
        with ExitStack() as stack:
            if orders:
                entrants = list(stack.enter_context(at_orders(own, orders)))
            for other in others:
                if is_neural(other):
                    entrants.append((str(other), load(str(other))))
                else:
                    guests = open_models(other, stack, only_default=False)
                    entrants += [(f"{m.store.path.name}:{m.name}", m.bound()) for m in guests]
            return hold_contest(
                entrants, texts, Reading(column, encoding, prose), task, adapt
            ).to_frame()

    def plot(
        self,
        kind: str,
        output: PathLike,
        texts: "Texts | None" = None,
        *,
        model: str | None = None,
        max_perplexity: float | None = None,
        percentile: float | None = None,
        column: str | None = None,
        encoding: str = "utf-8",
        prose: bool = False,
    ) -> None:
        """Draw `zipf` or `counts` or, from texts, `perplexity` by order and method or a `histogram`."""
        from lmstore.plots import Subject, draw

        subject = Subject(
            self, model, texts, Reading(column, encoding, prose), max_perplexity, percentile
        )
        draw(kind, subject, Path(output))

    def tune_spelling(self, pairs: Any, *, encoding: str = "utf-8") -> int:
        """Learn `spell`'s error model from noisy and clean text, and keep it in the store.

        `pairs` is a table file, a DataFrame or tuples. Returns how many misspellings it held.
        """
        from lmstore.tasks.spelling.pairs import learn_errors, read_pairs

        with self._writing():
            return learn_errors(self.path, read_pairs(pairs, encoding))

    def sql(
        self,
        query: str,
        params: Parameters | None = None,
        *,
        tables: Mapping[str, Any] | None = None,
    ) -> "pd.DataFrame":
        """Run a read-only query. It can read the DataFrames or Arrow tables in `tables` by name."""
        with run_query(self.snapshot, query, params, tables or {}) as result:
            return result.df()  # type: ignore[no-any-return]

    def sql_batches(self, query: str, params: Parameters | None = None) -> Iterator[Rows]:
        """Run a read-only query, and stream its result."""
        with run_query(self.snapshot, query, params, {}) as result:
            columns, rows = result.columns, result.iter_rows(_ROWS_AT_ONCE)
            yield Rows(columns, list(islice(rows, _ROWS_AT_ONCE)))
            while more := list(islice(rows, _ROWS_AT_ONCE)):
                yield Rows(columns, more)

    def engine(self) -> "sqlalchemy.Engine":
        """A read-only SQLAlchemy engine on the current version."""
        return make_engine(self.snapshot)


def open_models(
    source: "PathLike | Store | Model", stack: ExitStack, only_default: bool
) -> list[Model]:
    """The models that an argument stands for. A store opened for this closes with the stack."""
    if isinstance(source, Model):
        return [source]
    store = source if isinstance(source, Store) else stack.enter_context(Store(source))
    return [store.model()] if only_default else [store.model(name) for name in store.models]


_open_stores: "weakref.WeakSet[Store]" = weakref.WeakSet()
# A pool sends the model with every task, and the worker must not open the store each time.
_unpickled: dict[Path, Store] = {}


def _unpickle(path: Path, version: tuple[int, ...] | None) -> Store:
    store = _unpickled.get(path)
    if store is None or store.closed or store.snapshot.version not in (version, file_version(path)):
        store = _unpickled[path] = Store(path)
    return store


def _reopen_in_child() -> None:
    for store in _open_stores:
        store._version = None  # noqa: SLF001


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reopen_in_child)
