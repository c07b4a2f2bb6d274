"""Whole distributions that need the store's tables."""

import numpy as np

from lmstore.arrays import Floats, Ids, to_numpy
from lmstore.formulas import Formulas, estimate_order
from lmstore.lookup.index import IndexLookup
from lmstore.methods import TOP_PREFIX
from lmstore.storage.catalog import ModelEntry, grams_table
from lmstore.storage.snapshot import Snapshot
from lmstore.symbols import BOS_ID


def by_sql(snapshot: Snapshot, entry: ModelEntry, history: list[str]) -> Floats:
    query = f"SELECT log10_prob FROM {snapshot.catalog.prefix}distribution(?, ?) ORDER BY word_id"
    return to_numpy(snapshot.table(query, [history, entry.model]).column(0)).copy()


def after_short_history(
    snapshot: Snapshot, entry: ModelEntry, index: IndexLookup, history: Ids
) -> Floats:
    """The method's formula on the raw counts after the history, over the index's order below."""
    n, size = len(history) + 1, snapshot.catalog.vocabulary_size
    log10_probs = index.distribution(history[1:]) if n > 1 else np.full(size, -np.log10(size - 1))
    matches = "".join(f" AND w{i} = {word}" for i, word in enumerate(history.tolist(), 1))
    found = snapshot.table(
        f"SELECT w{n}, count FROM {grams_table(n)} WHERE w{n} <> {BOS_ID}{matches}"
    )
    if len(found):
        words, counts = map(to_numpy, found.columns)
        formulas = Formulas.of(snapshot, entry, n, TOP_PREFIX)
        starts, whole = np.array([0, len(words)]), np.ones(1, bool)
        weights, probs = estimate_order(formulas, counts, 10 ** log10_probs[words], starts, whole)
        log10_probs += np.log10(weights[0])
        log10_probs[words] = np.log10(probs)
    log10_probs[BOS_ID] = -np.inf
    return log10_probs
