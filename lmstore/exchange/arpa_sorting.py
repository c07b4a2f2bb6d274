"""Sort an ARPA file's entries into a trie.

Every n-gram's first and last n - 1 words get a row, which is unlisted if the file lacks them.
"""

from dataclasses import dataclass

import numpy as np

from lmstore.arrays import Array, Integers, integer_type, owners_of, tally
from lmstore.errors import InputError
from lmstore.exchange.arpa_reader import LOG10_OF_MISSING, Arpa, Entries
from lmstore.jit import at, kernel, prefetch
from lmstore.symbols import BOS_ID
from lmstore.trie import (
    Block,
    Level,
    Values,
    context_blocks,
    find_children,
    row_blocks,
    suffix_rows,
    unigram_level,
    word_columns,
)
from lmstore.workspace import Workspace


@dataclass
class _Sorter:
    arpa: Arpa
    name: str
    workspace: Workspace

    def __post_init__(self) -> None:
        size, unigrams = len(self.arpa.words), self.arpa.orders[0]
        values = Values(np.full(size, LOG10_OF_MISSING, np.float32), np.zeros(size, np.float32))
        values.log10_probs[BOS_ID] = -np.inf
        ids = unigrams.ids[:, 0]
        values.log10_probs[ids], values.log10_backoffs[ids] = (
            unigrams.log10_probs,
            unigrams.log10_backoffs,
        )
        if (differs := values.log10_probs[ids] != unigrams.log10_probs).any():
            raise self._repeated(unigrams.ids[differs][0])
        self.levels, self.values = [unigram_level(size)], [values]
        self._suffixes: list[Integers] = [np.zeros(size, np.int32)]

    def sort(self, n: int) -> None:
        """Build level n, and again the ones below if they turn out to lack something."""
        while True:
            del self.levels[n - 1 :], self.values[n - 1 :], self._suffixes[n - 1 :]
            entries = self.arpa.orders[n - 1]
            contexts = self._contexts(entries.ids)
            missing = entries.ids[_negative(contexts), :-1]
            if not len(missing):
                self._add_level(entries, contexts)
                del contexts
                self._suffixes.append(suffix_rows(self.levels, self._suffixes[-1], self.workspace))
                missing = self._missing_suffixes()
            if not len(missing):
                return
            self._add_unlisted(n - 1, np.unique(missing, axis=0))
            self.sort(n - 1)

    def _missing_suffixes(self) -> Array:
        found = [np.empty((0, len(self.levels) - 1), np.int32)]
        for rows in row_blocks(len(self.levels[-1])):
            if (lacking := self._suffixes[-1][rows] < 0).any():
                found.append(np.column_stack(word_columns(self.levels, rows)[1:])[lacking])
        return np.concatenate(found)

    def _contexts(self, ids: Array) -> Integers:
        contexts = self.workspace.zeros(len(ids), integer_type(len(self.levels[-1])))

        def find(rows: slice) -> None:
            found = ids[rows, 0].astype(contexts.dtype)
            for k, level in enumerate(self.levels[1:], 1):
                find_children(found.copy(), ids[rows, k].copy(), level, found)
            contexts[rows] = found

        self.workspace.run(f"Sorting {ids.shape[1]}-grams", find, row_blocks(len(ids)))
        return contexts

    def _add_level(self, entries: Entries, contexts: Integers) -> None:
        workspace, size = self.workspace, len(contexts)
        # A counting sort by context. As the entries are placed, the cursors move on to the starts.
        cursors = workspace.zeros(len(self.levels[-1]) + 2, integer_type(size))
        by_context = workspace.zeros(size, cursors.dtype)
        for rows in row_blocks(size):
            tally(contexts[rows], cursors[2:])
        np.cumsum(cursors, out=cursors)
        for rows in row_blocks(size, 2**22):
            _place(contexts[rows], rows.start, cursors[1:], by_context)
            workspace.release_pages()
        level = Level(workspace.zeros(size, np.int32), cursors[:-1])
        values = Values(workspace.zeros(size, np.float32), workspace.zeros(size, np.float32))

        def order_by_word(block: Block) -> None:
            rows = by_context[block.rows]
            owners = owners_of(block.starts(level)).astype(np.int64)
            words = entries.ids[rows, -1]
            keys = owners << 32 | words
            order = np.argsort(keys, kind="stable")
            rows = rows[order]
            if (repeated := np.diff(keys[order]) == 0).any():
                raise self._repeated(entries.ids[rows[repeated.argmax()]])
            level.words[block.rows] = words[order]
            values.log10_probs[block.rows] = entries.log10_probs[rows]
            values.log10_backoffs[block.rows] = entries.log10_backoffs[rows]

        workspace.run(f"Sorting {len(self.levels) + 1}-grams", order_by_word, context_blocks(level))
        self.levels.append(level)
        self.values.append(values)

    def _add_unlisted(self, n: int, ids: Array) -> None:
        entries = self.arpa.orders[n - 1]
        self.arpa.orders[n - 1] = Entries(
            np.concatenate([entries.ids, ids]),
            np.concatenate([entries.log10_probs, np.full(len(ids), np.nan, np.float32)]),
            np.concatenate([entries.log10_backoffs, np.zeros(len(ids), np.float32)]),
        )

    def _repeated(self, ids: Array) -> InputError:
        ngram = " ".join(self.arpa.words[int(word)].as_py() for word in ids)
        return InputError(
            f"{self.name} lists {ngram!r} twice. Remove one, and mend the header's count."
        )


def _negative(rows: Integers) -> Array:
    found = [block.start + np.flatnonzero(rows[block] < 0) for block in row_blocks(len(rows))]
    return np.concatenate([np.empty(0, np.int64), *found])


def sort_entries(arpa: Arpa, name: str, workspace: Workspace) -> tuple[list[Level], list[Values]]:
    sorter = _Sorter(arpa, name, workspace)
    for n in range(2, len(arpa.orders) + 1):
        sorter.sort(n)
    return sorter.levels, sorter.values


@kernel
def _place(contexts: Integers, first_row: int, cursors: Integers, rows: Integers) -> None:
    for i in range(len(contexts)):
        prefetch(cursors, contexts[min(i + 32, len(contexts) - 1)])
        prefetch(rows, cursors[at(contexts[min(i + 16, len(contexts) - 1)])])
        rows[at(cursors[at(contexts[i])])] = first_row + i
        cursors[at(contexts[i])] += 1
