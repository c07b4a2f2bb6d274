"""What must hold between a store's orders, checked on its arrays."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from lmstore.ngrams.cutoffs import dropped_after
from lmstore.ngrams.statistics import Statistics
from lmstore.ngrams.trie import (
    SMALL_BLOCK_ROWS,
    ContextBlock,
    Level,
    NgramValues,
    context_blocks,
    row_blocks,
    word_columns,
)
from lmstore.runtime.arrays import Array, Floats, as_log10
from lmstore.smoothing.backoff import Children, probabilities
from lmstore.smoothing.formulas import Formulas, estimate_block
from lmstore.storage.catalog import ModelEntry, grams_table
from lmstore.storage.reading import map_batches
from lmstore.storage.snapshot import Snapshot

EXAMPLES = 3
_SUM_TOLERANCE, _LOG10_TOLERANCE = 1e-5, 1e-6


@dataclass(frozen=True)
class Faults:
    count: int
    examples: list[str]


def _faults(is_wrong: Array, describe: Callable[[int], str]) -> Faults:
    places = np.flatnonzero(is_wrong)
    return Faults(len(places), list(map(describe, places[:EXAMPLES].tolist())))


def _ids(levels: list[Level], row: int) -> str:
    columns = word_columns(levels, slice(row, row + 1)) if levels else []
    return f"the ids {[int(column[0]) for column in columns]}"


def level_faults(snapshot: Snapshot, statistics: Statistics, level: Level) -> Iterator[Faults]:
    """Adds the level to the statistics if it forms a trie with theirs."""
    workspace, below = statistics.workspace, statistics.levels.copy()
    levels, n = [*below, level], len(below) + 1
    stage = f"Checking {n}-grams"

    def disorder(block: ContextBlock) -> Faults:
        words, owners = level.words[block.rows], Children.of(level, block).owners
        return _faults(
            (words[1:] <= words[:-1]) & (owners[1:] == owners[:-1]),
            lambda i: (
                f"The {n}-gram with {_ids(levels, block.rows.start + i + 1)} is repeated or out of order."
            ),
        )

    def strays(rows: slice, columns: list[Array]) -> Faults:
        expected = word_columns(levels, rows)[:-1]
        return _faults(
            np.any([a != b for a, b in zip(columns, expected, strict=True)], axis=0),
            lambda i: (
                f"The context with the ids {[int(column[i]) for column in columns]} is "
                f"missing or out of order, or miscounts the {n}-grams that extend it."
            ),
        )

    def rare_contexts(block: ContextBlock) -> Faults:
        assert below[-1].counts is not None and level.counts is not None
        counts = below[-1].counts[block.contexts], level.counts[block.rows]
        return _faults(
            dropped_after(*counts, block.starts(level)) < 0,
            lambda i: (
                f"The context with {_ids(below, block.contexts.start + i)} is rarer than the "
                f"{n}-grams that extend it."
            ),
        )

    def lacking_suffix(rows: slice) -> Faults:
        return _faults(
            statistics.suffixes(n)[rows] < 0,
            lambda i: (
                f"The {n}-gram with {_ids(levels, rows.start + i)} ends in a missing {n - 1}-gram."
            ),
        )

    found = list(workspace.map(stage, disorder, context_blocks(level, workspace)))
    if below:
        history = [f"w{i}" for i in range(1, n)]
        found += map_batches(strays, snapshot, grams_table(n), history, len(level), workspace)
    if not any(faults.count for faults in found):
        statistics.levels.append(level)
        found = list(map(lacking_suffix, row_blocks(len(level))))
        if any(faults.count for faults in found):
            statistics.levels.pop()
    yield from found
    if below and level.counts is not None:
        yield from workspace.map(stage, rare_contexts, context_blocks(level, workspace))


def value_faults(
    statistics: Statistics, entry: ModelEntry, values: list[NgramValues]
) -> Iterator[Faults]:
    """Of the last order in `values`. The one below has its own check, so it is taken as stored."""
    n, workspace, words = len(values), statistics.workspace, statistics.predictable_words
    levels, suffixes, method = statistics.levels[:n], statistics.suffixes(n), entry.smoothing
    if method:
        counts = statistics.counts(n, method.uses_continuation_counts and n < entry.max_order)
        formulas = Formulas.at(method, n, words, entry.fitted_at(n))

    def wrong_sums(block: ContextBlock, stored: Array, lower: Floats) -> Faults:
        children, listed = Children.of(levels[-1], block), ~np.isnan(stored)
        weights = probabilities(values[-2].log10_backoffs[block.contexts]) if n > 1 else np.zeros(1)
        totals = children.sums(np.where(listed, probabilities(stored), 0))
        totals += weights * (1 - children.sums(np.where(listed, lower, 0)))
        is_off = np.abs(totals - 1) > _SUM_TOLERANCE * np.maximum(weights, 1)
        return _faults(
            is_off & (children.sums(listed) > 0),
            lambda i: (
                f"The probabilities after {_ids(levels[:-1], block.contexts.start + i)} sum to "
                f"{totals[i]}."
            ),
        )

    def wrong_estimates(block: ContextBlock, stored: Array, lower: Floats) -> Faults:
        probs = estimate_block(formulas, statistics, entry.max_order, block, counts, lower).probs
        computed = as_log10(probs)
        is_near = np.abs(stored - computed) <= _LOG10_TOLERANCE * np.maximum(-computed, 1)
        return _faults(
            ~((stored == computed) | (is_near & np.isfinite(computed))),
            lambda i: (
                f"The n-gram with {_ids(levels, block.rows.start + i)} has the stored "
                f"probability {probabilities(stored)[i]}, but its formula gives {probs[i]}."
            ),
        )

    checks = [wrong_sums] * (not entry.is_score) + [wrong_estimates] * bool(method)

    @np.errstate(all="ignore")  # a damaged store may hold any number
    def check(block: ContextBlock) -> list[Faults]:
        stored = values[-1].log10_probs[block.rows]
        if n > 1:
            lower = probabilities(workspace.take(values[-2].log10_probs, suffixes[block.rows]))
        else:
            lower = np.full(len(stored), 1 / words)
        return [one(block, stored, lower) for one in checks]

    blocks = context_blocks(levels[-1], workspace, 2 * SMALL_BLOCK_ROWS)
    return chain.from_iterable(workspace.map(f"Checking {n}-gram values", check, blocks))
