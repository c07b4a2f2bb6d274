"""Read a store's tables back into arrays."""

from functools import partial

import numpy as np
import pyarrow as pa

from lmstore.arrays import Array, integer_type, to_numpy
from lmstore.storage.catalog import ModelEntry, grams_table, read_meta
from lmstore.storage.snapshot import Database, Snapshot
from lmstore.trie import Level, Values, build_level, row_blocks, unigram_level
from lmstore.workspace import Workspace


def read_words(database: Database) -> pa.Array:
    """The vocabulary, in the order of its ids."""
    words = database.table("SELECT word FROM vocabulary ORDER BY word_id").column(0)
    return words.cast(pa.large_string()).combine_chunks()


def read_rows(database: Database, table: str, columns: str, rows: slice) -> list[Array]:
    result = database.table(
        f"SELECT {columns} FROM {table} WHERE rowid >= {rows.start} AND rowid < {rows.stop}"
    )
    return [to_numpy(column) for column in result.columns]


def read_levels(
    snapshot: Snapshot, order: int, workspace: Workspace, with_counts: bool = True
) -> list[Level]:
    sizes = snapshot.catalog.meta["ngrams"]
    counts, count_column = None, ""
    if with_counts:
        [counts] = read_rows(snapshot, grams_table(1), "count", slice(0, sizes[0]))
        counts = counts.astype(integer_type(int(counts.sum())))
        count_column = f", count::{'INTEGER' if counts.dtype == np.int32 else 'BIGINT'}"
    levels = [unigram_level(sizes[0], counts)]
    for n, size in enumerate(sizes[1:order], 2):
        columns = ", ".join(f"w{i}" for i in range(1, n + 1)) + count_column
        read = partial(read_rows, snapshot, grams_table(n), columns)
        levels.append(build_level(levels, size, read, workspace))
    return levels


def read_values(database: Database, entry: ModelEntry, workspace: Workspace) -> list[Values]:
    """A model's stored values, lined up with the levels."""
    return [_read_order(database, entry, n, workspace) for n in range(1, entry.max_order + 1)]


def _read_order(database: Database, entry: ModelEntry, n: int, workspace: Workspace) -> Values:
    size = read_meta(database.cursor)["ngrams"][n - 1]
    is_top = n == entry.max_order
    values = Values(
        workspace.zeros(size, np.float32), workspace.zeros(0 if is_top else size, np.float32)
    )
    columns = "coalesce(log10_prob, 'nan')" + ("" if is_top else ", coalesce(log10_backoff, 0)")

    def read(rows: slice) -> None:
        found = read_rows(database, entry.values_table(n), columns, rows)
        for target, column in zip((values.log10_probs, values.log10_backoffs), found, strict=False):
            target[rows] = column

    workspace.run(f"Reading {n}-grams", read, row_blocks(size))
    return values
