"""Read a store's tables back into arrays."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from lmstore.errors import StoreError
from lmstore.ngrams.trie import (
    BLOCK_ROWS,
    Level,
    NgramValues,
    context_blocks,
    row_blocks,
    word_columns,
)
from lmstore.runtime.arrays import Array, Floats, Ids, integer_type, offsets_of, to_numpy
from lmstore.runtime.progress import report
from lmstore.runtime.sql import Database
from lmstore.runtime.threads import ordered_map
from lmstore.runtime.workspace import Workspace
from lmstore.storage.catalog import ModelEntry, grams_table
from lmstore.storage.snapshot import Snapshot, StoreReader


def read_words(database: Database) -> pa.Array:
    """The vocabulary, in the order of its ids."""
    words = database.table("SELECT word FROM vocabulary ORDER BY word_id").column(0)
    return words.cast(pa.large_string()).combine_chunks()


def read_levels(
    snapshot: Snapshot, order: int, workspace: Workspace, with_counts: bool = True
) -> list[Level]:
    sizes = snapshot.catalog.ngrams
    count_type = None
    if with_counts:
        count_type = integer_type(snapshot.value("SELECT sum(count) FROM vocabulary"))
    levels, starts = [], np.array([0, sizes[0]], np.int32)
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
            snapshot, grams_table(n), {k: v for k, v in targets.items() if v is not None}, workspace
        )
        levels.append(Level(words, starts, counts))
        if next_starts is not None:
            starts = np.cumsum(next_starts, out=next_starts)
            _require_whole(grams_table(n), int(starts[-1]) == sizes[n])
    return levels


def _read_into(
    database: Database, table: str, targets: dict[str, Array], workspace: Workspace
) -> None:
    """Fill each array with the column, or the expression, that is its key."""
    size = len(next(iter(targets.values())))

    def placed_batches() -> Iterator[tuple[slice, pa.RecordBatch]]:
        done = 0
        for batch in database.batches(f"SELECT {', '.join(targets)} FROM {table}", BLOCK_ROWS):
            _require_whole(table, done + len(batch) <= size)
            yield slice(done, done := done + len(batch)), batch
        _require_whole(table, done == size)

    def copy(placed: tuple[slice, pa.RecordBatch]) -> int:
        rows, batch = placed
        for target, column in zip(targets.values(), batch.columns, strict=True):
            target[rows] = to_numpy(column)
        return int(rows.stop)

    for done in ordered_map(copy, placed_batches(), workspace.budget.threads):
        report("Reading the store", done, size)
        workspace.release_pages()


def _require_whole(table: str, is_whole: bool) -> None:
    if not is_whole:
        raise StoreError(f"The store's table {table} was altered. `lmstore check` says how.")


def read_values(reader: StoreReader, entry: ModelEntry, workspace: Workspace) -> list[NgramValues]:
    """A model's stored values, lined up with the levels."""
    orders = []
    for n, size in enumerate(reader.catalog.ngrams[: entry.max_order], 1):
        probs = workspace.zeros(size, np.float32)
        backoffs = workspace.zeros(size if n < entry.max_order else 0, np.float32)
        targets = {"coalesce(log10_prob, 'nan')": probs}
        targets |= {"coalesce(log10_backoff, 0)": backoffs} if n < entry.max_order else {}
        _read_into(reader, entry.values_table(n), targets, workspace)
        orders.append(NgramValues(probs, backoffs))
    return orders


def read_model(
    snapshot: Snapshot, entry: ModelEntry, workspace: Workspace
) -> tuple[list[Level], list[NgramValues]]:
    """Just the n-grams that the model needs, which for a pruned one are few of the store's."""
    levels = read_levels(snapshot, entry.max_order, workspace, with_counts=False)
    values = read_values(snapshot, entry, workspace)
    if entry.method == "pruned":
        # From the top down, so that the level below still says which contexts are listed.
        for n in range(len(levels) - 1, 0, -1):
            contexts = values[n - 1].log10_probs
            levels[n], values[n] = _listed_rows(levels[n], values[n], contexts, workspace)
    return levels, values


def fill_unlisted(
    levels: list[Level], values: list[NgramValues], score: Callable[[list[Ids]], Floats]
) -> None:
    """Some ARPA files list `a b c` without `a b` or `b c`. Other tools, and pruning, need all three."""
    for n, numbers in enumerate(values, 1):
        for rows in row_blocks(len(numbers.log10_probs)):
            if (unlisted := np.isnan(numbers.log10_probs[rows])).any():
                ngrams = [column[unlisted] for column in word_columns(levels[:n], rows)]
                numbers.log10_probs[rows][unlisted] = score(ngrams)


def _listed_rows(
    level: Level, values: NgramValues, context_probs: Array, workspace: Workspace
) -> tuple[Level, NgramValues]:
    """Pruning keeps the context of every n-gram that it keeps."""
    sources = [level.words, values.log10_probs, values.log10_backoffs]
    columns = [workspace.column(len(source), source.dtype) for source in sources]
    starts = workspace.column(len(level.starts), level.starts.dtype)
    for block in context_blocks(level):
        listed = ~np.isnan(values.log10_probs[block.rows])
        before = offsets_of(listed)[block.starts(level)[:-1]]
        starts.append(columns[0].length + before[~np.isnan(context_probs[block.contexts])])
        for column, source in zip(columns, sources, strict=True):
            if len(source):
                column.append(source[block.rows][listed])
        workspace.release_pages()
    starts.append([columns[0].length])
    words, log10_probs, log10_backoffs = (column.finish() for column in columns)
    return Level(words, starts.finish()), NgramValues(log10_probs, log10_backoffs)
