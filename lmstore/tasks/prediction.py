"""The likeliest next words."""

from bisect import bisect_left

import numpy as np

from lmstore.arrays import Array, Floats, Ids, to_numpy
from lmstore.bound import BoundModel
from lmstore.lookup.index import IndexLookup
from lmstore.methods import TOP_PREFIX
from lmstore.results import Rows
from lmstore.settings import check_positive
from lmstore.storage.catalog import grams_table
from lmstore.symbols import BOS_ID, EOS_ID
from lmstore.train.estimation import Formulas, estimate_order

# The chooser's measure of one distribution by SQL, in tokens.
_WORK = 100
_SAMPLE_STRIDE = 32


def distribution(model: BoundModel, history: list[str]) -> Floats:
    """Every word's log10 probability after the history, by word id."""
    history = model.relevant(history)
    index = model.chooser.index_for(_WORK, one_off=True)
    if index is None:
        found = model.snapshot.table(
            f"SELECT log10_prob FROM {model.prefix}distribution(?, ?) ORDER BY word_id",
            [history, model.entry.model],
        )
        return to_numpy(found.column(0)).copy()
    ids = model.word_ids(history)
    return index.distribution(ids) if model.is_stored(history) else _after_short(model, index, ids)


def _after_short(model: BoundModel, index: IndexLookup, history: Ids) -> Floats:
    """The method's formula on the raw counts after the history, over the stored order below."""
    method, n, size = (
        model.entry.smoothing,
        len(history) + 1,
        model.snapshot.catalog.vocabulary_size,
    )
    assert method
    log10_probs = index.distribution(history[1:]) if n > 1 else np.full(size, -np.log10(size - 1))
    matches = "".join(f" AND w{i} = {word}" for i, word in enumerate(history.tolist(), 1))
    found = model.snapshot.table(
        f"SELECT w{n}, count FROM {grams_table(n)} WHERE w{n} <> {BOS_ID}{matches}"
    )
    if len(found):
        words, counts = map(to_numpy, found.columns)
        formulas = Formulas.of(model.snapshot, model.entry, n, TOP_PREFIX)
        starts, whole = np.array([0, len(words)]), np.ones(1, bool)
        weights, probs = estimate_order(formulas, counts, 10 ** log10_probs[words], starts, whole)
        log10_probs += np.log10(weights[0])
        log10_probs[words] = np.log10(probs)
    log10_probs[BOS_ID] = -np.inf
    return log10_probs


def best_positions(scores: Floats, k: int) -> Array:
    """Where the k highest scores are, best first. Ties go to the earlier position."""
    sample = scores[::_SAMPLE_STRIDE]
    # The k-th best of a sample is no better than the k-th best of all.
    floor = np.partition(sample, -k)[-k] if len(sample) > k else -np.inf
    candidates = np.flatnonzero(scores >= floor)
    return candidates[np.argsort(-scores[candidates], kind="stable")[:k]]


def word_rows(model: BoundModel, ids: Array, probs: Floats) -> Rows:
    words = model.word_list
    return Rows(
        ["word", "prob"], [(words[i], p) for i, p in zip(ids.tolist(), probs.tolist(), strict=True)]
    )


def next_words(model: BoundModel, history: str, k: int, prefix: str) -> Rows:
    check_positive("k", k)
    log10_probs = distribution(model, model.tokens(history))
    first, end = EOS_ID, len(log10_probs)
    if start := "".join(model.tokens(prefix)):
        # Ids follow the words' order, so a prefix is a range of them.
        first = bisect_left(model.word_list, start, EOS_ID + 1)
        end = bisect_left(model.word_list, start + chr(0x10FFFF), first)
    best = first + best_positions(log10_probs[first:end], k)
    return word_rows(model, best, 10 ** log10_probs[best])
