"""What counts with a cut-off tell of the rare n-grams that they leave out."""

import numpy as np

from lmstore.runtime.arrays import Integers, offsets_of


def dropped_after(context_counts: Integers, counts: Integers, starts: Integers) -> Integers:
    """Each context's count less those of its listed extensions, which are cut at `starts`."""
    return context_counts - np.diff(offsets_of(counts)[starts])


def with_dropped_predecessors(listed: Integers, uncovered: Integers) -> Integers:
    """Continuation counts, from how many listed words precede each n-gram.

    `uncovered` is how often it follows none of them. Each such occurrence counts as one more word,
    which is exact if only singletons were dropped. Above that it still suits Kneser-Ney, whose lower
    order stands in for whatever the higher one does not predict.
    """
    return listed + np.maximum(uncovered, 0)
