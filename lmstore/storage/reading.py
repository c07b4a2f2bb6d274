"""Read a store's tables back into arrays."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np
import pyarrow as pa

from lmstore.errors import StoreError
from lmstore.ngrams.trie import (
    BLOCK_ROWS,
    Level,
    NgramValues,
    context_blocks,
)
from lmstore.runtime.arrays import Array, integer_type, offsets_of, to_numpy
from lmstore.runtime.progress import report
from lmstore.runtime.sql import Database
from lmstore.runtime.threads import ordered_map
from lmstore.runtime.workspace import Workspace
from lmstore.storage.catalog import ModelEntry, grams_table
from lmstore.storage.snapshot import StoreReader

T = TypeVar("T")


def read_words(database: Database) -> pa.Array:
    """The vocabulary, in the order of its ids."""
    words = database.table("SELECT word FROM vocabulary ORDER BY word_id").column(0)
    return words.cast(pa.large_string()).combine_chunks()


def read_levels(
    reader: StoreReader, order: int, workspace: Workspace, with_counts: bool = True
) -> list[Level]:
    return list(each_level(reader, order, workspace, with_counts))


def each_level(
    reader: StoreReader, order: int, workspace: Workspace, with_counts: bool
) -> Iterator[Level]:
    sizes = reader.catalog.ngrams
    count_type = None
    if with_counts:
        count_type = integer_type(reader.value("SELECT sum(count) FROM vocabulary"))
    starts = np.array([0, sizes[0]], np.int32)
    for n, size in enumerate(sizes[:order], 1):
        words = workspace.zeros(size, np.int32)
        counts = workspace.zeros(size, count_type) if count_type else None
        next_starts = workspace.zeros(size + 1, integer_type(sizes[n])) if n < order else None
        targets = {
            f"w{n}": words,
            "count": counts,
            "children": None if next_starts is None else next_starts[1:],
        }
        _read_into(
            reader, grams_table(n), {k: v for k, v in targets.items() if v is not None}, workspace
        )
        yield Level(words, starts, counts)
        if next_starts is not None:
            starts = np.cumsum(next_starts, out=next_starts)
            _require_whole(grams_table(n), int(starts[-1]) == sizes[n])


def map_batches(
    work: Callable[[slice, list[Array]], T],
    database: Database,
    table: str,
    columns: Iterable[str],
    size: int,
    workspace: Workspace,
) -> Iterator[T]:
    """Run the work, on threads, on each run of the table's `size` rows and its columns' values."""

    def placed_batches() -> Iterator[tuple[slice, pa.RecordBatch]]:
        done = 0
        for batch in database.batches(f"SELECT {', '.join(columns)} FROM {table}", BLOCK_ROWS):
            _require_whole(table, done + len(batch) <= size)
            yield slice(done, done := done + len(batch)), batch
            report("Reading the store", done, size)
        _require_whole(table, done == size)

    def run(placed: tuple[slice, pa.RecordBatch]) -> T:
        return work(placed[0], list(map(to_numpy, placed[1].columns)))

    return ordered_map(run, placed_batches(), workspace.budget.threads)


def _read_into(
    database: Database, table: str, targets: dict[str, Array], workspace: Workspace
) -> None:
    """Fill each array with the column, or the expression, that is its key."""

    def copy(rows: slice, columns: list[Array]) -> None:
        for target, column in zip(targets.values(), columns, strict=True):
            target[rows] = column

    list(map_batches(copy, database, table, targets, len(next(iter(targets.values()))), workspace))


def _require_whole(table: str, is_whole: bool) -> None:
    if not is_whole:
        raise StoreError(f"The store's table {table} was altered. `lmstore check` says how.")


def read_values(reader: StoreReader, entry: ModelEntry, workspace: Workspace) -> list[NgramValues]:
    """A model's stored values, lined up with the levels."""
    return [read_order(reader, entry, n, workspace) for n in range(1, entry.max_order + 1)]


def read_order(reader: StoreReader, entry: ModelEntry, n: int, workspace: Workspace) -> NgramValues:
    size = reader.catalog.ngrams[n - 1]
    probs = workspace.zeros(size, np.float32)
    backoffs = workspace.zeros(size if n < entry.max_order else 0, np.float32)
    targets = {"coalesce(log10_prob, 'nan')": probs}
    targets |= {"coalesce(log10_backoff, 0)": backoffs} if n < entry.max_order else {}
    _read_into(reader, entry.values_table(n), targets, workspace)
    return NgramValues(probs, backoffs)


def read_model(
    reader: StoreReader, entry: ModelEntry, workspace: Workspace
) -> tuple[list[Level], list[NgramValues]]:
    """Just the n-grams that the model needs, which for a pruned one are few of the store's."""
    levels = read_levels(reader, entry.max_order, workspace, with_counts=False)
    values = read_values(reader, entry, workspace)
    return listed_only(levels, values, workspace) if entry.method == "pruned" else (levels, values)


def listed_only(
    levels: list[Level], values: list[NgramValues], workspace: Workspace
) -> tuple[list[Level], list[NgramValues]]:
    """A pruned model without the rows that it dropped."""
    pairs = [
        _listed_rows(level, numbers, below.log10_probs, workspace)
        for level, numbers, below in zip(levels[1:], values[1:], values, strict=False)
    ]
    return [levels[0], *(pair[0] for pair in pairs)], [values[0], *(pair[1] for pair in pairs)]


def _listed_rows(
    level: Level, values: NgramValues, context_probs: Array, workspace: Workspace
) -> tuple[Level, NgramValues]:
    """Pruning keeps the context of every n-gram that it keeps."""
    sources = [level.words, values.log10_probs, values.log10_backoffs]
    columns = [workspace.column(len(source), source.dtype) for source in sources]
    starts = workspace.column(len(level.starts), level.starts.dtype)
    for block in context_blocks(level, workspace):
        listed = ~np.isnan(values.log10_probs[block.rows])
        before = offsets_of(listed)[block.starts(level)[:-1]]
        starts.append(columns[0].length + before[~np.isnan(context_probs[block.contexts])])
        for column, source in zip(columns, sources, strict=True):
            if len(source):
                column.append(source[block.rows][listed])
    starts.append([columns[0].length])
    words, log10_probs, log10_backoffs = (column.finish() for column in columns)
    return Level(words, starts.finish()), NgramValues(log10_probs, log10_backoffs)
