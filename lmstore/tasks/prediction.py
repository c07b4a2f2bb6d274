"""The likeliest next words."""

from bisect import bisect_left

import numpy as np

from lmstore.results import Rows
from lmstore.runtime.arrays import Array, Floats
from lmstore.scoring.stored_model import StoredModel
from lmstore.settings import check_positive
from lmstore.text.symbols import EOS_ID
from lmstore.text.tokenizers import Text

_SAMPLE_STRIDE = 32


def best_positions(scores: Floats, k: int) -> Array:
    """Where the k highest scores are, best first. Ties go to the earlier position."""
    sample = scores[::_SAMPLE_STRIDE]
    # The k-th best of a sample is no better than the k-th best of all.
    floor = np.partition(sample, -k)[-k] if len(sample) > k else -np.inf
    candidates = np.flatnonzero(scores >= floor)
    return candidates[np.argsort(-scores[candidates], kind="stable")[:k]]


def next_words(model: StoredModel, history: Text, k: int, prefix: Text) -> Rows:
    check_positive("k", k)
    before = model.tokens(history)
    log10_probs = model.lookup.distribution(before)
    first, end = EOS_ID, len(log10_probs)
    if start := "".join(model.tokens(prefix, before)):
        # Ids follow the words' order, so a prefix is a range of them.
        first = bisect_left(model.word_list, start, EOS_ID + 1)
        end = bisect_left(model.word_list, start + chr(0x10FFFF), first)
    best = first + best_positions(log10_probs[first:end], k)
    return model.word_rows(best, 10 ** log10_probs[best])
