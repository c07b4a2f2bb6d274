"""Order suffixes that share a long start, by prefix doubling (Larsson and Sadakane, 2007).

Suffixes that share h tokens are in the order of the suffixes h tokens on, so each round doubles h.
A round goes backwards through the text and uses its own results, so one settles a copied document.
"""

import numpy as np

from lmstore.ngrams.trie import row_blocks
from lmstore.runtime.arrays import Array, Ids
from lmstore.runtime.compiling import at, helper, kernel, prefetch
from lmstore.runtime.workspace import Workspace

_BLOCK = 2**20
_AHEAD = 24
_LARGE_GROUP = 512


def break_long_ties(suffixes: Ids, ties: Ids, depth: int, workspace: Workspace) -> None:
    """`ties` has the size of each group that shares `depth` tokens, at the group's first position."""
    largest = int(ties.max())
    if not largest:
        return
    # By position, the place in `suffixes` where its group starts.
    ranks, blocks = workspace.zeros(len(suffixes), np.int32), row_blocks(len(suffixes), _BLOCK)
    workspace.run("Ranking suffixes", lambda b: _rank(suffixes[b], b.start, ranks), blocks)
    workspace.run("Ranking suffixes", lambda b: _share(ties[b], b.start, suffixes, ranks), blocks)
    keys = workspace.zeros(largest, np.int64)
    while unsettled := [block for block in blocks if ties[block].any()]:
        for block in reversed(unsettled):
            sizes, first = ties[block], block.start
            while (i := _split_small(sizes, first, depth, suffixes, ranks, ties, keys)) >= 0:
                size, start, sizes = int(sizes[i]), int(ranks[first + i]), sizes[:i]
                _fill_large(keys[:size], size, start, depth, suffixes, ranks)
                # A phrase that repeats over and over gives long runs, which this sort keeps.
                keys[:size].sort(kind="stable")
                _regroup_large(keys[:size], size, start, suffixes, ranks, ties)
            workspace.release_pages()
        depth *= 2


@kernel
def _rank(suffixes: Ids, first: int, ranks: Ids) -> None:
    for i in range(len(suffixes)):
        prefetch(ranks, suffixes[at(min(i + _AHEAD, len(suffixes) - 1))])
        ranks[at(suffixes[i])] = first + i


@kernel
def _share(sizes: Ids, first: int, suffixes: Ids, ranks: Ids) -> None:
    """Give all the suffixes of a group the rank of its first."""
    for i in range(len(sizes)):
        if sizes[i]:
            prefetch(suffixes, ranks[first + min(i + _AHEAD, len(sizes) - 1)])
            rank = ranks[first + i]
            for place in range(rank + 1, rank + sizes[i]):
                ranks[at(suffixes[at(place)])] = rank


@kernel
def _split_small(
    sizes: Ids, first: int, depth: int, suffixes: Ids, ranks: Ids, ties: Ids, keys: Array
) -> int:
    """Split the groups in `sizes` from the last. Stops at a large one, and returns its place or -1."""
    for i in range(len(sizes) - 1, -1, -1):
        size = sizes[i]
        if size > _LARGE_GROUP:
            return i
        if size:
            prefetch(suffixes, ranks[max(first + i - _AHEAD, 0)])
            start = ranks[first + i]
            _fill_keys(keys, size, start, depth, suffixes, ranks)
            _shell_sort(keys, size)
            _regroup(keys, size, start, suffixes, ranks, ties)
    return -1


@helper
def _fill_keys(keys: Array, size: int, start: int, depth: int, suffixes: Ids, ranks: Ids) -> None:
    for i in range(size):
        position = np.int64(suffixes[at(start + i)])
        keys[i] = np.int64(ranks[at(position + depth)]) << 32 | position


@helper
def _regroup(keys: Array, size: int, start: int, suffixes: Ids, ranks: Ids, ties: Ids) -> None:
    ties[suffixes[start]] = run = 0
    for i in range(size):
        position = keys[i] & 0xFFFFFFFF
        suffixes[at(start + i)], ranks[at(position)] = position, start + run
        if i + 1 == size or keys[i + 1] >> 32 != keys[i] >> 32:
            if i > run:
                ties[suffixes[start + run]] = i + 1 - run
            run = i + 1


@helper
def _shell_sort(keys: Array, size: int) -> None:
    gap = size
    while gap > 1:
        gap = gap // 5 | 1
        for i in range(gap, size):
            key, place = keys[i], i
            while place >= gap and keys[place - gap] > key:
                keys[place] = keys[place - gap]
                place -= gap
            keys[place] = key


_fill_large, _regroup_large = kernel(_fill_keys), kernel(_regroup)
