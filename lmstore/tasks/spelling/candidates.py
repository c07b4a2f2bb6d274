"""What each typed word may have been meant as, with the evidence that needs no context."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import OSA

from lmstore.runtime.arrays import Array, Floats, strings_of
from lmstore.scoring.stored_model import StoredModel
from lmstore.scoring.unknown import SpellingModel
from lmstore.tasks.spelling.dictionaries import Dictionary, Versions
from lmstore.tasks.spelling.errors import ErrorModel
from lmstore.tasks.spelling.evidence import COMMON, RARE, UNKNOWN, OfChange, OfTyped
from lmstore.tasks.spelling.letters import LONGEST_WORD
from lmstore.tasks.spelling.lexicon import Lexicon
from lmstore.tasks.spelling.morphology import Morphology

# The first cut, by frequency and edits alone, keeps so many candidates for each kind of word.
_MOST_CANDIDATES = {UNKNOWN: 16, RARE: 8, COMMON: 6}
_FREQUENCY_WEIGHT, _FURTHER_EDIT = 0.67, 1.5
# Context hardly ever makes up for more than this.
_HOPELESS = 4.0
# A rare word is taken for a misspelling of a neighbour that is so many times as frequent.
_OVERSHADOWED = 50
# The strength from which a rule of word formation is surely one, as the plural is.
_REGULAR = 2
_SHORT = 5
_CACHED_WORDS = 50_000
_CACHED_DICTIONARIES = 4


class Candidate(NamedTuple):
    spelling: str  # one word, or two with a space
    evidence: OfChange


class Doubt(NamedTuple):
    kind: int
    evidence: OfTyped
    candidates: list[Candidate]


class Candidates:
    def __init__(self, model: StoredModel, dictionaries: Versions) -> None:
        self._dictionary = Dictionary(dictionaries)
        self.lexicon = lexicon = Lexicon(model, self._dictionary)
        self._errors = ErrorModel(lexicon.spellings, model.snapshot.catalog.spelling)
        self._shares = model.derive(SpellingModel)
        self._morphology = Morphology(lexicon.spellings)
        self._cache: dict[str, Doubt] = {}

    def of(self, spellings: set[str]) -> dict[str, Doubt]:
        cache = self._cache = self._cache if len(self._cache) < _CACHED_WORDS else {}
        if new := sorted(spelling for spelling in spellings if spelling not in cache):
            cache.update(self._find(new))
        return cache

    def _find(self, spellings: list[str]) -> dict[str, Doubt]:
        shares = self._shares.log10_shares(strings_of(spellings)).tolist()
        found = {}
        for typed, share, near in zip(spellings, shares, self._nearest(spellings), strict=True):
            kind = self._kind(typed)
            candidates = [self._respelling(typed, kind, *word) for word in near]
            if kind != COMMON:
                candidates += [self._respacing(*two) for two in self._splits(typed)]
            # The corpus says nothing of where a word belongs that is right but unseen.
            if kind == UNKNOWN and (typed in self._dictionary or self._has_clitic(typed)):
                kind, candidates = RARE, []
            elif self.lexicon.has_foreign_accent(typed):
                candidates = [c for c in candidates if self.lexicon.has_foreign_accent(c.spelling)]
            found[typed] = Doubt(kind, self._evidence(typed, kind, share), candidates)
        return found

    def _has_clitic(self, typed: str) -> bool:
        """Whether it is like `area's`. A corpus that splits such words cannot judge any of them."""
        stem, apostrophe, _ = typed.rpartition("'")
        if not apostrophe or "'" not in self.lexicon.alphabet:
            return bool(apostrophe)
        return stem in self.lexicon.numbers and self._morphology.alternation(stem, typed) > _REGULAR

    def _kind(self, spelling: str) -> int:
        if spelling not in self.lexicon.usual_ids:
            return UNKNOWN
        return COMMON if self.lexicon.is_common(spelling) else RARE

    def _evidence(self, typed: str, kind: int, log10_share: float) -> OfTyped:
        lexicon, forms = self.lexicon, self._morphology
        length, shortness = math.log10(len(typed)), max(_SHORT - len(typed), 0)
        frequency = lexicon.log10_frequency(typed) if typed in lexicon.usual_ids else 0
        if kind == COMMON:
            return OfTyped(length, shortness, frequency)
        return OfTyped(
            length,
            shortness,
            frequency,
            log10_share,
            forms.inflection(typed),
            forms.prefixation(typed),
            forms.composition(typed),
            typed in self._dictionary,
            lexicon.absence(typed),
        )

    def _nearest(self, spellings: list[str]) -> list[list[tuple[str, int, float]]]:
        """For each spelling, the likeliest words with their number of edits and those edits' cost."""
        lexicon = self.lexicon
        owners, numbers, edits = lexicon.neighbours(spellings)
        words, frequencies = lexicon.spelling_array[numbers], lexicon.log10_frequencies[numbers]
        if forms := [
            (owner, form)
            for owner, typed in enumerate(spellings)
            if self._kind(typed) == UNKNOWN and typed not in self._dictionary
            for form in self._dictionary.forms_near(typed, lexicon.alphabet)
            if form not in lexicon.numbers and 1 < len(form) <= LONGEST_WORD
        ]:
            owners = np.r_[owners, [owner for owner, _ in forms]]
            words = np.r_[words, np.array([form for _, form in forms], object)]
            edits = np.r_[edits, np.ones(len(forms), np.int64)]
            frequencies = np.r_[frequencies, np.full(len(forms), lexicon.log10_unseen)]
        costs = self._errors.costs(spellings, owners, words.tolist())
        promise = _FREQUENCY_WEIGHT * frequencies - costs - _FURTHER_EDIT * edits
        most = np.array([_MOST_CANDIDATES[self._kind(typed)] for typed in spellings])
        kept = _best(owners, promise, most)
        rows = list(zip(*(a[kept].tolist() for a in (words, edits, costs)), strict=True))
        bounds = np.searchsorted(owners[kept], np.arange(len(spellings) + 1)).tolist()
        return [self._without_misspellings(rows[a:b]) for a, b in pairwise(bounds)]

    def _without_misspellings(
        self, near: list[tuple[str, int, float]]
    ) -> list[tuple[str, int, float]]:
        """The corpus has slips of its own. One that is rare, beside its right form, is no target."""
        lexicon = self.lexicon

        def is_misspelling(word: str) -> bool:
            if not lexicon.is_barely_seen(word) or word in self._dictionary:
                return False
            bar = lexicon.log10_frequency(word) + math.log10(_OVERSHADOWED)
            return any(
                OSA.distance(word, other) == 1
                and lexicon.log10_frequency(other) >= bar
                and not self._morphology.alternation(word, other) > _REGULAR
                for other, _, _ in near
            )

        return [row for row in near if not is_misspelling(row[0])]

    def _respelling(self, typed: str, kind: int, word: str, edits: int, cost: float) -> Candidate:
        evidence = OfChange(
            self.lexicon.log10_frequency(word),
            cost,
            edits - 1,
            (edits - 1) / len(typed),
            word.startswith(typed) or typed.startswith(word),
            self._morphology.alternation(typed, word),
            self.lexicon.absence(word),
            self.lexicon.rarity(word),
        )
        return Candidate(word, evidence)

    def _respacing(self, *words: str) -> Candidate:
        frequency = min(map(self.lexicon.log10_frequency, words))
        evidence = OfChange(
            frequency,
            rarity=max(map(self.lexicon.rarity, words)),
            split=len(words) - 1,
            joined=len(words) == 1,
        )
        return Candidate(" ".join(words), evidence)

    def _splits(self, spelling: str) -> list[tuple[str, str]]:
        lexicon = self.lexicon
        halves = ((spelling[:i], spelling[i:]) for i in range(1, len(spelling)))
        return [
            (a, b)
            for a, b in halves
            if a in lexicon.numbers and b in lexicon.numbers and any(map(lexicon.is_common, (a, b)))
        ]

    def joining(self, first: str, second: str) -> Candidate | None:
        """The two typed words as one."""
        joined = first + second
        is_word = joined in self.lexicon.numbers and joined in self.lexicon.usual_ids
        return self._respacing(joined) if is_word else None


def _best(owners: Array, promise: Floats, most: Array) -> Array:
    """The rows of each owner's most promising candidates, by owner."""
    ranked = np.lexsort((-promise, owners))
    owners, promise = owners[ranked], promise[ranked]
    firsts = np.searchsorted(owners, owners)
    is_near_best = promise > promise[firsts] - _HOPELESS
    return ranked[is_near_best & (np.arange(len(ranked)) - firsts < most[owners])]


def candidates_by_dictionary(model: StoredModel) -> Callable[[Versions], Candidates]:
    return lru_cache(_CACHED_DICTIONARIES)(partial(Candidates, model))
