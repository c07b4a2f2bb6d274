"""The words that a correction may be, and those of them that lie near a typed word."""

import math
import unicodedata
from collections import Counter
from functools import cache
from itertools import product

import numpy as np
from rapidfuzz.distance import OSA
from rapidfuzz.process import cdist

from lmstore.ngrams.trie import row_blocks
from lmstore.runtime.arrays import Array, to_numpy
from lmstore.scoring.stored_model import StoredModel
from lmstore.scoring.unknown import UNKNOWN_RATE, log10_class_boost
from lmstore.tasks.spelling.dictionaries import Dictionary
from lmstore.tasks.spelling.letters import LONGEST_WORD, folded, is_word
from lmstore.text.symbols import EOS_ID, UNK_ID

# A word at least this frequent is only ever mistaken for a word one edit away that is so too.
_COMMON = 2e-6
# A single letter that is rarer than this is an initial or a label, not a word.
_COMMON_LETTER = 1e-3
# Below this frequency, more and more of a corpus's words are its own misspellings.
_LOG10_ESTABLISHED = -6.5
_FREQUENT, _MOST_WORDS = 50_000, 300_000
# A word is barely seen if it is at most so many times as frequent as the rarest.
_BARELY_SEEN = 5.5
# The alphabet and a dictionary's coverage are judged by so many of the most frequent words.
_SAMPLE = 2000
_MOST_LETTERS = 70
_CELLS_AT_ONCE = 2**24


class Lexicon:
    """Spellings are in lower case, and numbered from the most frequent down to the dictionary's."""

    def __init__(self, model: StoredModel, dictionary: Dictionary) -> None:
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
                self.usual_ids.setdefault(folded(words[i]), i)
        self.spellings = [
            s
            for s, i in self.usual_ids.items()
            if len(s) <= LONGEST_WORD
            and is_word(s)
            and (len(s) > 1 or frequencies[i] >= _COMMON_LETTER)
        ][:_MOST_WORDS]
        rarest = frequencies[frequencies > 0].min()
        # Good-Turing: the rarest words' share is that of the unseen ones.
        self.unknown_rate = max(float(frequencies[frequencies == rarest].sum()), UNKNOWN_RATE)
        self.log10_unknown_boost = log10_class_boost(model, self.unknown_rate)
        # One word that the corpus lacks counts as half as frequent as the rarest that it has.
        self.log10_unseen = math.log10(rarest / 2)
        self.log10_unseen_boost = log10_class_boost(model, rarest / 2)
        seen = np.maximum(frequencies[[self.usual_ids[s] for s in self.spellings]], rarest)
        # At most the more frequent half, so that a small vocabulary has rare words too.
        self.common = min(int((seen >= _COMMON).sum()), (len(seen) + 1) // 2)
        self.rare_rate = float(seen[self.common :].sum())
        self._well_seen = int((seen > rarest * _BARELY_SEEN).sum())

        sample = self.spellings[:_SAMPLE]
        self._letters = Counter("".join(sample))
        self.alphabet = "".join(letter for letter, _ in self._letters.most_common(_MOST_LETTERS))
        self._dictionary = dictionary
        self._coverage = sum(s in dictionary for s in sample) / max(len(sample), 1)
        listed = dictionary.words.difference(self.spellings)
        self.spellings += sorted(s for s in listed if 1 < len(s) <= LONGEST_WORD and is_word(s))

        self.numbers = {spelling: number for number, spelling in enumerate(self.spellings)}
        self.spelling_array = np.array(self.spellings, object)
        self.log10_frequencies = np.full(len(self.spellings), self.log10_unseen)
        self.log10_frequencies[: len(seen)] = np.log10(seen)
        self._lengths = np.fromiter(map(len, self.spellings), np.int64, len(self.spellings))
        self._pool = cache(self._find_pool)

    def id_of(self, token: str) -> int:
        return self.ids.get(token) or self.usual_ids.get(folded(token), UNK_ID)

    def is_common(self, spelling: str) -> bool:
        return self.numbers.get(spelling, self.common) < self.common

    def is_barely_seen(self, spelling: str) -> bool:
        return self.numbers.get(spelling, self._well_seen) >= self._well_seen

    def has_foreign_accent(self, spelling: str) -> bool:
        """Typing one takes an effort, so it is meant, as in `naïve` or `González`."""
        return not spelling.isascii() and any(
            unicodedata.decomposition(c) and c not in self._letters for c in spelling
        )

    def log10_frequency(self, spelling: str) -> float:
        number = self.numbers.get(spelling)
        return self.log10_unseen if number is None else self.log10_frequencies.item(number)

    def rarity(self, spelling: str) -> float:
        shortfall = _LOG10_ESTABLISHED - self.log10_frequency(spelling)
        return shortfall if shortfall > 0 and spelling not in self._dictionary else 0

    def absence(self, spelling: str) -> float:
        """0 if the dictionary has it, or else how complete that is: a list of jargon says little."""
        return self._coverage and self._coverage * (spelling not in self._dictionary)

    def neighbours(self, spellings: list[str]) -> tuple[Array, Array, Array]:
        """Pairs of a position in `spellings` and a spelling's number, with their distance.

        A common word is one edit from a common one. Any other may be two from a word, if it is not
        very short, and a long unknown one three from a common word. The least frequent words of a
        large vocabulary are only one edit from an unknown word.
        """
        lengths = np.array(list(map(len, spellings)))
        common = np.array(list(map(self.is_common, spellings)))
        near = np.where(common | (lengths <= 3), 1, 2)
        unknown = np.array([s not in self.usual_ids for s in spellings])
        by_band = near + (lengths >= 8) * unknown, near * ~common, unknown * 1
        found = [np.empty((3, 0), np.int64)]
        for length, (band, reaches) in product(range(1, LONGEST_WORD + 1), enumerate(by_band)):
            numbers, pool = self._pool(length, band)
            asked = np.flatnonzero((abs(lengths - length) <= reaches) & (reaches > 0))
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
        owners, numbers, distances = pairs[:, pairs[2] > 0].copy()
        return owners, numbers, distances

    def _find_pool(self, length: int, band: int) -> tuple[Array, list[str]]:
        numbers = np.flatnonzero(self._lengths == length)
        numbers = numbers[np.digitize(numbers, [self.common, max(self.common, _FREQUENT)]) == band]
        return numbers, [self.spellings[n] for n in numbers.tolist()]
