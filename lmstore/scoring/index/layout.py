"""How the index lays n-grams out in one array of 32-bit cells.

Each order is a run of slots. A slot holds a word id and a log10 probability and, below the top
order, a log10 backoff and the first of its children's slots in the next order. The children end
where those of the next slot begin, so the key (context, word) is exact.

Unigrams lie at their word id. Other children are hashed within their context's slots, with
linear probing. They are inserted by ascending word id, so a search can stop at a larger one.
"""

from typing import Any

import numpy as np

from lmstore.runtime.arrays import Array
from lmstore.runtime.compiling import at, helper

WORD, PROB, BACKOFF, CHILDREN = range(4)
SLOT_CELLS = 4
EMPTY = 0xFFFFFFFF
MAX_SLOTS = 2**32 - 1


@helper
def slot_cells(n: int, order: int) -> int:
    return SLOT_CELLS if n < order else BACKOFF


@helper
def slots_for(children: Any) -> Any:
    """For a number of children, or an array of them. A few share a cache line, and need no slack."""
    return children + (children > 3) * (children >> 1)


@helper
def home_of(word: int, slots: int) -> int:
    return int((np.int64(word) * 0x9E3779B1 & 0xFFFFFFFF) * slots >> 32)


@helper
def find_child(cells: Array, context: int, base: int, width: int, word: int) -> int:
    """The cell of the word's slot among a context's children, or -1."""
    first = int(cells[at(context + CHILDREN)])
    slots = int(cells[at(context + SLOT_CELLS + CHILDREN)]) - first
    slot = home_of(word, slots)
    for _ in range(slots):
        cell = base + (first + slot) * width
        if cells[at(cell + WORD)] >= word:
            return cell if cells[at(cell + WORD)] == word else -1
        slot = slot + 1 if slot + 1 < slots else 0
    return -1


@helper
def find_context(
    words: Array | tuple[int, ...], start: int, end: int, cells: Array, bases: Array
) -> int:
    """The cell of the n-gram `words[start:end]`, which is below the top order, or -1."""
    cell = int(words[start]) * SLOT_CELLS
    for k in range(1, end - start):
        if cell >= 0:
            cell = find_child(cells, cell, int(bases[k]), SLOT_CELLS, words[start + k])
    return cell
