"""Stage 2: a corpus of word ids in; the levels of a trie of counts out.

Positions in the corpus are sorted by the word there. Each group of equal words is then sorted by
the next word, and so on: the runs at step n are the n-grams, already in table order. N-grams with
different first words never meet, so ranges of first words are counted independently.
"""

from itertools import pairwise

import numpy as np

from lmstore.ngrams.numbering import NumberedText
from lmstore.ngrams.trie import Level, unigram_level
from lmstore.runtime.arrays import Array, Ids, Integers, integer_type, offsets_of
from lmstore.runtime.compiling import at, helper, kernel, prefetch
from lmstore.runtime.workspace import Workspace
from lmstore.settings import POSITION_BITS
from lmstore.text.symbols import EOS_ID

_POSITION_MASK = 2**POSITION_BITS - 1
_DIGIT_BITS = 9
_DIGITS = 2**_DIGIT_BITS
_INSERTION_SORT_LIMIT = 48
_SMALLEST_PARTITION = 2**18

# For one order: the last words, the counts, and the number of children of each context.
Runs = tuple[Ids, Integers, Integers]


def count_ngrams(corpus: NumberedText, order: int, workspace: Workspace) -> list[Level]:
    tokens = corpus.tokens
    integer = integer_type(len(tokens))
    levels = [unigram_level(len(corpus.words), corpus.counts.astype(integer))]
    if order == 1:
        return levels
    columns = [
        [workspace.column(len(tokens) + len(corpus.words), kind) for kind in kinds]
        for kinds in [(np.int32, integer, integer)] * (order - 1)
    ]
    for _, _, starts in columns:
        starts.append([0])

    def count(first_words: range) -> list[Runs]:
        return _count_partition(corpus, first_words, order, workspace)

    for partition in workspace.map("Counting", count, _partitions(corpus, order, workspace)):
        for (words, counts, starts), (new_words, new_counts, children) in zip(
            columns, partition, strict=True
        ):
            starts.append(np.cumsum(children, dtype=integer) + words.length)
            words.append(new_words)
            counts.append(new_counts)
    return levels + [Level(w.finish(), s.finish(), c.finish()) for w, c, s in columns]


def _partitions(corpus: NumberedText, order: int, workspace: Workspace) -> list[range]:
    """Ranges of first words. Each costs a scan of the corpus, so they are few if memory allows."""
    budget = workspace.budget
    bytes_per_position = 24 + 12 * order
    affordable = budget.memory // (6 * budget.threads * bytes_per_position)
    balanced = len(corpus.tokens) // max(16, 2 * budget.threads)
    size = max(min(affordable, balanced), _SMALLEST_PARTITION)
    ends = offsets_of(corpus.counts)
    cuts = [0]
    while cuts[-1] < len(corpus.counts):
        fitting = int(np.searchsorted(ends, ends[cuts[-1]] + size, "right")) - 1
        cuts.append(max(fitting, cuts[-1] + 1))
    return [range(first, end) for first, end in pairwise(cuts)]


def _count_partition(
    corpus: NumberedText, first_words: range, order: int, workspace: Workspace
) -> list[Runs]:
    tokens = corpus.tokens
    integer = integer_type(len(tokens))
    counts = corpus.counts[first_words.start : first_words.stop].astype(integer)
    words = np.arange(first_words.start, first_words.stop, dtype=np.int32)
    sizes = np.where(words == EOS_ID, 0, counts)
    keys = np.empty(int(sizes.sum()), np.int64)
    spare = np.empty(int(sizes.max()), np.int64)
    cursors = offsets_of(sizes)
    for part in workspace.windows(tokens):
        _collect_positions(tokens[part], part.start, first_words.start, cursors[:-1], keys)

    word_bits = len(corpus.words).bit_length()
    orders = []
    for offset in range(1, order):
        children = np.empty(len(sizes), integer)
        words, counts = np.empty(len(keys), np.int32), np.empty(len(keys), integer)
        for window in workspace.windows(tokens):
            _add_words(keys, tokens[offset:], window.start, window.stop)
        _sort_groups(keys, sizes, word_bits, spare)
        rows, unfinished = _read_runs(keys, sizes, words, counts, children)
        words, counts, keys = words[:rows], counts[:rows], keys[:unfinished]
        sizes = np.where(words == EOS_ID, 0, counts)
        orders.append((words, counts, children))
    return orders


