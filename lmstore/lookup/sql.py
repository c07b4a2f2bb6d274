"""Scores straight from the store's tables, in one query per batch."""

import numpy as np
import pyarrow as pa

from lmstore.arrays import ROW_GROUP, Array, Bytes, Floats, Ids, to_numpy, to_table
from lmstore.storage.catalog import Catalog, ModelEntry
from lmstore.storage.snapshot import Database
from lmstore.symbols import BOS_ID, BOUNDARY_ID, UNK_ID


class SqlLookup:
    prefers_large_batches = True

    def __init__(self, database: Database, catalog: Catalog, entry: ModelEntry) -> None:
        self._database = database
        self._catalog = catalog
        self._entry = entry

    def word_ids(self, words: pa.Array) -> Ids:
        ids = np.full(len(words), UNK_ID, np.int32)
        found = self._database.table(
            "SELECT pos, word_id FROM lm__words JOIN vocabulary USING (word)",
            lm__words=to_table({"pos": np.arange(len(words)), "word": words}),
        )
        ids[to_numpy(found["pos"])] = to_numpy(found["word_id"])
        return ids

    def walk(self, ids: Ids) -> tuple[Floats, Bytes]:
        found = self._database.table(
            "SELECT pos, coalesce(log10_prob, 0) AS log10_prob, coalesce(ngram_length, 0) AS length "
            f"FROM {self._catalog.prefix}walk('lm__batch', {self._entry.model_id})",
            lm__batch=self._windows(ids),
        )
        positions = to_numpy(found["pos"])
        log10_probs, lengths = np.empty(len(ids)), np.empty(len(ids), np.uint8)
        log10_probs[positions] = to_numpy(found["log10_prob"])
        lengths[positions] = to_numpy(found["length"])
        return log10_probs, lengths

    def _windows(self, ids: Ids) -> pa.Table:
        """A row per token: x0 is its id, and x1, x2, ... are the ids before it in its history."""
        columns: dict[str, Array] = {"pos": np.arange(len(ids)), "x0": ids}
        continues = (ids != BOS_ID) & (ids != BOUNDARY_ID)
        for k in range(1, self._catalog.order):
            column = np.full(len(ids), BOUNDARY_ID, np.int32)
            if k < self._entry.max_order:
                np.copyto(column[1:], columns[f"x{k - 1}"][:-1], where=continues[1:])
            columns[f"x{k}"] = column
        table = to_table(columns)
        return pa.Table.from_batches(table.to_batches(ROW_GROUP), table.schema)
