"""The backoff walk over the index for every word of the vocabulary at once."""

import numpy as np

from lmstore.arrays import Array, Floats, Ids
from lmstore.jit import at, helper, kernel, prefetch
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

_AHEAD = 16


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
def _node(cells: Array, bases: Array, words: Ids) -> int:
    """The cell of an n-gram below the top order, or -1."""
    node = int(words[0]) * SLOT_CELLS
    for k in range(1, len(words)):
        if node >= 0:
            node = _child(cells, node, int(bases[k]), SLOT_CELLS, words[k])
    return node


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
def bigram_words(firsts: Array, seconds: Array, cells: Array, bases: Array) -> None:
    """The two words of each bigram slot. The second is EMPTY where the slot is."""
    width = slot_cells(2, len(bases))
    for word in range(int(bases[1]) // SLOT_CELLS - 1):
        node = word * SLOT_CELLS
        for slot in range(int(cells[node + CHILDREN]), int(cells[node + SLOT_CELLS + CHILDREN])):
            firsts[slot], seconds[slot] = word, cells[int(bases[1]) + slot * width + WORD]


@kernel
def gap_scores(
    scores: Floats,
    tokens: Ids,
    gap: int,
    alone: Floats,
    preceding: Array,
    cells: Array,
    bases: Array,
) -> None:
    """For each word at position `gap` of the tokens, the summed log10 probability from it on.

    `alone` has the values of the tokens after the gap without it. `preceding` has the first word
    and the slot of each bigram that ends in the first of them. Most words are in no n-gram with
    their neighbours, and get a score in one step. The others get a row of factors, which those
    n-grams revise, shortest first.
    """
    floats = cells.view(np.float32)
    order, after = len(bases), len(alone)
    rows = np.full(len(scores), -1, np.int32)
    factors = np.empty((len(scores), after + 1), np.float64)
    revised = np.empty(len(scores), np.int32)
    # By the order at which the gap's own word was last listed: the weights of the longer contexts.
    weights = np.zeros(gap + 2, np.float64)
    listed_at = np.empty(len(scores), np.int8)
    count = 0
    for n in range(1, gap + 2):
        first, end = 0, len(preceding)
        if n > 1:
            context = _node(cells, bases, tokens[gap - n + 1 : gap])
            if context < 0:
                continue
            for shorter in range(1, n):
                weights[shorter] += floats[context + BACKOFF]
            first, end = int(cells[context + CHILDREN]), int(cells[context + SLOT_CELLS + CHILDREN])
        # The first n-grams to look at end at the gap or, if they start there, just after it.
        start = int(n == 1)
        base, width = int(bases[n + start - 1]), slot_cells(n + start, order)
        reach = min(order - n, after)
        for i in range(first, end):
            far, near = min(i + 2 * _AHEAD, end - 1), min(i + _AHEAD, end - 1)
            if start:
                prefetch(cells, base + int(preceding[far, 1]) * width)
            if reach > start:
                soon = base + (int(preceding[near, 1]) if start else near) * width
                next_width = slot_cells(n + start + 1, order)
                _expect(cells, soon, int(bases[n + start]), next_width, tokens[gap + start + 1])
            node = base + (int(preceding[i, 1]) if start else i) * width
            word = int(preceding[i, 0] if start else cells[node + WORD])
            if word == EMPTY:
                continue
            if rows[word] < 0:
                rows[word], revised[count], listed_at[count] = count, word, 1
                factors[count, 0] = floats[word * SLOT_CELLS + PROB]
                for j in range(after):
                    factors[count, j + 1] = alone[j]
                factors[count, 1] += floats[word * SLOT_CELLS + BACKOFF]
                count += 1
            row, j = rows[word], start
            while node >= 0:
                if not np.isnan(floats[node + PROB]):
                    factors[row, j] = floats[node + PROB]
                    listed_at[row] = n if j == 0 else listed_at[row]
                if j == reach:
                    break
                j += 1
                factors[row, j] += floats[node + BACKOFF]
                node = _child(
                    cells, node, int(bases[n + j - 1]), slot_cells(n + j, order), tokens[gap + j]
                )
    shared = weights[1] + alone.sum()
    for word in range(len(scores)):
        node = word * SLOT_CELLS
        scores[word] = shared + floats[at(node + PROB)] + floats[at(node + BACKOFF)]
    for row in range(count):
        total = weights[listed_at[row]]
        for j in range(after + 1):
            total += factors[row, j]
        scores[revised[row]] = total


@helper
def _expect(cells: Array, context: int, base: int, width: int, word: int) -> None:
    """Prefetch for a later `_child`."""
    first = int(cells[context + CHILDREN])
    slots = int(cells[context + SLOT_CELLS + CHILDREN]) - first
    prefetch(cells, base + (first + home_of(word, slots)) * width)