@kernel
def _collect_positions(tokens: Ids, base: int, first: int, cursors: Array, keys: Array) -> None:
    """Write the positions of the words from `first` on into `keys`, grouped by word."""
    hits = np.empty(1024, np.int64)
    for start in range(0, len(tokens), len(hits)):
        found = 0
        # No branch here: whether a word is in range is not predictable.
        for i in range(start, min(start + len(hits), len(tokens))):
            hits[at(found)] = i
            found += int(np.uint32(tokens[at(i)] - first) < len(cursors))
        for hit in range(found):
            word = tokens[hits[hit]]
            if word != EOS_ID:
                keys[cursors[word - first]] = base + hits[hit]
                cursors[word - first] += 1


@kernel
def _add_words(keys: Array, tokens: Ids, first: int, end: int) -> None:
    """Put the word at each position from `first` up to `end` into the position's key."""
    for i in range(len(keys)):
        position = keys[i] & _POSITION_MASK
        prefetch(tokens, min(max(keys[min(i + 32, len(keys) - 1)] & _POSITION_MASK, first), end))
        if first <= position < end:
            keys[i] = np.int64(tokens[at(position)]) << POSITION_BITS | position


@kernel
def _sort_groups(keys: Array, sizes: Integers, word_bits: int, spare: Array) -> None:
    """Sort each group of keys by their words."""
    buckets = np.empty(_DIGITS, np.int64)
    start = 0
    for group in range(len(sizes)):
        end = start + int(sizes[group])
        if end - start > _INSERTION_SORT_LIMIT:
            for shift in range(POSITION_BITS, POSITION_BITS + word_bits, _DIGIT_BITS):
                _sort_by_digit(keys, start, end, shift, spare, buckets)
        else:
            for i in range(start + 1, end):
                key, place = keys[i], i
                while place > start and keys[place - 1] > key:
                    keys[place] = keys[place - 1]
                    place -= 1
                keys[place] = key
        start = end


@helper
def _sort_by_digit(
    keys: Array, start: int, end: int, shift: int, spare: Array, buckets: Array
) -> None:
    for digit in range(_DIGITS):
        buckets[digit] = 0
    for i in range(end - start):
        spare[i] = keys[start + i]
        buckets[spare[i] >> shift & (_DIGITS - 1)] += 1
    place = start
    for digit in range(_DIGITS):
        size = buckets[digit]
        buckets[digit] = place
        place += size
    for i in range(end - start):
        digit = spare[i] >> shift & (_DIGITS - 1)
        keys[buckets[digit]] = spare[i]
        buckets[digit] += 1


@kernel
def _read_runs(
    keys: Array, sizes: Integers, words: Ids, counts: Integers, children: Integers
) -> tuple[int, int]:
    """Make a row of each run of equal words, and drop the keys whose sentence has ended."""
    rows = unfinished = start = 0
    for group in range(len(sizes)):
        end = start + int(sizes[group])
        first_row, previous, run_start = rows, -1, start
        for i in range(start, end):
            word = keys[i] >> POSITION_BITS
            is_new = word != previous
            rows += int(is_new)
            run_start = i if is_new else run_start
            words[rows - 1] = word
            counts[rows - 1] = i - run_start + 1
            previous = word
            keys[unfinished] = keys[i]
            unfinished += int(word != EOS_ID)
        children[group] = rows - first_row
        start = end
    return rows, unfinished
