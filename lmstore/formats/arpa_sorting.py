"""From an ARPA file's entries to a trie with values. What the file lacks is unlisted."""

import numpy as np

from lmstore.formats.arpa_reader import LOG10_OF_MISSING, Arpa
from lmstore.ngrams.sorting import Entries, Sorter
from lmstore.ngrams.trie import Level, NgramValues, row_blocks
from lmstore.runtime.arrays import Array
from lmstore.runtime.workspace import Workspace
from lmstore.text.symbols import BOS_ID, UNK_ID


def sort_entries(
    arpa: Arpa, name: str, workspace: Workspace
) -> tuple[list[Level], list[NgramValues]]:
    """Of entries that repeat an n-gram, KenLM's choice is kept, and `arpa.notes` says so."""
    examples: set[tuple[int, ...]] = set()

    def note_example(repeats: Array) -> None:
        examples.update(tuple(ids) for ids in repeats[:1].tolist())

    def keep_first(entries: Entries, is_first: Array) -> list[Array]:
        note_example(entries.ids[~is_first & ~np.isnan(entries.fields[0])])
        return [values[is_first] for values in entries.fields]

    size, listed = len(arpa.words), arpa.orders[0]
    unigrams = NgramValues(np.full(size, LOG10_OF_MISSING, np.float32), np.zeros(size, np.float32))
    ids, rows = np.unique(listed.ids[:, 0], return_index=True)
    note_example(np.delete(listed.ids, rows, axis=0))
    rows[ids == UNK_ID] = np.flatnonzero(listed.ids == UNK_ID)[-1:]
    unigrams.log10_probs[ids], unigrams.log10_backoffs[ids] = (f[rows] for f in listed.fields)
    sorter = Sorter(arpa.orders, size, (np.nan, 0), keep_first, workspace)
    if examples:
        ngram = " ".join(arpa.words[word].as_py() for word in min(examples))
        arpa.notes.append(
            f"{name} lists some n-grams more than once, such as {ngram!r}. As in KenLM, the first "
            "entry counts, or for <unk> the last."
        )
    values = [unigrams, *(NgramValues(*fields) for fields in sorter.fields[1:])]
    for level, numbers in zip(sorter.levels, values, strict=True):
        for block in row_blocks(len(level)):
            log10_probs = numbers.log10_probs[block]
            log10_probs[(level.words[block] == BOS_ID) & ~np.isnan(log10_probs)] = -np.inf
    return sorter.levels, values
