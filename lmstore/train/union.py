"""The union of two tries, with their counts added."""

import numpy as np

from lmstore.arrays import Array, Ids, Integers, integer_type
from lmstore.jit import at, kernel
from lmstore.trie import BLOCK_ROWS, Level, row_blocks, unigram_level
from lmstore.workspace import Workspace

_PAST_ALL_WORDS = 2**31 - 1


def unite_levels(
    tries: tuple[list[Level], list[Level]], ids: list[Ids], size: int, workspace: Workspace
) -> list[Level]:
    """`ids` give each trie's words their ids among the `size` words of the union, in the same order.

    The tries' lists are emptied. If one is of a lower order, it adds nothing above that.
    """
    unigrams = [trie.pop(0) for trie in tries]
    counts = None
    if unigrams[0].counts is not None:
        counts = np.zeros(size, np.int64)
        for level, new_ids in zip(unigrams, ids, strict=True):
            assert level.counts is not None
            counts[new_ids] += level.counts
        counts = counts.astype(integer_type(int(counts.sum())))
    levels = [unigram_level(size, counts)]
    # For each row of the union, and one past them: how many of a trie's rows come before it.
    before: list[Array] = [np.searchsorted(new_ids, np.arange(size + 1)) for new_ids in ids]
    while any(tries):
        pair = [
            trie.pop(0) if trie else Level(ids[0][:0], np.zeros(rows[-1] + 1, np.int32))
            for trie, rows in zip(tries, before, strict=True)
        ]
        level, before = _unite(pair, ids, before, levels[0].counts, not any(tries), workspace)
        levels.append(level)
    return levels


def _unite(
    pair: list[Level],
    ids: list[Ids],
    before: list[Array],
    unigram_counts: Array | None,
    is_top: bool,
    workspace: Workspace,
) -> tuple[Level, list[Array]]:
    capacity = len(pair[0]) + len(pair[1]) + 1
    integer = integer_type(capacity)
    words, starts = workspace.column(capacity, np.int32), workspace.column(len(before[0]), integer)
    count_type = np.int32 if unigram_counts is None else unigram_counts.dtype
    counts = workspace.column(0 if unigram_counts is None else capacity, count_type)
    next_before = [workspace.column(0 if is_top else capacity, integer) for _ in pair]

    def merge(contexts: slice) -> tuple[Array, ...]:
        edges = slice(contexts.start, contexts.stop + 1)
        cuts = [
            level.starts[rows[edges]].astype(np.int64)
            for level, rows in zip(pair, before, strict=True)
        ]
        room = int(sum(c[-1] - c[0] for c in cuts))
        new_words, rows = np.empty(room, np.int32), np.empty((2, room + 1), integer)
        ends = np.empty(len(cuts[0]) - 1, integer)
        _merge(
            ends, cuts[0], pair[0].words, ids[0], cuts[1], pair[1].words, ids[1], new_words, rows
        )
        size = int(ends[-1])
        sums = np.zeros(size, count_type)
        for level, taken in zip(pair, rows, strict=True):
            if level.counts is not None:
                _add_taken(sums, taken, level.counts)
        return new_words[:size], ends, sums, rows[:, :size]

    starts.append([0])
    contexts = len(before[0]) - 1
    blocks = row_blocks(contexts, max(min(BLOCK_ROWS * contexts // capacity, BLOCK_ROWS), 1))
    for new_words, ends, sums, rows in workspace.map("Merging", merge, blocks):
        starts.append(ends + words.length)
        words.append(new_words)
        if unigram_counts is not None:
            counts.append(sums)
        for column, taken in zip([] if is_top else next_before, rows, strict=False):
            column.append(taken)
    for column, level in zip(next_before, pair, strict=True):
        column.append([len(level)])
    united = Level(
        words.finish(), starts.finish(), None if unigram_counts is None else counts.finish()
    )
    return united, [column.finish() for column in next_before]


@kernel
def _merge(
    ends: Integers,
    cuts_a: Array,
    words_a: Ids,
    ids_a: Ids,
    cuts_b: Array,
    words_b: Ids,
    ids_b: Ids,
    words: Ids,
    before: Array,
) -> None:
    """Merge each context's two sorted runs of children."""
    size, a, b = 0, cuts_a[0], cuts_b[0]
    for context in range(len(ends)):
        end_a, end_b = cuts_a[context + 1], cuts_b[context + 1]
        while a < end_a or b < end_b:
            word_a = ids_a[at(words_a[at(a)])] if a < end_a else _PAST_ALL_WORDS
            word_b = ids_b[at(words_b[at(b)])] if b < end_b else _PAST_ALL_WORDS
            words[at(size)] = min(word_a, word_b)
            before[0, at(size)], before[1, at(size)] = a, b
            a += int(word_a <= word_b)
            b += int(word_b <= word_a)
            size += 1
        ends[context] = size
    before[0, size], before[1, size] = a, b


@kernel
def _add_taken(sums: Integers, before: Integers, counts: Integers) -> None:
    for i in range(len(sums)):
        if before[i + 1] > before[i]:
            sums[i] += counts[at(before[i])]
