"""The backoff walk over the index for every word of the vocabulary at once."""

import numpy as np

from lmstore.runtime.arrays import Array, Floats, Ids
from lmstore.runtime.compiling import at, helper, kernel, prefetch
from lmstore.scoring.index.layout import (
    BACKOFF,
    CHILDREN,
    EMPTY,
    PROB,
    SLOT_CELLS,
    WORD,
    find_child,
    find_context,
    home_of,
    slot_cells,
)

_AHEAD = 16
_ID_BITS = 2**31 - 1

# The columns of `describe_bigrams`. The values are copied so that they can be read in sequence.
_FIRST, _SLOT, _FOLLOWERS, _BIGRAM_PROB, _BIGRAM_BACKOFF, BIGRAM_COLUMNS = range(6)


@kernel
def distribution(scores: Floats, history: Ids, cells: Array, bases: Array, unseen: Floats) -> None:
    """Fill in every word's log10 probability after a history of fewer words than the order."""
    floats = cells.view(np.float32)
    order, orders = len(bases), len(history) + 1
    contexts = np.zeros(orders + 1, np.int64)
    # What the orders above n add to a word that is last listed at order n.
    above = np.zeros(orders + 1, np.float64)
    for n in range(orders, 1, -1):
        node = find_context(history, orders - n, len(history), cells, bases)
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
def describe_bigrams(bigrams: Array, seconds: Array, cells: Array, bases: Array) -> None:
    """Per slot: a row that describes its bigram, and its second word or EMPTY.

    The followers are the `_bit` of each word that follows the bigram.
    """
    order = len(bases)
    width, next_width = slot_cells(2, order), slot_cells(3, order)
    for word in range(int(bases[1]) // SLOT_CELLS - 1):
        node = word * SLOT_CELLS
        for slot in range(int(cells[node + CHILDREN]), int(cells[node + SLOT_CELLS + CHILDREN])):
            cell, followers, backoff = int(bases[1]) + slot * width, 0, 0
            if order > 2:
                backoff = cells[cell + BACKOFF]
                first = np.int64(cells[cell + CHILDREN])
                for child in range(first, np.int64(cells[cell + SLOT_CELLS + CHILDREN])):
                    followers |= _bit(cells[at(int(bases[2]) + child * next_width + WORD)])
            row = bigrams[slot]
            row[_FIRST], row[_SLOT], row[_FOLLOWERS] = word, slot, followers
            row[_BIGRAM_PROB], row[_BIGRAM_BACKOFF] = cells[cell + PROB], backoff
            seconds[slot] = cells[cell + WORD]


@helper
def _bit(word: int) -> int:
    return 1 << home_of(word, 32)


@kernel
def gap_scores(
    scores: Floats,
    tokens: Ids,
    gap: int,
    alone: Floats,
    unrelated: Floats,
    preceding: Array,
    cells: Array,
    bases: Array,
) -> None:
    """For each word at position `gap` of the tokens, the summed log10 probability from it on.

    `alone` has the values of the tokens after the gap without it. `preceding` describes each
    bigram that ends in the first of them. Most words are in no n-gram with their neighbours, and
    add only their value in `unrelated`. The others get a row of factors, which those n-grams
    revise, shortest first.
    """
    floats, bigram_values = cells.view(np.float32), preceding.view(np.float32)
    order, after = len(bases), len(alone)
    rows = np.full(len(scores), -1, np.int32)
    factors = np.empty((len(scores), after + 1), np.float64)
    # Per row: its word, the order at which that was last listed, and how far past the gap its
    # last n-gram went. One that starts earlier goes no further.
    revised = np.empty(len(scores), np.int32)
    listed_at, extents = np.empty(len(scores), np.int8), np.empty(len(scores), np.int8)
    # By that order: the weights of the longer contexts.
    weights = np.zeros(gap + 2, np.float64)
    # The n-grams being followed, all a token at a time so that their cache misses overlap.
    nodes, owners = np.empty(len(scores) + 1, np.int64), np.empty(len(scores) + 1, np.int32)
    count, second = 0, _bit(tokens[gap + min(2, after)])
    for n in range(1, gap + 2):
        # The first n-grams to look at end at the gap or, if they start there, just after it.
        start, reach, active = int(n == 1), min(order - n, after), 0
        base, width = int(bases[n + start - 1]), slot_cells(n + start, order)
        if start:
            active = len(preceding)
            for i in range(active):
                owners[i], nodes[i] = preceding[i, _FIRST], base + int(preceding[i, _SLOT]) * width
        else:
            context = find_context(tokens, gap - n + 1, gap, cells, bases)
            if context < 0:
                break
            for shorter in range(1, n):
                weights[shorter] += floats[context + BACKOFF]
            first = base + int(cells[context + CHILDREN]) * width
            for node in range(
                first, base + int(cells[context + SLOT_CELLS + CHILDREN]) * width, width
            ):
                owners[at(active)], nodes[at(active)] = cells[at(node + WORD)] & _ID_BITS, node
                active += int(cells[at(node + WORD)] != EMPTY)
        for i in range(active):
            word, coming = at(owners[i]), owners[at(min(i + _AHEAD, active - 1))]
            prefetch(cells, int(coming) * SLOT_CELLS)
            prefetch(rows, coming)
            if rows[word] < 0:
                row, unigram = at(count), int(owners[i]) * SLOT_CELLS
                rows[word], revised[row] = count, word
                listed_at[row], extents[row] = 1, start * after
                factors[row, 0] = floats[at(unigram + PROB)]
                for j in range(after):
                    factors[row, j + 1] = alone[j]
                factors[row, 1] += floats[at(unigram + BACKOFF)]
                count += 1
            owners[i] = rows[word]
        if start:
            # A bigram that the second token cannot follow is settled without a visit to its slot.
            # These bigrams were the first to get rows, so bigram i has row i.
            active = 0
            for i in range(len(preceding)):
                if preceding[i, _FOLLOWERS] & second:
                    owners[at(active)], nodes[at(active)] = i, nodes[i]
                    active += 1
                    continue
                extents[i] = 1
                if not np.isnan(bigram_values[i, _BIGRAM_PROB]):
                    factors[i, 1] = bigram_values[i, _BIGRAM_PROB]
                if reach > 1:
                    factors[i, 2] += bigram_values[i, _BIGRAM_BACKOFF]
        for j in range(start, reach + 1):
            base, width = int(bases[min(n + j, order - 1)]), slot_cells(n + j + 1, order)
            following, extended = tokens[gap + min(j + 1, after)], 0
            for i in range(active):
                near = at(min(i + _AHEAD, active - 1))
                prefetch(cells, nodes[at(min(i + 2 * _AHEAD, active - 1))])
                if j < min(reach, extents[at(owners[near])]):
                    _expect(cells, nodes[near], base, width, following)
                node, row = nodes[i], at(owners[i])
                if not np.isnan(floats[at(node + PROB)]):
                    factors[row, j] = floats[at(node + PROB)]
                    listed_at[row] = n if j == 0 else listed_at[row]
                if j < reach:
                    factors[row, j + 1] += floats[at(node + BACKOFF)]
                    child = (
                        find_child(cells, node, base, width, following) if j < extents[row] else -1
                    )
                    nodes[at(extended)], owners[at(extended)] = child, row
                    extended += int(child >= 0)
                    extents[row] = j if child < 0 else int(extents[row])
            active = extended
    shared = weights[1] + alone.sum()
    for word_id in range(len(scores)):
        scores[word_id] = shared + unrelated[word_id]
    for i in range(count):
        total = weights[at(listed_at[i])]
        for j in range(after + 1):
            total += factors[i, j]
        scores[at(revised[i])] = total


@helper
def _expect(cells: Array, context: int, base: int, width: int, word: int) -> None:
    """Prefetch for a later `_child`."""
    first = int(cells[at(context + CHILDREN)])
    slots = int(cells[at(context + SLOT_CELLS + CHILDREN)]) - first
    prefetch(cells, base + (first + home_of(word, slots)) * width)
