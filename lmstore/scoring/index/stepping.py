"""The backoff walk, one word at a time, for kernels that search and cannot know the next word.

A state has an entry for each order below the model's: the cell of the n-gram that ends at the last
word, or one of the two marks below.
"""

from typing import NamedTuple

import numpy as np

from lmstore.runtime.arrays import Array, Floats
from lmstore.runtime.compiling import at, helper
from lmstore.scoring.index.layout import BACKOFF, PROB, SLOT_CELLS, find_child, slot_cells
from lmstore.text.symbols import BOS_ID

_UNSEEN = -1  # as `find_child` returns it
_TOO_FEW_WORDS = -2


class ModelArrays(NamedTuple):
    cells: Array
    floats: Array  # the same cells, read as floats
    bases: Array
    unseen: Floats

    def start(self) -> Array:
        """The state after `<s>`."""
        state = np.full(len(self.bases) - 1, _TOO_FEW_WORDS, np.int64)
        state[:1] = BOS_ID * SLOT_CELLS
        return state


@helper
def advance(model: ModelArrays, state: Array, word: int) -> float:
    """The word's log10 probability. The state moves past the word, in place."""
    order = len(model.bases)
    cell = word * slot_cells(1, order)
    log10_prob = np.float64(model.floats[at(cell + PROB)])
    for n in range(2, order + 1):
        context, state[n - 2] = int(state[n - 2]), cell
        if context >= 0:
            log10_prob += model.floats[at(context + BACKOFF)]
            cell = find_child(
                model.cells, context, int(model.bases[n - 1]), slot_cells(n, order), word
            )
            if cell != _UNSEEN and not np.isnan(model.floats[at(cell + PROB)]):
                log10_prob = np.float64(model.floats[at(cell + PROB)])
        elif context == _UNSEEN:
            log10_prob += model.unseen[n - 1]
            cell = _UNSEEN
        else:
            cell = _TOO_FEW_WORDS
    return float(log10_prob)
