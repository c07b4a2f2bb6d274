"""A trie of counts in; the statistics that smoothing formulas take out.

`schema/private/estimates.sql` derives the same statistics by joins. Here they are lined up with
the rows, so that fitting needs no join and no sort.
"""

import numpy as np

from lmstore.arrays import Array, Integers, tally
from lmstore.symbols import BOS_ID
from lmstore.trie import Level, row_blocks, suffix_rows
from lmstore.workspace import Workspace

LARGEST_COUNT_OF_COUNTS = 6


class Statistics:
    """What follows from the counts alone. Models that are fitted together share it."""

    def __init__(self, levels: list[Level], workspace: Workspace) -> None:
        self.levels = levels
        self.workspace = workspace
        self._suffixes: list[Integers] = [np.zeros(len(levels[0]), np.int32)]
        self._continuations: dict[int, Integers] = {}

    @property
    def predictable_words(self) -> int:
        return len(self.levels[0]) - 1

    def suffixes(self, n: int) -> Integers:
        """For each n-gram, the row in the level below of its last n - 1 words."""
        while len(self._suffixes) < n:
            known = len(self._suffixes)
            rows = suffix_rows(self.levels[: known + 1], self._suffixes[-1], self.workspace)
            self._suffixes.append(rows)
        return self._suffixes[n - 1]

    def counts(self, n: int, continuation: bool) -> Integers:
        """Raw counts, or how many distinct words precede each n-gram. `<s>` alone has none."""
        raw = self.levels[n - 1].counts
        assert raw is not None
        if n == 1 and not continuation:
            return np.where(self.levels[0].words == BOS_ID, 0, raw)
        if continuation and n not in self._continuations:
            counts = self.workspace.zeros(len(raw), raw.dtype)
            suffixes = self.suffixes(n + 1)
            for rows in row_blocks(len(suffixes)):
                tally(suffixes[rows], counts)
                self.workspace.release_pages()
            # Nothing precedes <s>, so what starts with it keeps its raw count.
            starting = self.sentence_starts(n)
            counts[starting] = raw[starting] if n > 1 else 0
            self._continuations[n] = counts
        return self._continuations[n] if continuation else raw

    def sentence_starts(self, n: int) -> slice:
        """The rows of the n-grams that start with `<s>`."""
        first, end = (BOS_ID, BOS_ID + 1) if n else (0, 0)
        for level in self.levels[1:n]:
            first, end = int(level.starts[first]), int(level.starts[end])
        return slice(first, end)

    def is_whole(self, contexts: Array, n: int, order: int) -> Array:
        """Whether each context of order n is all the history that a model of `order` can have."""
        starting = self.sentence_starts(n - 1)
        return (n == order) | ((starting.start <= contexts) & (contexts < starting.stop))  # type: ignore[no-any-return]

    def counts_of_counts(self, n: int, continuation: bool) -> dict[str, int]:
        counts = self.counts(n, continuation)
        totals = np.zeros(LARGEST_COUNT_OF_COUNTS + 1, np.int64)

        def summarize(rows: slice) -> Array:
            block = counts[rows]
            times = (np.count_nonzero(block == r) for r in range(1, LARGEST_COUNT_OF_COUNTS + 1))
            return np.array([block.sum(dtype=np.int64), *times])

        for part in self.workspace.map(f"Estimating {n}-grams", summarize, row_blocks(len(counts))):
            totals += part
        return {f"t{r}" if r else "tokens": int(total) for r, total in enumerate(totals)}
