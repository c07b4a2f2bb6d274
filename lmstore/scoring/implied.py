"""The values that a model implies for n-grams that it does not list.

Some ARPA files list `a b c` without `a b` or `b c`. Other tools, and pruning, need all three.
"""

import numpy as np

from lmstore.ngrams.trie import Level, NgramValues, row_blocks, word_columns
from lmstore.scoring.lookup import Lookup


def fill_unlisted(lookup: Lookup, levels: list[Level], values: list[NgramValues]) -> None:
    if lookup.entry.method != "arpa":
        return
    for n, numbers in enumerate(values, 1):
        for rows in row_blocks(len(numbers.log10_probs)):
            if (unlisted := np.isnan(numbers.log10_probs[rows])).any():
                ngrams = [column[unlisted] for column in word_columns(levels[:n], rows)]
                numbers.log10_probs[rows][unlisted] = lookup.ngram_scores(ngrams)
