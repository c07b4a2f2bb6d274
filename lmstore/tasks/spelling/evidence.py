"""The evidence for a change, and the weights that add it up to log10 odds against the typed word."""

from typing import NamedTuple

import numpy as np

from lmstore.runtime.arrays import Array, Floats

# The kinds of typed word, by how often the corpus has it.
UNKNOWN, RARE, COMMON = range(3)


# The share of a text's words that a large corpus lacks, and a small one.
_UNKNOWN_RATES = (0.005, 0.15)


class OfTyped(NamedTuple):
    length: float  # log10: a long word has more room for slips
    shortness: float  # the letters that it lacks to five: abbreviations are short
    typed_frequency: float  # log10, or 0 for an unknown word
    letters: float = 0  # the log10 probability of its letters, by those of the vocabulary
    inflection: float = 0  # this and the next two are from `Morphology`
    prefixation: float = 0
    composition: float = 0
    listed: float = 0  # the dictionary has it
    typed_absence: float = 0  # see `Lexicon.absence`


class OfChange(NamedTuple):
    frequency: float  # log10, of the candidate or of the rarer of its two words
    edit_cost: float = 0
    further_edits: float = 0
    further_edits_per_letter: float = 0
    other_ending: float = 0  # one word starts the other, which is more often grammar than a slip
    alternation: float = 0  # from `Morphology`
    absence: float = 0
    rarity: float = 0  # how far it is below the frequency at which a word is surely one
    split: float = 0
    joined: float = 0


class OfPlace(NamedTuple):
    """A column each, with a row per candidate in the text."""

    constant: Floats
    capital_first: Array  # at the start of a sentence, where a capital says less
    capital: Array
    capital_by_coverage: Floats  # the more words a corpus knows, the likelier that this is a name
    uses: Floats  # of the candidate in the document


class OfContext(NamedTuple):
    """The language model's view of each candidate, less its view of the typed word."""

    context: Floats  # the log10 probability of the word and of those after it
    following: Floats  # the same for just those after it
    matched: Floats  # the summed lengths of the n-grams that the model has
    lag: Floats  # how far `context` is behind that of the word's best candidate


NAMES = (*OfTyped._fields, *OfChange._fields, *OfPlace._fields, *OfContext._fields)

# For an unknown, a rare and a common typed word, and for an unknown one where the corpus is so small
# that it lacks many words. benchmarks/spelling_weights.py fits and prints them.
WEIGHTS = {
    "length": (-0.06, -0.05, 2.43, -1.01),
    "shortness": (-0.82, -0.44, 0.0, -0.18),
    "typed_frequency": (-0.04, -0.23, 0.14, -0.04),
    "letters": (-0.22, -0.01, -0.14, -0.24),
    "inflection": (-0.3, -0.22, -0.25, -0.33),
    "prefixation": (-0.33, -0.46, -0.37, -0.45),
    "composition": (-0.01, -0.26, -0.08, 0.0),
    "listed": (-0.16, -0.23, -0.16, -0.16),
    "typed_absence": (0.52, 0.5, 0.43, 0.43),
    "frequency": (-0.05, 0.1, -0.15, 0.22),
    "edit_cost": (-0.86, -0.99, -0.54, -0.65),
    "further_edits": (-2.13, -1.87, -1.74, -1.9),
    "further_edits_per_letter": (-0.83, -0.57, -0.61, -0.64),
    "other_ending": (-0.43, -0.34, -0.17, -0.7),
    "alternation": (-0.08, 0.0, -0.19, -0.05),
    "absence": (-1.44, -1.31, -1.17, -1.16),
    "rarity": (-0.6, -0.31, -0.4, -0.39),
    "split": (-1.65, -1.5, -1.31, -1.37),
    "joined": (-1.88, -2.53, -2.41, -1.73),
    "constant": (3.6, -0.29, -2.5, 2.2),
    "capital_first": (-0.54, 0.0, -0.1, -0.12),
    "capital": (-0.42, -0.32, -0.26, -0.07),
    "capital_by_coverage": (-0.3, -0.38, -0.15, -0.78),
    "uses": (0.51, 0.4, 0.16, 0.31),
    "context": (0.75, 0.62, 0.81, 0.47),
    "following": (-0.13, -0.1, -0.11, 0.05),
    "matched": (-0.24, -0.08, -0.12, -0.14),
    "lag": (-0.17, -0.23, -0.47, -0.09),
}


def blend(unknown_rate: float) -> Floats:
    """How much each column of weights counts for each kind of word, for a corpus with this rate."""
    small = np.interp(np.log(unknown_rate), np.log(_UNKNOWN_RATES), [0, 1])
    return np.array([[1 - small, 0, 0, small], [0, 1, 0, 0], [0, 0, 1, 0]])


def weights_for(unknown_rate: float) -> Floats:
    """A row for each kind of typed word, and a column for each of `NAMES`."""
    return blend(unknown_rate) @ np.array([WEIGHTS[name] for name in NAMES]).T  # type: ignore[no-any-return]
