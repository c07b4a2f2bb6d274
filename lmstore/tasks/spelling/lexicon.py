"""The words that a correction may be, and those of them that lie near a typed word."""

import unicodedata
from functools import cache
from itertools import product

import numpy as np
from rapidfuzz.distance import OSA
from rapidfuzz.process import cdist

from lmstore.ngrams.trie import row_blocks
from lmstore.runtime.arrays import Array, to_numpy
from lmstore.scoring.stored_model import StoredModel
from lmstore.scoring.unknown import UNKNOWN_RATE, log10_class_boost
from lmstore.text.symbols import EOS_ID, UNK_ID

LONGEST_WORD = 30
# A word at least this frequent is only ever mistaken for a word one edit away that is so too.
_COMMON = 2e-6
# A single letter that is rarer than this is an initial or a label, not a word.
_COMMON_LETTER = 1e-3
_MOST_WORDS = 300_000
_CELLS_AT_ONCE = 2**24


def is_word(token: str) -> bool:
    return token.isalpha() or (
        token[0].isalpha() and all(c == "'" or unicodedata.category(c)[0] in "LM" for c in token)
    )


class Lexicon:
    """Spellings are in lower case, and numbered from the most frequent down."""

    def __init__(self, model: StoredModel) -> None:
        words = model.word_list
        if model.snapshot.catalog.has_counts:
            counts = to_numpy(
                model.snapshot.table("SELECT count FROM vocabulary ORDER BY word_id")[0]
            )
            frequencies = counts / counts.sum()
        else:
            frequencies = 10 ** model.lookup.distribution([])
        self.ids = {word: i for i, word in enumerate(words) if i > EOS_ID}
        # A spelling's commonest form stands in for forms that the vocabulary lacks.
        self.usual_ids: dict[str, int] = {}
        for i in np.argsort(-frequencies, kind="stable").tolist():
            if i > EOS_ID:
                self.usual_ids.setdefault(words[i].lower(), i)
        self.spellings = [
            s
            for s, i in self.usual_ids.items()
            if len(s) <= LONGEST_WORD
            and is_word(s)
            and (len(s) > 1 or frequencies[i] >= _COMMON_LETTER)
        ][:_MOST_WORDS]
        self.numbers = {spelling: number for number, spelling in enumerate(self.spellings)}
        self.frequencies = frequencies[[self.usual_ids[s] for s in self.spellings]]
        # At most the more frequent half, so that a small vocabulary has rare words too.
        self.common = min(int((self.frequencies >= _COMMON).sum()), (len(self.spellings) + 1) // 2)
        # Good-Turing: the rarest words' share is that of the unseen ones.
        rarest = float(frequencies[frequencies == frequencies[frequencies > 0].min()].sum())
        self.log10_unknown_boost = log10_class_boost(model, max(rarest, UNKNOWN_RATE))
        self._lengths = np.fromiter(map(len, self.spellings), np.int64, len(self.spellings))
        self._pool = cache(self._find_pool)

    def id_of(self, token: str) -> int:
        return self.ids.get(token) or self.usual_ids.get(token.lower(), UNK_ID)

    def is_common(self, spelling: str) -> bool:
        return self.numbers.get(spelling, self.common) < self.common

    def neighbours(self, spellings: list[str]) -> tuple[Array, Array, Array]:
        """Sorted pairs of a position in `spellings` and a spelling's number, with their distance.

        A common word is one edit from a common one. Any other is one edit from any word, or two
        if it is not very short. A long unknown word may be three from a common one.
        """
        lengths = np.array(list(map(len, spellings)))
        common = np.array(list(map(self.is_common, spellings)))
        near = np.where(common | (lengths <= 3), 1, 2)
        far = near + (lengths >= 8) * np.array([s not in self.numbers for s in spellings])
        found = [np.empty((3, 0), np.int64)]
        for length, is_common in product(range(1, LONGEST_WORD + 1), (True, False)):
            numbers, pool = self._pool(length, is_common)
            reaches = far if is_common else near
            asked = np.flatnonzero((abs(lengths - length) <= reaches) & (is_common | ~common))
            for rows in row_blocks(len(asked) if pool else 0, _CELLS_AT_ONCE // (len(pool) + 1)):
                owners = asked[rows]
                typed = [spellings[i] for i in owners.tolist()]
                distances = cdist(
                    typed, pool, scorer=OSA.distance, score_cutoff=3, dtype=np.uint8, workers=-1
                )
                i, j = np.divmod(
                    np.flatnonzero(distances <= reaches[owners, None].astype(np.uint8)), len(pool)
                )
                found.append(np.array([owners[i], numbers[j], distances[i, j]]))
        pairs = np.concatenate(found, axis=1)
        pairs = pairs[:, pairs[2] > 0]
        owners, numbers, distances = pairs[:, np.lexsort(pairs[1::-1])].copy()
        return owners, numbers, distances

    def _find_pool(self, length: int, is_common: bool) -> tuple[Array, list[str]]:
        numbers = np.flatnonzero(self._lengths == length)
        numbers = numbers[(numbers < self.common) == is_common]
        return numbers, [self.spellings[n] for n in numbers.tolist()]
