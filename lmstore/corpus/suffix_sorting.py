"""Sort the suffixes of a stream of ids.

A suffix ends at its first `</s>`, and equal ones stay in the order of the text. They are bucketed
by their first token, and each group that ties is sorted on its next few tokens. That would be
quadratic on repeated text, so groups that still tie after `_DEPTH` tokens are left to doubling.
"""

from itertools import pairwise

import numpy as np

from lmstore.corpus.doubling import break_long_ties
from lmstore.ngrams.sorting import place_in_buckets
from lmstore.ngrams.trie import row_blocks
from lmstore.runtime.arrays import Array, Ids, offsets_of, tally
from lmstore.runtime.compiling import at, helper, kernel_without_allocation, prefetch
from lmstore.runtime.workspace import Workspace, release_freed_memory
from lmstore.text.symbols import EOS_ID

_DEPTH = 32
# Groups are sorted together up to this many suffixes, which leaves most of a key to the tokens.
_BATCH = 2**16
# A group no larger is finished by comparing its suffixes.
_SMALL_GROUP = 8
_KEY_BITS = 63


def sort_suffixes(tokens: Ids, words: int, workspace: Workspace) -> tuple[Ids, Array]:
    """The suffix array, and where each word's suffixes start in it. `tokens` ends in `</s>`."""
    suffixes, buckets = _bucket(tokens, words, workspace)
    token_bits = (words - 1).bit_length()

    def refine(groups: Array, depth: int) -> tuple[list[tuple[Array, int]], Array]:
        """A group is a row: its start in `suffixes`, and its size. It shares `depth` tokens.

        Returns the batches for another round, and the groups that are left to doubling.
        """
        place_bits = int(groups[:, 1].max()).bit_length()
        width = (_KEY_BITS - place_bits - (len(groups) - 1).bit_length()) // token_bits
        keys = workspace.zeros(int(groups[:, 1].sum()), np.int64)
        positions = workspace.zeros(len(keys), np.int32)
        _pack(keys, groups, suffixes, tokens[depth:], width, token_bits, place_bits, positions)
        keys.sort()
        tied = workspace.zeros(len(keys) // 2 * 2, np.int64).reshape(-1, 2)
        tied = tied[: _unpack(keys, groups, positions, token_bits, place_bits, suffixes, tied)]
        long_ties = workspace.zeros(len(keys) // 2 * 2, np.int32).reshape(-1, 2)
        del keys, positions
        kept, found = _finish_small(tied, tokens, depth + width, suffixes, long_ties)
        return [(batch, depth + width) for batch in _batches(tied[:kept])], long_ties[:found].copy()

    def finish(groups: Array) -> Array:
        # Not by recursion: a closure that calls itself keeps the arrays until garbage is collected.
        pending, long_ties = [(groups, 1)], []
        while pending:
            more, found = refine(*pending.pop())
            pending += more
            long_ties.append(found.reshape(-1))
        return np.concatenate(long_ties)

    sizes = np.diff(buckets)
    sizes[EOS_ID] = 0
    batches = _batches(np.column_stack([buckets[:-1], sizes])[sizes > 1])
    # With the largest first, batches that run side by side take about as long.
    batches.sort(key=lambda groups: -groups[:, 1].sum())
    long_ties = workspace.column(None, np.int32)
    with workspace.resident(tokens):
        for found in workspace.map("Sorting suffixes", finish, batches):
            long_ties.append(found)
    if long_ties.length:
        release_freed_memory()
        break_long_ties(suffixes, long_ties.finish().reshape(-1, 2), _DEPTH, workspace)
    return suffixes, buckets


def _bucket(tokens: Ids, words: int, workspace: Workspace) -> tuple[Ids, Array]:
    parts = row_blocks(len(tokens), -(-len(tokens) // workspace.budget.threads))
    counts = np.zeros((len(parts), words), np.int32)
    numbers = range(len(parts))
    workspace.run("Sorting suffixes", lambda i: tally(tokens[parts[i]], counts[i]), numbers)
    buckets = offsets_of(counts.sum(axis=0))
    cursors = (buckets[:-1] + counts.cumsum(axis=0) - counts).astype(np.int32)
    suffixes = workspace.zeros(len(tokens), np.int32)

    def place(i: int) -> None:
        some = tokens[parts[i]]
        for near in workspace.nearby(some, suffixes, starts=buckets):
            place_in_buckets(some[near], np.r_[near] + parts[i].start, cursors[i], suffixes)

    workspace.run("Sorting suffixes", place, numbers)
    return suffixes, buckets


def _batches(groups: Array) -> list[Array]:
    """A group larger than `_BATCH` comes alone."""
    is_cut = (np.diff(np.cumsum(groups[:, 1]) // _BATCH) > 0) | (groups[:-1, 1] > _BATCH)
    cuts = [0, *(np.flatnonzero(is_cut) + 1), len(groups)]
    return [groups[start:end] for start, end in pairwise(cuts) if start < end]


@kernel_without_allocation
def _pack(
    keys: Array,
    groups: Array,
    suffixes: Ids,
    tokens: Ids,
    width: int,
    token_bits: int,
    place_bits: int,
    positions: Ids,
) -> None:
    """A key is the group's number, the suffix's next `width` tokens, and its place in the group."""
    i = 0
    for group in range(len(groups)):
        for place in range(groups[group, 1]):
            positions[at(i)] = suffixes[at(groups[group, 0] + place)]
            i += 1
    i = 0
    for group in range(len(groups)):
        for place in range(groups[group, 1]):
            prefetch(tokens, positions[at(min(i + 32, len(keys) - 1))])
            key, position = np.int64(group), np.int64(positions[at(i)])
            for _ in range(width):
                token = np.int64(tokens[at(position)])
                key = key << token_bits | token
                position += token != EOS_ID
            keys[at(i)] = key << place_bits | place
            i += 1


@kernel_without_allocation
def _unpack(
    keys: Array,
    groups: Array,
    positions: Ids,
    token_bits: int,
    place_bits: int,
    suffixes: Ids,
    tied: Array,
) -> int:
    """Put the suffixes in the order of the keys. Returns how many groups still tie."""
    first = found = 0
    place_mask, token_mask = (1 << place_bits) - 1, (1 << token_bits) - 1
    for group in range(len(groups)):
        start, size, run = groups[group, 0], groups[group, 1], 0
        for i in range(size):
            key = keys[at(first + i)]
            suffixes[at(start + i)] = positions[at(first + (key & place_mask))]
            if i + 1 == size or keys[at(first + i + 1)] >> place_bits != key >> place_bits:
                if i > run and key >> place_bits & token_mask != EOS_ID:
                    tied[found, 0], tied[found, 1] = start + run, i + 1 - run
                    found += 1
                run = i + 1
        first += size
    return found


@kernel_without_allocation
def _finish_small(
    groups: Array, tokens: Ids, depth: int, suffixes: Ids, long_ties: Array
) -> tuple[int, int]:
    """Move the groups that need another round to the front, and count them and the `long_ties`.

    Those get a row for each group that is left to doubling: its first position, and its size.
    """
    kept = found = 0
    for group in range(len(groups)):
        ahead = groups[min(group + 8, len(groups) - 1), 0]
        prefetch(tokens, suffixes[ahead] + depth)
        prefetch(tokens, suffixes[ahead + 1] + depth)
        start, size = groups[group, 0], groups[group, 1]
        if depth >= _DEPTH:
            long_ties[found, 0], long_ties[found, 1] = suffixes[start], size
            found += 1
        elif size > _SMALL_GROUP:
            groups[kept, 0], groups[kept, 1] = start, size
            kept += 1
        elif _insertion_sort(suffixes, start, start + size, tokens, depth):
            run = start
            for i in range(start + 1, start + size + 1):
                if i == start + size or _compare(tokens, suffixes[i - 1], suffixes[i], depth):
                    if i - run > 1:
                        long_ties[found, 0], long_ties[found, 1] = suffixes[run], i - run
                        found += 1
                    run = i
    return kept, found


@helper
def _insertion_sort(suffixes: Ids, start: int, end: int, tokens: Ids, depth: int) -> bool:
    """Returns whether any two suffixes tie."""
    has_ties = False
    for i in range(start + 1, end):
        position, place, order = suffixes[at(i)], i, 1
        while place > start and order > 0:
            order = _compare(tokens, suffixes[at(place - 1)], position, depth)
            if order > 0:
                suffixes[at(place)] = suffixes[at(place - 1)]
                place -= 1
        suffixes[at(place)] = position
        has_ties |= order == 0
    return has_ties


@helper
def _compare(tokens: Ids, first: int, second: int, depth: int) -> int:
    """Negative if the first suffix comes first, and 0 if they agree up to `_DEPTH`."""
    for i in range(depth, _DEPTH):
        token, other = tokens[at(first + i)], tokens[at(second + i)]
        if token != other:
            return int(token - other)
        if token == EOS_ID:
            return int(first - second)
    return 0
