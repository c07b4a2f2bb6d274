"""Make a smaller model of a larger one. It keeps every word, and both parts of each n-gram kept."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from lmstore.errors import UsageError
from lmstore.ngrams.statistics import Statistics
from lmstore.ngrams.trie import ContextBlock, NgramValues, context_blocks
from lmstore.runtime.arrays import Array, Floats, as_log10
from lmstore.settings import check_positive
from lmstore.smoothing.backoff import Children, normalizing_backoffs, probabilities
from lmstore.text.symbols import BOS_ID, EOS_ID

_TINY = 1e-12


@dataclass(frozen=True)
class Pruning:
    """Exactly one criterion."""

    counts: Sequence[int] | None = None  # per order: drop what occurs this often or less
    entropy: float | None = None  # drop what raises the perplexity by less than this share
    size: int | None = None  # by entropy, down to at most this many n-grams

    def __post_init__(self) -> None:
        if sum(option is not None for option in vars(self).values()) != 1:
            raise UsageError("Give exactly one of --counts, --entropy and --size.")
        check_positive("--entropy", self.entropy)
        check_positive("--size", self.size)
        counts = [0] if self.counts is None else list(self.counts)
        if counts[:1] != [0] or counts != sorted(counts):
            raise UsageError(
                f"The thresholds {counts} must start with 0 and never fall, as in 0,0,1. To drop "
                "rare words, ingest with --min-count."
            )


@dataclass(frozen=True)
class _Rows:
    """A block of one order's rows, as probabilities. Rows that are not listed have 0."""

    block: ContextBlock
    children: Children
    probs: Floats
    lower: Floats
    weights: Floats  # per context


class _Source:
    def __init__(self, statistics: Statistics, values: list[NgramValues]) -> None:
        self.statistics, self.values = statistics, values
        self.orders = range(2, len(values) + 1)
        self.listed = [~np.isnan(numbers.log10_probs) for numbers in values]

    def each_block(self, n: int, work: Callable[[_Rows], None]) -> None:
        level, suffixes = self.statistics.levels[n - 1], self.statistics.suffixes(n)
        own, below = self.values[n - 1], self.values[n - 2]

        def run(block: ContextBlock) -> None:
            listed = self.listed[n - 1][block.rows]
            numbers = (
                np.where(listed, own.log10_probs[block.rows], -np.inf),
                np.where(listed, below.log10_probs[suffixes[block.rows]], -np.inf),
                below.log10_backoffs[block.contexts],
            )
            work(_Rows(block, Children.of(level, block), *map(probabilities, numbers)))

        self.statistics.workspace.run(f"Pruning {n}-grams", run, context_blocks(level))


def prune(
    statistics: Statistics, values: list[NgramValues], pruning: Pruning, interpolated: bool
) -> list[NgramValues]:
    """Both parts of each listed n-gram must be listed.

    `interpolated` says that each listed probability includes a share of the lower order.
    """
    model = _Source(statistics, values)
    if limits := pruning.counts:
        frequent = [statistics.counts(n, continuation=False) > limits[:n][-1] for n in model.orders]
        worth = [is_frequent.astype(np.float32) for is_frequent in frequent]
    else:
        worth = _entropy_costs(model)
    for n in reversed(model.orders):
        worth[n - 2][~model.listed[n - 1]] = 0
        if n < len(values):
            _inherit(worth[n - 2], worth[n - 1], statistics, n + 1)
    threshold = _threshold(worth, pruning, len(values[0].log10_probs))
    return _without(
        model, [w <= threshold for w in worth], interpolated and pruning.counts is not None
    )


def _entropy_costs(model: _Source) -> list[Array]:
    """For each n-gram above order 1, the rise in entropy from dropping it alone (Stolcke 1998).

    With counts, a history's probability is its relative frequency. The model's own chain rule,
    which Stolcke uses, is a poor guide under Kneser-Ney.
    """
    levels = model.statistics.levels
    histories: Array = probabilities(model.values[0].log10_probs)
    histories[BOS_ID] = histories[EOS_ID]
    costs = []
    for n in model.orders:
        if (counts := levels[n - 2].counts) is not None:
            histories = counts / model.statistics.counts(1, continuation=False).sum(dtype=np.int64)
        costs.append(np.empty(len(levels[n - 1]), np.float32))
        longer = np.empty(len(levels[n - 1]), np.float32)
        model.each_block(n, partial(_rate, histories, costs[-1], longer))
        histories = longer
    return costs


def _rate(histories: Array, costs: Array, joint: Array, rows: _Rows) -> None:
    owners = rows.children.owners
    left = np.maximum(1 - rows.children.sums(rows.probs), _TINY)[owners]
    left_below = np.maximum(1 - rows.children.sums(rows.lower), _TINY)[owners]
    probs, lower = np.maximum(rows.probs, _TINY**2), np.maximum(rows.lower, _TINY**2)
    new_weights = (left + probs) / (left_below + lower)
    own = probs * np.log(probs / (new_weights * lower))
    others = left * np.log(left / left_below / new_weights)
    history = histories[rows.block.contexts][owners]
    costs[rows.block.rows] = np.maximum(history * (own + others), 1e-37)
    joint[rows.block.rows] = history * probs


def _inherit(worth: Array, longer_worth: Array, statistics: Statistics, n: int) -> None:
    """A row is worth as much as any n-gram that starts or ends with it."""
    level, suffixes = statistics.levels[n - 1], statistics.suffixes(n)
    for block in context_blocks(level):
        np.maximum.at(
            worth[block.contexts], Children.of(level, block).owners, longer_worth[block.rows]
        )
        np.maximum.at(worth, suffixes[block.rows], longer_worth[block.rows])


def _threshold(worth: list[Array], pruning: Pruning, words: int) -> float:
    if pruning.size is None:
        return float(np.log1p(pruning.entropy or 0))
    if pruning.size < words:
        raise UsageError(f"--size must be at least {words:,}, since every word keeps its 1-gram.")
    everything = np.concatenate([np.zeros(1, np.float32), *worth])
    last_dropped = max(len(everything) - (pruning.size - words) - 1, 0)
    everything.partition(last_dropped)
    return float(everything[last_dropped])


def _without(model: _Source, dropped: list[Array], interpolate: bool) -> list[NgramValues]:
    """The kept n-grams keep their probability, and the backoff weights make up the rest.

    With `interpolate`, as in KenLM, the dropped mass goes to the lower order as a whole, so the
    kept words get their share of it too.
    """
    pruned = [
        NgramValues(v.log10_probs.copy(), np.zeros_like(v.log10_backoffs)) for v in model.values
    ]

    def rewrite(n: int, rows: _Rows) -> None:
        block, children, gone = rows.block, rows.children, dropped[n - 2][rows.block.rows]
        below = pruned[n - 2].log10_probs[model.statistics.suffixes(n)[block.rows]]
        lower = np.where(gone, 0, probabilities(below))
        if interpolate:
            own = np.maximum(rows.probs - rows.weights[children.owners] * rows.lower, 0)
            weights = rows.weights + children.sums(own * gone)
            pruned[n - 1].log10_probs[block.rows] = as_log10(own + weights[children.owners] * lower)
            log10_weights = as_log10(weights)
        else:
            log10_weights = normalizing_backoffs(children, rows.probs * ~gone, lower)
        pruned[n - 2].log10_backoffs[block.contexts] = np.where(
            children.sums(~gone) > 0, log10_weights, 0
        )
        pruned[n - 1].log10_probs[block.rows][gone] = np.nan

    for n in model.orders:
        model.each_block(n, partial(rewrite, n))
    return pruned
