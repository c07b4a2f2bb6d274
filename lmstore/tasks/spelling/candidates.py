"""What each typed word may have been meant as, and the log10 odds against that slip.

The channel's weights are a logistic regression on learners' English. They are coarse enough to
serve for other languages.
"""

import math
from typing import NamedTuple

import numpy as np

from lmstore.runtime.arrays import strings_of
from lmstore.scoring.stored_model import StoredModel
from lmstore.scoring.unknown import SpellingModel
from lmstore.tasks.spelling.errors import ErrorModel
from lmstore.tasks.spelling.lexicon import Lexicon

# A model from another domain is too sure of itself, so its evidence counts for less than 1.
LM_WEIGHT = 0.67
# Against changing what may be a name: in lower case, capitalized first, or in mid-sentence.
NAME_COSTS = (0.0, 0.5, 5.0)

# By the kind of word that was typed: the cost of doubting it, and the weight of the edits' cost.
_UNKNOWN, _RARE, _COMMON = (-1.1, 0.95), (1.95, 0.95), (2.75, 0.45)
_PER_LOG10_LENGTH = -2.6  # a long word has more room for slips
_PER_LOG10_SPELLING = 0.28  # an unknown word that is spelled like the known ones may well be right
_PLURAL_OF_KNOWN = 0.7
_FURTHER_EDIT = 2.5
_OTHER_ENDING = 0.65  # a word's ending is more often grammar than a slip
_SPACE_EDIT = 2.5

_MOST_CANDIDATES = 16
# Context hardly ever makes up for more than this.
_HOPELESS = 4.0
_CACHED_WORDS = 200_000


class Candidate(NamedTuple):
    spelling: str  # one word, or two with a space
    cost: float


class Candidates:
    def __init__(self, model: StoredModel) -> None:
        self.lexicon = Lexicon(model)
        self._errors = ErrorModel(self.lexicon.spellings, model.snapshot.catalog.spelling)
        self._shares = model.derive(SpellingModel)
        self._cache: dict[str, list[Candidate]] = {}

    def of(self, spellings: set[str]) -> dict[str, list[Candidate]]:
        """A candidate's cost is what the context must gain for it to replace the typed word."""
        cache = self._cache = self._cache if len(self._cache) < _CACHED_WORDS else {}
        if new := sorted(spelling for spelling in spellings if spelling not in cache):
            cache.update(self._find(new))
        return cache

    def _find(self, spellings: list[str]) -> dict[str, list[Candidate]]:
        lexicon = self.lexicon
        owners, meant, distances = lexicon.neighbours(spellings)
        shares = self._shares.log10_shares(strings_of(spellings)).tolist()
        doubts, weights = np.array(list(map(self._doubt, spellings, shares))).T
        costs = doubts[owners] + weights[owners] * self._errors.costs(spellings, owners, meant)
        costs += _FURTHER_EDIT * (distances - 1)
        # Without context, as a first cut.
        promise = LM_WEIGHT * np.log10(np.maximum(lexicon.frequencies[meant], 1e-12)) - costs
        ranked = np.lexsort((-promise, owners))
        firsts = np.searchsorted(owners, owners)
        is_near_best = promise[ranked] > promise[ranked[firsts]] - _HOPELESS
        kept = ranked[is_near_best & (np.arange(len(ranked)) - firsts < _MOST_CANDIDATES)]
        found = {
            spelling: [Candidate(two, doubt + _SPACE_EDIT) for two in self._splits(spelling)]
            for spelling, doubt in zip(spellings, doubts.tolist(), strict=True)
        }
        for owner, number, cost in zip(
            *(a[kept].tolist() for a in (owners, meant, costs)), strict=True
        ):
            typed, word = spellings[owner], lexicon.spellings[number]
            differs_at_end = word.startswith(typed) or typed.startswith(word)
            found[typed].append(Candidate(word, cost + _OTHER_ENDING * differs_at_end))
        return found

    def _doubt(self, spelling: str, log10_share: float = 0) -> tuple[float, float]:
        """The cost of taking the typed word for a slip at all, and the weight of its edits."""
        lexicon = self.lexicon
        if spelling in lexicon.usual_ids:
            cost, weight = _COMMON if lexicon.is_common(spelling) else _RARE
        else:
            cost, weight = _UNKNOWN
            cost += LM_WEIGHT * lexicon.log10_unknown_boost + _PER_LOG10_SPELLING * log10_share
            cost += _PLURAL_OF_KNOWN * (
                spelling.endswith("s") and spelling[:-1].removesuffix("'") in lexicon.numbers
            )
        return cost + _PER_LOG10_LENGTH * math.log10(len(spelling)), weight

    def _splits(self, spelling: str) -> list[str]:
        is_common, known = self.lexicon.is_common, self.lexicon.numbers
        if is_common(spelling):
            return []
        halves = ((spelling[:i], spelling[i:]) for i in range(1, len(spelling)))
        return [
            f"{a} {b}"
            for a, b in halves
            if a in known and b in known and (is_common(a) or is_common(b))
        ]

    def joining(self, first: str, second: str) -> Candidate | None:
        """The two typed words as one."""
        if first + second not in self.lexicon.numbers:
            return None
        doubt = min(self._doubt(first)[0], self._doubt(second)[0])
        return Candidate(first + second, doubt + _SPACE_EDIT)
