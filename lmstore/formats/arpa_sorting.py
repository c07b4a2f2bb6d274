"""From an ARPA file's entries to a trie with values. What the file lacks is unlisted."""

import numpy as np

from lmstore.errors import InputError
from lmstore.formats.arpa_reader import LOG10_OF_MISSING, Arpa
from lmstore.ngrams.sorting import Entries, Sorter
from lmstore.ngrams.trie import Level, NgramValues
from lmstore.runtime.arrays import Array
from lmstore.runtime.workspace import Workspace
from lmstore.text.symbols import BOS_ID


def sort_entries(
    arpa: Arpa, name: str, workspace: Workspace
) -> tuple[list[Level], list[NgramValues]]:
    def refuse(repeated: Array) -> None:
        if len(repeated):
            ngram = " ".join(arpa.words[int(word)].as_py() for word in repeated[0])
            raise InputError(
                f"{name} lists {ngram!r} twice. Remove one, and mend the header's count."
            )

    def keep_one(entries: Entries, is_first: Array) -> list[Array]:
        refuse(entries.ids[~is_first & ~np.isnan(entries.fields[0])])
        return [values[is_first] for values in entries.fields]

    size, listed = len(arpa.words), arpa.orders[0]
    unigrams = NgramValues(np.full(size, LOG10_OF_MISSING, np.float32), np.zeros(size, np.float32))
    unigrams.log10_probs[BOS_ID] = -np.inf
    ids = listed.ids[:, 0]
    unigrams.log10_probs[ids], unigrams.log10_backoffs[ids] = listed.fields
    refuse(listed.ids[unigrams.log10_probs[ids] != listed.fields[0]])
    sorter = Sorter(arpa.orders, size, (np.nan, 0), keep_one, workspace)
    return sorter.levels, [unigrams, *(NgramValues(*fields) for fields in sorter.fields[1:])]
