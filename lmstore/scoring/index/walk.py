"""The backoff walk over the index. `schema/parts/walk.sql` is the same walk in SQL.

`bases` holds the first cell of each order, and `unseen` the log10 weight that each order applies
after a context that has no slot.
"""

import numpy as np

from lmstore.runtime.arrays import Array, Bytes, Floats, Ids
from lmstore.runtime.compiling import at, helper, kernel, prefetch
from lmstore.scoring.index.layout import (
    BACKOFF,
    CHILDREN,
    PROB,
    SLOT_CELLS,
    WORD,
    home_of,
    slot_cells,
)
from lmstore.scoring.lookup import Row
from lmstore.settings import MAX_ORDER
from lmstore.text.sentences import NO_SPACE_ID, close_sentence
from lmstore.text.symbols import BOS_ID, BOUNDARY_ID, UNK_ID
from lmstore.text.word_table import (
    BYTE_KINDS,
    LINE_BYTE,
    WORD_BYTE,
    Offsets,
    Table,
    find_word,
    scan_word,
)

# Tokens go through the orders in blocks, so that their cache misses overlap. The loops avoid
# branches on the data, which the CPU could not predict, and index with `at`.
_BLOCK = 256
_STATE_ROWS = 7


@kernel
def walk(
    ids: Ids, cells: Array, bases: Array, unseen: Floats, scores: Floats, lengths: Bytes
) -> None:
    state = np.empty((_STATE_ROWS, _BLOCK + MAX_ORDER + 1), np.int64)
    _walk(ids, cells, cells.view(np.float32), bases, unseen, state, scores, lengths)


