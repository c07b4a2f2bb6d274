"""What scoring needs from a model's stored values."""

from typing import Protocol

import pyarrow as pa

from lmstore.arrays import Bytes, Floats, Ids


class Lookup(Protocol):
    # Whether a call costs so much that callers should send few large batches, not many on threads.
    prefers_large_batches: bool

    def word_ids(self, words: pa.Array) -> Ids:
        """The id of each word of a `large_string` array, or that of `<unk>`."""
        ...

    def walk(self, ids: Ids) -> tuple[Floats, Bytes]:
        """Each token's log10 probability, and the length of the n-gram that gave it.

        A history starts at `<s>` or after BOUNDARY_ID. The results at those two mean nothing.
        """
        ...
