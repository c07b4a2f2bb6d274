"""Backoff weights for a mixed or pruned model, whose probabilities no method gives."""

from dataclasses import dataclass

import numpy as np

from lmstore.ngrams.trie import ContextBlock, Level
from lmstore.runtime.arrays import Array, Floats, as_log10, owners_of

_NEGLIGIBLE = 1e-9


def probabilities(log10_values: Array) -> Floats:
    return np.exp(log10_values.astype(np.float64) * np.log(10))  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Children:
    """A block of contexts with their children, for sums over each context's children."""

    owners: Array
    size: int

    @classmethod
    def of(cls, level: Level, block: ContextBlock) -> "Children":
        starts = block.starts(level)
        return cls(owners_of(starts), len(starts) - 1)

    def sums(self, values: Floats) -> Floats:
        return np.bincount(self.owners, values, self.size).astype(np.float64, copy=False)


def normalizing_backoffs(children: Children, probs: Floats, lower: Floats) -> Array:
    """The log10 weights that hand what the listed words leave to the lower order's other words.

    Rows that are not listed must be 0 in both arrays.
    """
    left, left_below = 1 - children.sums(probs), 1 - children.sums(lower)
    # Where the listed words are all that the lower order has, the weight is never used.
    is_used = left_below > _NEGLIGIBLE
    weights = np.maximum(left, _NEGLIGIBLE * left_below) / np.where(is_used, left_below, 1)
    return as_log10(np.where(is_used, weights, 1))
