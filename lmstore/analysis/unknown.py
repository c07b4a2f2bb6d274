"""An unknown word's share of the class that `<unk>` stands for.

The share is the probability of its spelling, under a trigram model of the bytes of the
vocabulary's words. Over all possible spellings the shares sum to 1.
"""

import numpy as np
import pyarrow as pa

from lmstore.arrays import Array, Bytes, Floats, string_parts, to_arrow
from lmstore.bound import BoundModel
from lmstore.jit import kernel
from lmstore.methods import METHODS
from lmstore.scoring import Scored
from lmstore.symbols import SPECIAL_WORDS, UNK_ID
from lmstore.train.estimation import Formulas, estimate_order

# No token holds a NUL, so it can mark both ends of a word.
_BYTES = 256
_ENOUGH_WORDS = 300_000


class SpellingModel:
    def __init__(self, model: BoundModel) -> None:
        words = model.words[len(SPECIAL_WORDS) :]
        sample = words.take(to_arrow(np.arange(0, len(words), len(words) // _ENOUGH_WORDS + 1)))
        trigrams = _trigrams(sample)[0]
        formulas = Formulas(model.snapshot, model.prefix, METHODS["witten-bell"], {})
        # Only contexts that occur get a row of their own; the others fall to a shorter one's.
        tables = [np.full((1, _BYTES), 1 / _BYTES)]
        self._rows = np.zeros(1, np.int64)
        for n in range(3):
            contexts, inverse = np.unique(trigrams // _BYTES % _BYTES**n, return_inverse=True)
            self._rows = np.resize(self._rows, _BYTES**n)
            if len(contexts):
                counts = np.bincount(
                    inverse * _BYTES + trigrams % _BYTES, minlength=len(contexts) * _BYTES
                )
                known = np.concatenate(tables)
                starts = np.arange(len(contexts) + 1) * _BYTES
                lower = known[self._rows[contexts]].ravel()
                _, probs = estimate_order(formulas, counts, lower, starts, np.empty(0))
                self._rows[contexts] = len(known) + np.arange(len(contexts))
                tables.append(probs.reshape(-1, _BYTES))
        self._log10_probs = np.log10(np.concatenate(tables))
        self.typical_share = float(np.median(self.log10_shares(sample))) if len(sample) else 0.0

    def log10_shares(self, words: pa.Array) -> Floats:
        trigrams, starts = _trigrams(words)
        if not len(words):
            return np.empty(0)
        values = self._log10_probs[self._rows[trigrams // _BYTES], trigrams % _BYTES]
        return np.add.reduceat(values, starts)  # type: ignore[no-any-return]


def _trigrams(words: pa.Array) -> tuple[Array, Array]:
    """Each word's bytes and its end, packed with the two bytes before, and where each word's start."""
    data, bounds = string_parts(words)
    trigrams = np.empty(bounds[-1] - bounds[0] + len(words), np.int64)
    _pack(trigrams, data, bounds)
    return trigrams, bounds[:-1] - bounds[0] + np.arange(len(words))


@kernel
def _pack(trigrams: Array, data: Bytes, bounds: Array) -> None:
    written = 0
    for word in range(len(bounds) - 1):
        packed = 0
        for i in range(bounds[word], bounds[word + 1] + 1):
            packed = (packed << 8 | (int(data[i]) if i < bounds[word + 1] else 0)) & 0xFFFFFF
            trigrams[written] = packed
            written += 1


def unknown_charges(model: BoundModel, scored: Scored, unk_is_text: bool = False) -> Floats:
    """Per text, the summed log10 shares of its unknown words.

    A written-out `<unk>` pays what a typical word would. With `unk_is_text`, it is itself what was
    to be predicted, and pays nothing.
    """
    sentences = scored.sentences
    positions = np.flatnonzero(scored.word_ids == UNK_ID)
    rows = np.searchsorted(sentences.offsets, positions, "right") - 1
    if not len(positions):
        return np.zeros(len(sentences.offsets) - 1)
    distinct, inverse = np.unique(sentences.ids[positions], return_inverse=True)
    spelling = model.derive(SpellingModel)
    shares = spelling.log10_shares(sentences.words.take(to_arrow(distinct)))
    shares[distinct == UNK_ID] = 0 if unk_is_text else spelling.typical_share
    return np.bincount(rows, shares[inverse], len(sentences.offsets) - 1)  # type: ignore[return-value]
