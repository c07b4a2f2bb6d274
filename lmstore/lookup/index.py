"""Scores from the memory-mapped index."""

import functools
from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa

from lmstore.arrays import Array, Bytes, Floats, Ids, string_parts, strings_of
from lmstore.lookup import kernels, vocabulary_kernels
from lmstore.lookup.layout import BACKOFF, CHILDREN, PROB, SLOT_CELLS
from lmstore.symbols import UNK_ID
from lmstore.text.sentences import NO_SPACE_ID
from lmstore.text.tokenizers import ASCII_SPACE, SPACE_TOKEN, Tokenizer
from lmstore.text.word_table import find_words

_AS_SENTENCES = -1
_REMEMBERED_CHUNKS, _REMEMBERED_LENGTH = 200_000, 24


class IndexLookup:
    prefers_large_batches = False

    def __init__(self, sections: Mapping[str, Array], tokenizer: Tokenizer) -> None:
        self._model = sections["cells"], sections["bases"], sections["unseen"]
        self._vocabulary = sections["table"], sections["blob"], sections["offsets"]
        self._tokenizer = tokenizer

    def word_ids(self, words: pa.Array) -> Ids:
        ids = np.empty(len(words), np.int32)
        find_words(ids, *string_parts(words), *self._vocabulary)
        return np.maximum(ids, UNK_ID, out=ids)

    def walk(self, ids: Ids) -> tuple[Floats, Bytes]:
        log10_probs, lengths = np.empty(len(ids)), np.empty(len(ids), np.uint8)
        kernels.walk(ids, *self._model, log10_probs, lengths)
        return log10_probs, lengths

    def distribution(self, history: Ids) -> Floats:
        """Every word's stored log10 probability after fewer words than the model's order."""
        log10_probs = np.empty(len(self._vocabulary[2]) - 1)
        vocabulary_kernels.distribution(log10_probs, history, *self._model)
        return log10_probs

    def gap_scores(self, left: Ids, right: Ids) -> Floats:
        """For each word between `left` and `right`, the summed log10 probability from it on.

        Each side has at least one word and fewer than the order. Unseen contexts must have the
        weight 1.
        """
        bigrams, starts = self._bigrams_by_second_word
        preceding = bigrams[starts[right[0]] : starts[right[0] + 1]]
        tokens = np.concatenate([left, [UNK_ID], right], dtype=np.int32)
        scores, alone = np.empty(len(starts) - 1), self.walk(right)[0]
        vocabulary_kernels.gap_scores(
            scores, tokens, len(left), alone, self._unrelated, preceding, *self._model[:2]
        )
        return scores

    @functools.cached_property
    def _unrelated(self) -> Floats:
        """Each word's log10 probability plus its log10 backoff."""
        cells, bases, _ = self._model
        unigrams = cells[: bases[1] - SLOT_CELLS].view(np.float32).reshape(-1, SLOT_CELLS)
        return unigrams[:, PROB].astype(np.float64) + unigrams[:, BACKOFF]

    @functools.cached_property
    def _bigrams_by_second_word(self) -> tuple[Array, Array]:
        """The rows of `describe_bigrams`, and where each second word's rows start."""
        cells, bases, _ = self._model
        slots = int(cells[bases[1] - SLOT_CELLS + CHILDREN])
        bigrams = np.empty((slots, vocabulary_kernels.BIGRAM_COLUMNS), np.uint32)
        seconds = np.empty(slots, np.uint32)
        vocabulary_kernels.describe_bigrams(bigrams, seconds, cells, bases)
        pairs = np.sort(seconds.astype(np.uint64) << 32 | np.arange(slots, dtype=np.uint64))
        starts = np.searchsorted(pairs, np.arange(len(self._vocabulary[2]), dtype=np.uint64) << 32)
        return bigrams.take(pairs[: starts[-1]].astype(np.uint32), axis=0), starts

    def log10_prob(self, words: list[str], history: list[str]) -> float:
        data = " ".join(history + words).encode()
        return self._score_text(data, NO_SPACE_ID, len(history), *self._model, *self._vocabulary)

    @property
    def is_warm(self) -> bool:
        """Whether `log10_prob` has its machine code loaded."""
        return "_score_text" in vars(self)

    @functools.cached_property
    def _score_text(self) -> Callable[..., float]:
        return kernels.score_text.specialized(b"", 0, 0, *self._model, *self._vocabulary)

    @functools.cached_property
    def score_sentence(self) -> Callable[[str], float]:
        """A closure, because here every attribute lookup shows in the time per sentence."""
        score, split = self._score_text, self._tokenizer.split
        cells, bases, unseen = self._model
        table, blob, offsets = self._vocabulary
        space_id = NO_SPACE_ID
        if self._tokenizer.name == "chars":
            space_id = int(self.word_ids(strings_of([SPACE_TOKEN]))[0]) or NO_SPACE_ID

        def score_spaced(text: str) -> float:
            data = text.encode()
            return score(data, space_id, _AS_SENTENCES, cells, bases, unseen, table, blob, offsets)

        def spaced(text: str) -> str:
            lines = text.replace("\r", "\n").split("\n")
            return "\n".join([" ".join(split(line.strip(ASCII_SPACE))) for line in lines])

        # No word spans a space, and most of what lies between spaces has been met before.
        chunks = _Remembered(spaced).__getitem__
        return {
            "whitespace": score_spaced,
            "words": lambda text: score_spaced(" ".join(map(chunks, text.split(" ")))),
            "chars": lambda text: score_spaced(spaced(text)),
        }[self._tokenizer.name]


class _Remembered(dict[str, str]):
    """A function's results for short strings. A hit costs only a dictionary lookup."""

    def __init__(self, function: Callable[[str], str]) -> None:
        self._function = function

    def __missing__(self, chunk: str) -> str:
        result = self._function(chunk)
        if len(self) >= _REMEMBERED_CHUNKS:
            self.clear()
        if len(chunk) <= _REMEMBERED_LENGTH:
            self[chunk] = result
        return result