@helper
def _walk(
    ids: Ids,
    cells: Array,
    floats: Array,
    bases: Array,
    unseen: Floats,
    state: Array,
    scores: Floats,
    lengths: Bytes,
) -> None:
    order = len(bases)
    # Per token: how many words of history it has.
    depths = state[0]
    # Per search: its token and word, the cells that its context owns, and the cell it has come to.
    # That is at first its context's cell, which the search for the token before has found.
    tokens, wanted, firsts, ends, cursors = state[1], state[2], state[3], state[4], state[5]
    pending = state[6]
    # A block begins with the history of its first token. Going backwards, the next block then
    # overwrites what this one computed for that history.
    for block in range((len(ids) - 1) // _BLOCK, -1, -1):
        start, end = max(block * _BLOCK - order + 1, 0), min((block + 1) * _BLOCK, len(ids))
        words, sums, matched = ids[start:end], scores[start:end], lengths[start:end]
        depth, searches, cursor = -1, 0, 0
        for i in range(len(words)):
            word = int(words[i])
            depth = -1 if word == BOUNDARY_ID else 0 if word == BOS_ID else depth + 1
            tokens[at(searches)], cursors[at(searches)] = i, cursor
            searches += int(depth > 0)
            cursor = max(word, 0) * slot_cells(1, order)
            depths[i], sums[i], matched[i] = depth, floats[at(cursor + PROB)], 1
        depths[len(words)] = 0
        first_sum = sums[0]

        for n in range(2, order + 1):
            base, width = int(bases[n - 1]), slot_cells(n, order)
            if unseen[n - 1] != 0:
                _weigh_unseen(sums, depths, tokens[:searches], n, unseen[n - 1])
            for s in range(searches):
                context, word = cursors[s], int(words[at(tokens[s])])
                first = int(cells[at(context + CHILDREN)])
                slots = int(cells[at(context + SLOT_CELLS + CHILDREN)]) - first
                first = base + first * width
                cursor = first + home_of(word, slots) * width
                prefetch(cells, cursor)
                wanted[s], cursors[s] = word, cursor
                firsts[s], ends[s] = first, first + slots * width
                sums[at(tokens[s])] += floats[at(context + BACKOFF)]
            unsettled, probed = 0, width
            for s in range(searches):
                prefetch(cells, cursors[s] + 2 * SLOT_CELLS)
                pending[at(unsettled)] = s
                smaller = cells[at(cursors[s] + WORD)] < wanted[s]
                unsettled += int(smaller & (probed < ends[s] - firsts[s]))
            while unsettled:
                remaining = 0
                probed += width
                for k in range(unsettled):
                    s = pending[k]
                    cursor, first, last = cursors[at(s)] + width, firsts[at(s)], ends[at(s)]
                    cursor -= int(cursor == last) * (last - first)
                    cursors[at(s)], pending[at(remaining)] = cursor, s
                    smaller = cells[at(cursor + WORD)] < wanted[at(s)]
                    remaining += int(smaller & (probed < last - first))
                unsettled = remaining
            extended = 0
            for s in range(searches):
                i, cursor = tokens[s], cursors[s]
                found = (cells[at(cursor + WORD)] == wanted[s]) & (cursor < ends[s])
                value = floats[at(cursor + PROB)]
                # To save a branch, what is not listed goes to token 0, which is restored below.
                target = at(i * int(found & (value == value)))  # noqa: PLR0124 (not NaN)
                sums[target], matched[target] = value, n
                tokens[at(extended)], cursors[at(extended)] = i + 1, cursor
                extended += int(found & (depths[at(i + 1)] > 0))
            searches = extended
        sums[0], matched[0] = first_sum, 1


@helper
def _weigh_unseen(sums: Floats, depths: Array, searched: Array, n: int, weight: float) -> None:
    """Apply the weight to the tokens that have n - 1 words of history but no such context."""
    s = 0
    for i in range(len(sums)):
        if s < len(searched) and searched[s] == i:
            s += 1
        elif depths[i] >= n - 1:
            sums[i] += weight


@kernel
def score_text(
    data: Bytes,
    space_id: int,
    first_scored: int,
    cells: Array,
    bases: Array,
    unseen: Floats,
    table: Table,
    blob: Bytes,
    offsets: Offsets,
) -> float:
    """The log10 probability of tokens that white space separates.

    If `first_scored` is negative, each line is a sentence, and a blank text gives NaN. Otherwise
    no markers are added, and the tokens before that position are only history.
    """
    ids, scores, _ = _walk_text(
        data, space_id, first_scored < 0, cells, bases, unseen, table, blob, offsets
    )
    total = np.nan if first_scored < 0 and not len(ids) else 0.0
    for i in range(max(first_scored, 0), len(ids)):
        if ids[i] != BOS_ID:
            total += scores[i]
    return float(total)


@kernel
def text_rows(
    data: Bytes,
    cells: Array,
    bases: Array,
    unseen: Floats,
    table: Table,
    blob: Bytes,
    offsets: Offsets,
) -> list[Row]:
    ids, scores, lengths = _walk_text(
        data, NO_SPACE_ID, False, cells, bases, unseen, table, blob, offsets
    )
    return [
        (float(scores[i]), int(lengths[i]), bool(ids[i] == UNK_ID))
        for i in range(len(ids))
        if ids[i] != BOS_ID
    ]


@helper
def _walk_text(
    data: Bytes,
    space_id: int,
    as_sentences: bool,
    cells: Array,
    bases: Array,
    unseen: Floats,
    table: Table,
    blob: Bytes,
    offsets: Offsets,
) -> tuple[Ids, Floats, Bytes]:
    size = len(data)
    ids = np.empty(2 * size + 3, np.int32)
    start, end, position = 0, int(as_sentences), 0
    while position <= size:
        kind = BYTE_KINDS[data[position]] if position < size else LINE_BYTE
        if kind == WORD_BYTE:
            stop, key = scan_word(data, position, size)
            found, _ = find_word(table, blob, offsets, data, position, stop, key)
            ids[end] = max(found, UNK_ID)
            prefetch(cells, ids[end] * SLOT_CELLS)
            end += 1
            position = stop
            continue
        if kind == LINE_BYTE and as_sentences:
            start = close_sentence(ids, start, end, space_id)
            end = start + 1
        position += 1
    count = start if as_sentences else end
    scores, lengths = np.empty(count, np.float64), np.empty(count, np.uint8)
    state = np.empty((_STATE_ROWS, min(count, _BLOCK) + MAX_ORDER + 1), np.int64)
    _walk(ids[:count], cells, cells.view(np.float32), bases, unseen, state, scores, lengths)
    return ids[:count], scores, lengths
