"""A model as arrays: the n-grams that it lists, with their values."""

import uuid
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmstore.arrays import Array, Floats, as_log10, nullable, owners_of
from lmstore.storage.catalog import ModelEntry, next_model_id, write_model
from lmstore.storage.tables import appending_values
from lmstore.storage.writing import Draft
from lmstore.trie import Block, Level, Values, row_blocks

_NEGLIGIBLE = 1e-9


def write_values(
    draft: Draft,
    values: list[Values],
    name: str,
    method: str,
    is_default: bool,
    recipe: dict[str, Any],
    notes: list[str],
) -> ModelEntry:
    """Enter a model that no formula describes."""
    order, model_id = len(values), next_model_id(draft.cursor)
    listed = []
    for n, numbers in enumerate(values, 1):
        listed.append(0)
        with appending_values(draft, model_id, n, order, is_sparse=method == "pruned") as table:
            blocks = row_blocks(len(numbers.log10_probs))
            for rows in draft.workspace.map(f"Writing {n}-grams", lambda rows: rows, blocks):
                columns = {"log10_prob": nullable(numbers.log10_probs[rows])}
                listed[-1] += rows.stop - rows.start - columns["log10_prob"].null_count
                if n < order:
                    columns["log10_backoff"] = nullable(numbers.log10_backoffs[rows])
                table.append(columns)
    fingerprint = uuid.uuid4().hex
    entry = ModelEntry(
        name, method, order, is_default, model_id, fingerprint, listed, [0.0] * order, recipe, notes
    )
    write_model(draft.cursor, entry)
    return entry


def probabilities(log10_values: Array) -> Floats:
    return np.exp(log10_values.astype(np.float64) * np.log(10))  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Family:
    """A block of contexts with their children, for sums over each context's children."""

    owners: Array
    size: int

    @classmethod
    def of(cls, level: Level, block: Block) -> "Family":
        starts = block.starts(level)
        return cls(owners_of(starts), len(starts) - 1)

    def sums(self, values: Floats) -> Floats:
        return np.bincount(self.owners, values, self.size).astype(np.float64, copy=False)


def normalizing_backoffs(family: Family, probs: Floats, lower: Floats) -> Array:
    """The log10 weights that hand what the listed words leave to the lower order's other words.

    Rows that are not listed must be 0 in both arrays.
    """
    left, left_below = 1 - family.sums(probs), 1 - family.sums(lower)
    # Where the listed words are all that the lower order has, the weight is never used.
    is_used = left_below > _NEGLIGIBLE
    weights = np.maximum(left, _NEGLIGIBLE * left_below) / np.where(is_used, left_below, 1)
    return as_log10(np.where(is_used, weights, 1))
