"""Sort contexts and n-grams into kinds, within which every smoothing formula gives the same."""

from dataclasses import dataclass

import numpy as np

from lmstore.arrays import Array, Ids, Integers
from lmstore.jit import at, helper, kernel

# A context with a total below this has all its statistics packed into one key, 7 bits for each.
_SMALL = 128
# What a count of 0 to 5, or more, adds to the key: 1 to `types`, and 1 to its own `n1` ... `n5`.
_TALLIES = np.array([0, *(1 + _SMALL**r for r in range(1, 6)), 1])
_SLOT_BITS = 14
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Kinds:
    of_contexts: Ids
    of_rows: Ids
    contexts: Ids  # per kind of context, one of that kind
    row_contexts: Ids  # per kind of row, its context's kind
    row_counts: Integers  # and its count


def sort_into_kinds(counts: Integers, starts: Integers, whole: range, all_differ: bool) -> Kinds:
    """A kind may be listed twice, which costs only time."""
    of_contexts, contexts = np.empty((2, len(starts) - 1), np.int32)
    of_rows, row_contexts = np.empty((2, len(counts)), np.int32)
    row_counts = np.empty(len(counts), counts.dtype)
    limit = 0 if all_differ else _SMALL
    found = _sort_contexts(counts, starts, whole.start, whole.stop, limit, of_contexts, contexts)
    rows = _sort_rows(counts, starts, of_contexts, of_rows, row_contexts, row_counts)
    return Kinds(of_contexts, of_rows, contexts[:found], row_contexts[:rows], row_counts[:rows])


@helper
def _slot(key: int) -> int:
    return int(np.uint64(key) * _SCRAMBLE >> np.uint64(64 - _SLOT_BITS))


@kernel
def _sort_contexts(
    counts: Integers,
    starts: Integers,
    first_whole: int,
    end_whole: int,
    limit: int,
    kinds: Ids,
    examples: Ids,
) -> int:
    recent: Array = np.full((2**_SLOT_BITS, 2), -1, np.int64)
    found = 0
    for context in range(len(kinds)):
        total = tallies = 0
        for i in range(starts[context], starts[context + 1]):
            total += int(counts[at(i)])
            tallies += _TALLIES[at(min(counts[at(i)], len(_TALLIES) - 1))]
        key = -2 - context
        if total < limit:
            key = (tallies * _SMALL + total) * 2 + int(first_whole <= context < end_whole)
        slot = at(_slot(abs(key)))
        if recent[slot, 0] != key:
            recent[slot, 0], recent[slot, 1], examples[found] = key, found, context
            found += 1
        kinds[context] = recent[slot, 1]
    return found


@kernel
def _sort_rows(
    counts: Integers,
    starts: Integers,
    context_kinds: Ids,
    kinds: Ids,
    kind_contexts: Ids,
    kind_counts: Integers,
) -> int:
    recent: Array = np.full((2**_SLOT_BITS, 3), -1, np.int64)
    found = 0
    for context in range(len(context_kinds)):
        owner = int(context_kinds[context])
        for i in range(starts[context], starts[context + 1]):
            count = int(counts[at(i)])
            slot = at(_slot(owner << 32 ^ count))
            if recent[slot, 0] != owner or recent[slot, 1] != count:
                recent[slot, 0], recent[slot, 1], recent[slot, 2] = owner, count, found
                kind_contexts[found], kind_counts[found] = owner, count
                found += 1
            kinds[at(i)] = recent[slot, 2]
    return found
