"""What a document shows of its writer: how often they slip, and which words they use.

A line is written in one of a few manners, each with a rate of slips and a rate of right words that
the corpus lacks. The manners' shares in the document are estimated by expectation maximization. So
clean text comes to need strong evidence, while a careless passage in it is still seen as such.
"""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from scipy.special import softmax

from lmstore.runtime.arrays import Array, Floats
from lmstore.tasks.spelling.evidence import COMMON
from lmstore.tasks.spelling.lexicon import Lexicon

# The weights of the evidence give the odds for a writer who gets this share of the words wrong.
REFERENCE_RATE = 0.1
# A row per manner: the share of words that are slips; the rates that this counts as for an uncommon
# typed word and for a common one; the odds of a new word against the corpus's own; and the manner's
# share before anything is read.
_MANNERS = np.array(
    [
        (0.0003, 0.001, 0.0003, 1, 0.25),  # edited text
        (0.0003, 0.001, 0.0003, 12, 0.1),  # the same on another subject
        (0.022, 0.06, 0.005, 1, 0.3),  # everyday typing
        (0.022, 0.06, 0.005, 12, 0.02),
        (0.022, 0.06, 0.005, 0.1, 0.05),  # the same in words that the corpus knows well
        (0.06, 0.1, 0.1, 0.6, 0.26),  # a learner's essay
        (0.6, 0.7, 0.1, 0.3, 0.01),  # queries, or a list of misspellings
        (0, 1e-6, 1e-6, 130, 0.01),  # another language
    ]
)
_OTHER_SUBJECT, _QUERIES, _OTHER_LANGUAGE = 1, -2, -1
_SHORT_LINE = 3
# Where new words are more frequent, so are the corpus's rare ones, by this power of the odds.
_RARE_WORDS = 0.4
_PRIOR_LINES = 2
_ITERATIONS = 60
# The part of a slip's cost that is paid again when the same spelling recurs.
_REPEATED_SLIP = 0.5
_MOST_REMEMBERED = 500_000


def log10_slip_odds(rates: Floats | float, repeats: Floats) -> Floats:
    """Against the reference writer's. A careful writer hardly makes the same slip twice."""
    log10_odds = np.log10(rates / REFERENCE_RATE)
    return log10_odds + np.minimum(log10_odds, 0) * _REPEATED_SLIP * repeats


class Writer:
    def __init__(self, lexicon: Lexicon) -> None:
        self._slip_rates, uncommon, common, new_words, shares = _MANNERS.T
        self._lines = shares * _PRIOR_LINES
        # These have a row for each kind of typed word and a column for each manner.
        self._slips = np.array([uncommon, uncommon, common])
        odds = new_words ** np.array([[1], [_RARE_WORDS], [0]])
        rates = [lexicon.unknown_rate, lexicon.rare_rate]
        rates.append(max(1 - sum(rates), 0))
        self._frequencies = odds * sum(rates) / (rates @ odds)
        self._uses: set[tuple[str, str]] = set()
        # After how many different words each spelling stood. A copied sentence adds nothing.
        self.contexts: Counter[str] = Counter()

    def read(self, uses: Iterable[tuple[str, str]]) -> None:
        """Take note of spellings, each with the one before it."""
        if len(self._uses) > _MOST_REMEMBERED:
            self._uses, self.contexts = set(), Counter()
        new = set(uses) - self._uses
        self._uses |= new
        self.contexts.update(spelling for spelling, _ in new)

    def odds_factors(
        self, lines: Array, odds: Floats, repeats: Floats, kinds: Array, is_capital: Array
    ) -> Floats:
        """Learn from some words, and return what the others do to each one's odds of being a slip.

        `odds` are the reference writer's.
        """
        # What may be a name says nothing of the text's subject or language.
        is_name = is_capital[:, None]
        right = np.where(is_name, 1, self._frequencies[kinds]) * (1 - self._slip_rates)
        slip = np.where(is_name, 1, self._frequencies[COMMON])
        slip *= 10 ** log10_slip_odds(self._slips[kinds], repeats[:, None])
        likelihoods = right + slip * odds[:, None]

        _, firsts, owners = np.unique(lines, return_index=True, return_inverse=True)
        by_line = np.add.reduceat(np.log(likelihoods), firsts)
        is_short = np.bincount(owners) <= _SHORT_LINE
        by_line[~is_short, _QUERIES] = -np.inf
        # A word or two cannot tell another language from misspellings.
        by_line[is_short, _OTHER_LANGUAGE] = by_line[is_short, _OTHER_SUBJECT]
        relative, counts = softmax(by_line, axis=1), self._lines
        for _ in range(_ITERATIONS):
            counts = self._lines + counts * ((1 / (relative @ counts)) @ relative)
        self._lines = counts

        manners = (relative * counts)[owners] / likelihoods
        return (manners * slip).sum(axis=1) / (manners * right).sum(axis=1)  # type: ignore[no-any-return]
