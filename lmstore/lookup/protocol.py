"""What scoring needs from a model's stored values."""

from typing import Protocol

import numpy as np
import pyarrow as pa

from lmstore.arrays import Bytes, Floats, Ids
from lmstore.symbols import BOUNDARY_ID


class Vocabulary(Protocol):
    def word_ids(self, words: pa.Array) -> Ids:
        """The id of each word of a `large_string` array, or that of `<unk>`."""
        ...


class Lookup(Vocabulary, Protocol):
    # Whether a call costs so much that callers should send few large batches, not many on threads.
    prefers_large_batches: bool

    def walk(self, ids: Ids) -> tuple[Floats, Bytes]:
        """Each token's log10 probability, and the length of the n-gram that gave it.

        A history starts at `<s>` or after BOUNDARY_ID. The results at those two mean nothing.
        """
        ...


def walk_ngrams(lookup: Lookup, columns: list[Ids]) -> Floats:
    """The stored log10 probability of each row's last word after its others."""
    rows = np.column_stack([np.full(len(columns[0]), BOUNDARY_ID, np.int32), *columns])
    log10_probs, _ = lookup.walk(rows.ravel())
    return log10_probs[len(columns) :: len(columns) + 1]
