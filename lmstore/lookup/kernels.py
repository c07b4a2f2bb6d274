"""The backoff walk over the index. `schema/parts/walk.sql` is the same walk in SQL.

`bases` holds the first cell of each order, and `unseen` the log10 weight that each order applies
after a context that has no slot.
"""

import numpy as np

from lmstore.arrays import Array, Bytes, Floats, Ids
from lmstore.jit import at, helper, kernel, prefetch
from lmstore.limits import MAX_ORDER
from lmstore.lookup.layout import (
    BACKOFF,
    CHILDREN,
    EMPTY,
    PROB,
    SLOT_CELLS,
    WORD,
    home_of,
    slot_cells,
)
from lmstore.symbols import BOS_ID, BOUNDARY_ID, UNK_ID
from lmstore.text.sentences import close_sentence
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
    # Per token: how many words of history it has, and the cell of the n-gram that ends at it.
    depths, nodes = state[0], state[1]
    # Per search: its token, the cells that its context owns, and the cell it has come to.
    tokens, firsts, ends, cursors, pending = state[2], state[3], state[4], state[5], state[6]
    # A block begins with the history of its first token. Going backwards, the next block then
    # overwrites what this one computed for that history.
    for block in range((len(ids) - 1) // _BLOCK, -1, -1):
        start, end = max(block * _BLOCK - order + 1, 0), min((block + 1) * _BLOCK, len(ids))
        words, sums, matched = ids[start:end], scores[start:end], lengths[start:end]
        depth, searches = -1, 0
        for i in range(len(words)):
            word = int(words[i])
            depth = -1 if word == BOUNDARY_ID else 0 if word == BOS_ID else depth + 1
            depths[i], nodes[i] = depth, max(word, 0) * slot_cells(1, order)
            sums[i], matched[i] = floats[at(nodes[i] + PROB)], 1
            tokens[at(searches)] = i
            searches += int(depth > 0)
        depths[len(words)] = 0

        for n in range(2, order + 1):
            base, width = int(bases[n - 1]), slot_cells(n, order)
            if unseen[n - 1] != 0:
                _weigh_unseen(sums, depths, tokens[:searches], n, unseen[n - 1])
            # A token is searched for if its context, the node of the token before, exists.
            for s in range(searches):
                i = tokens[s]
                context = nodes[at(i - 1)]
                first = int(cells[at(context + CHILDREN)])
                slots = int(cells[at(context + SLOT_CELLS + CHILDREN)]) - first
                firsts[s] = base + first * width
                ends[s] = firsts[s] + slots * width
                cursors[s] = firsts[s] + home_of(words[at(i)], slots) * width
                pending[s] = s
                sums[at(i)] += floats[at(context + BACKOFF)]
                prefetch(cells, cursors[s])
                prefetch(cells, cursors[s] + 2 * SLOT_CELLS)
            unsettled, probed = searches, 0
            while unsettled:
                remaining = 0
                probed += width
                for k in range(unsettled):
                    s = pending[k]
                    cursor, first, last = cursors[at(s)], firsts[at(s)], ends[at(s)]
                    smaller = cells[at(cursor + WORD)] < words[at(tokens[at(s)])]
                    moves = int(smaller & (probed < last - first))
                    cursor += moves * width
                    cursors[at(s)] = cursor - int(cursor == last) * (last - first)
                    pending[at(remaining)] = s
                    remaining += moves
                unsettled = remaining
            extended = 0
            for s in range(searches):
                i, cursor = tokens[s], cursors[s]
                found = (cells[at(cursor + WORD)] == words[at(i)]) & (cursor < ends[s])
                value = floats[at(cursor + PROB)]
                listed = found & (value == value)  # noqa: PLR0124 (not NaN)
                sums[at(i)] = value if listed else sums[at(i)]
                matched[at(i)] += int(listed) * (n - int(matched[at(i)]))
                nodes[at(i)] = cursor
                tokens[at(extended)] = i + 1
                extended += int(found & (depths[at(i + 1)] > 0))
            searches = extended


@helper
def _weigh_unseen(sums: Floats, depths: Array, searched: Array, n: int, weight: float) -> None:
    """Apply the weight to the tokens that have n - 1 words of history but no such context."""
    s = 0
    for i in range(len(sums)):
        if s < len(searched) and searched[s] == i:
            s += 1
        elif depths[i] >= n - 1:
            sums[i] += weight


@helper
def _child(cells: Array, context: int, base: int, width: int, word: int) -> int:
    """The cell of the word's slot among a context's children, or -1."""
    first = int(cells[context + CHILDREN])
    slots = int(cells[context + SLOT_CELLS + CHILDREN]) - first
    slot = home_of(word, slots)
    for _ in range(slots):
        cell = base + (first + slot) * width
        if cells[cell + WORD] >= word:
            return cell if cells[cell + WORD] == word else -1
        slot = slot + 1 if slot + 1 < slots else 0
    return -1


@helper
def _expect(cells: Array, context: int, base: int, width: int, word: int) -> None:
    """Prefetch for a later `_child`."""
    first = int(cells[context + CHILDREN])
    slots = int(cells[context + SLOT_CELLS + CHILDREN]) - first
    prefetch(cells, base + (first + home_of(word, slots)) * width)


@helper
def _node(cells: Array, bases: Array, words: Ids) -> int:
    """The cell of an n-gram below the top order, or -1."""
    node = int(words[0]) * SLOT_CELLS
    for k in range(1, len(words)):
        if node >= 0:
            node = _child(cells, node, int(bases[k]), SLOT_CELLS, words[k])
    return node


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
    """The log10 probability of tokens that white space separates, or NaN if there are none.

    If `first_scored` is negative, each line is a sentence. Otherwise no markers are added, and
    the tokens before that position are only history.
    """
    size = len(data)
    ids = np.empty(2 * size + 3, np.int32)
    as_sentences = first_scored < 0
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
    total = 0.0 if count else np.nan
    for i in range(max(first_scored, 0), count):
        if ids[i] != BOS_ID:
            total += scores[i]
    return float(total)


@kernel
def distribution(scores: Floats, history: Ids, cells: Array, bases: Array, unseen: Floats) -> None:
    """Fill in every word's log10 probability after a history of fewer words than the order."""
    floats = cells.view(np.float32)
    order, orders = len(bases), len(history) + 1
    contexts = np.zeros(orders + 1, np.int64)
    # What the orders above n add to a word that is last listed at order n.
    above = np.zeros(orders + 1, np.float64)
    for n in range(orders, 1, -1):
        node = _node(cells, bases, history[orders - n :])
        contexts[n] = node
        above[n - 1] = above[n] + (floats[node + BACKOFF] if node >= 0 else unseen[n - 1])
    width = slot_cells(1, order)
    for word_id in range(len(scores)):
        scores[word_id] = floats[word_id * width + PROB] + above[1]
    for n in range(2, orders + 1):
        if contexts[n] >= 0:
            width = slot_cells(n, order)
            first = int(cells[contexts[n] + CHILDREN])
            for slot in range(first, int(cells[contexts[n] + SLOT_CELLS + CHILDREN])):
                cell = int(bases[n - 1]) + slot * width
                if cells[cell + WORD] != EMPTY and not np.isnan(floats[cell + PROB]):
                    scores[cells[cell + WORD]] = floats[cell + PROB] + above[n]


@kernel
def gap_factors(factors: Array, tokens: Ids, gap: int, cells: Array, bases: Array) -> None:
    """Walk for every word at once, at position `gap` of the tokens.

    `factors[w, j]` starts as the log10 probability of the token j places after the gap, from the
    tokens after the gap alone. The n-grams that cover the gap then revise it, shortest first.
    """
    floats = cells.view(np.float32)
    order = len(bases)
    for start in range(gap, -1, -1):
        n = gap - start + 1
        first, end = 0, len(factors)
        if n > 1:
            context = _node(cells, bases, tokens[start:gap])
            if context < 0:
                continue
            for word in range(len(factors)):
                factors[word, 0] += floats[context + BACKOFF]
            first, end = int(cells[context + CHILDREN]), int(cells[context + SLOT_CELLS + CHILDREN])
        reach = min(order - n, len(tokens) - gap - 1)
        for slot in range(first, end):
            node = int(bases[n - 1]) + slot * slot_cells(n, order)
            if reach and slot + 24 < end:
                _expect(
                    cells,
                    node + 24 * SLOT_CELLS,
                    int(bases[n]),
                    slot_cells(n + 1, order),
                    tokens[gap + 1],
                )
            word, j = int(cells[node + WORD]), 0
            while node >= 0 and word != EMPTY:
                if not np.isnan(floats[node + PROB]):
                    factors[word, j] = floats[node + PROB]
                if j == reach:
                    break
                j += 1
                factors[word, j] += floats[node + BACKOFF]
                node = _child(
                    cells, node, int(bases[n + j - 1]), slot_cells(n + j, order), tokens[gap + j]
                )
