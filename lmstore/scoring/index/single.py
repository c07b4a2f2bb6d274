"""Kernels for one word or one n-gram, which Python calls in its own loops."""

import numpy as np

from lmstore.runtime.arrays import Array, Bytes, Floats
from lmstore.runtime.compiling import at, kernel_without_allocation
from lmstore.scoring.index.layout import (
    BACKOFF,
    CHILDREN,
    PROB,
    SLOT_CELLS,
    find_child,
    find_context,
    slot_cells,
)
from lmstore.scoring.lookup import State
from lmstore.text.symbols import BOS_ID, BOUNDARY_ID, UNK_ID
from lmstore.text.word_table import Offsets, Table, find_word, scan_word


@kernel_without_allocation
def word_id(data: Bytes, table: Table, blob: Bytes, offsets: Offsets) -> int:
    end, key = scan_word(data, 0, len(data))
    found, _ = find_word(table, blob, offsets, data, 0, end, key)
    return max(found, UNK_ID) if end == len(data) else UNK_ID


@kernel_without_allocation
def step(
    cells: Array, bases: Array, unseen: Floats, state: State, word: int
) -> tuple[float, int, State]:
    ids = state + (word,)  # noqa: RUF005 (Numba cannot unpack into a tuple)
    floats, order = cells.view(np.float32), len(ids)
    longest = 1
    while longest < order and ids[order - longest] != BOS_ID and ids[-longest - 1] != BOUNDARY_ID:
        longest += 1
    backoff = 0.0
    for n in range(longest, 1, -1):
        context = find_context(ids, order - n, order - 1, cells, bases)
        if context < 0:
            backoff += unseen[n - 1]
            continue
        cell = find_child(cells, context, int(bases[n - 1]), slot_cells(n, order), word)
        if cell >= 0 and not np.isnan(floats[at(cell + PROB)]):
            return float(backoff + np.float64(floats[at(cell + PROB)])), n, ids[1:]
        backoff += np.float64(floats[at(context + BACKOFF)])
    return float(backoff + np.float64(floats[at(word * slot_cells(1, order) + PROB)])), 1, ids[1:]


@kernel_without_allocation
def describe_context(ids: Array, cells: Array, bases: Array, unseen: Floats) -> tuple[float, bool]:
    """Its log10 backoff, and whether it has children."""
    cell = find_context(ids, 0, len(ids), cells, bases)
    if cell < 0:
        return float(unseen[len(ids)]), False
    has_children = cells[cell + CHILDREN] != cells[cell + SLOT_CELLS + CHILDREN]
    return float(cells.view(np.float32)[cell + BACKOFF]), bool(has_children)
