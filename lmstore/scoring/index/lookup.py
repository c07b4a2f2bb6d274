"""The lookup on the arrays of a mapped index."""

import functools
from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa

from lmstore.runtime.arrays import Array, Bytes, Floats, Ids, string_parts, strings_from, strings_of
from lmstore.scoring.index import single, vocabulary_walk, walk
from lmstore.scoring.index.layout import BACKOFF, CHILDREN, PROB, SLOT_CELLS
from lmstore.scoring.lookup import Lookup, Row, State
from lmstore.storage.catalog import ModelEntry
from lmstore.text.sentences import NO_SPACE_ID, KnownWords, Sentences
from lmstore.text.symbols import UNK_ID
from lmstore.text.tokenizers import Tokenizer
from lmstore.text.word_table import find_words

_AS_SENTENCES = -1


class IndexLookup(Lookup):
    def __init__(
        self, sections: Mapping[str, Array], entry: ModelEntry, tokenizer: Tokenizer
    ) -> None:
        super().__init__(entry)
        self._model = sections["cells"], sections["bases"], sections["unseen"]
        self._vocabulary = sections["table"], sections["blob"], sections["offsets"]
        self._tokenizer = tokenizer
        self._idle: dict[Tokenizer, list[KnownWords]] = {}

    def known_sentences(self, texts: pa.Array, tokenizer: Tokenizer) -> Sentences | None:
        if not tokenizer.works_by_chunk:
            return None
        # Each thread takes one for the time of its call.
        idle = self._idle.setdefault(tokenizer, [])
        try:
            known = idle.pop()
        except IndexError:
            if (space_id := self._space_id(tokenizer)) == UNK_ID:
                return None  # spaces could not be told from unknown characters
            word_ids = functools.partial(_ids, self._vocabulary)
            words = strings_from(*self._vocabulary[1:])
            known = KnownWords(words, word_ids, tokenizer.rules, space_id)
        sentences = known.sentences(texts)
        idle.append(known)
        return sentences

    def _space_id(self, tokenizer: Tokenizer) -> int:
        space = tokenizer.space_token
        return int(self.word_ids(strings_of([space]))[0]) if space else NO_SPACE_ID

    def word_ids(self, words: pa.Array) -> Ids:
        return _ids(self._vocabulary, words)

    def walk(self, ids: Ids) -> tuple[Floats, Bytes]:
        log10_probs, lengths = np.empty(len(ids)), np.empty(len(ids), np.uint8)
        walk.walk(ids, *self._model, log10_probs, lengths)
        return log10_probs, lengths

    def distribution(self, history: list[str]) -> Floats:
        log10_probs = np.empty(self.entry.ngrams[0])
        vocabulary_walk.distribution(log10_probs, self.word_ids(strings_of(history)), *self._model)
        return log10_probs

    def gap_scores(self, left: Ids, right: Ids) -> Floats:
        # The kernel needs a word on each side, and gives unseen contexts the weight 1.
        if not len(left) or not len(right) or self.entry.is_score:
            return super().gap_scores(left, right)
        bigrams, starts = self._bigrams_by_second_word
        preceding = bigrams[starts[right[0]] : starts[right[0] + 1]]
        tokens = np.concatenate([left, [UNK_ID], right], dtype=np.int32)
        scores, alone = np.empty(len(starts) - 1), self.walk(right)[0]
        vocabulary_walk.gap_scores(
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
        bigrams = np.empty((slots, vocabulary_walk.BIGRAM_COLUMNS), np.uint32)
        seconds = np.empty(slots, np.uint32)
        vocabulary_walk.describe_bigrams(bigrams, seconds, cells, bases)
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
        return walk.score_text.specialized(b"", 0, 0, *self._model, *self._vocabulary)

    def context(self, words: tuple[int, ...]) -> tuple[float, bool]:
        return single.describe_context(np.array(words, np.int32), *self._model)

    # The rest are closures, because every attribute lookup would show in the time per call.

    @functools.cached_property
    def word_id(self) -> Callable[[str], int]:
        find, (table, blob, offsets) = (
            single.word_id.specialized(b"", *self._vocabulary),
            self._vocabulary,
        )
        return lambda word: find(word.encode(), table, blob, offsets)

    @functools.cached_property
    def step(self) -> Callable[[State, int], tuple[float, int, State]]:
        step = single.step.specialized(*self._model, self.state_after(), UNK_ID)
        return functools.partial(step, *self._model)

    @functools.cached_property
    def walk_rows(self) -> Callable[[str], list[Row]]:
        arrays = cells, bases, unseen, table, blob, offsets = *self._model, *self._vocabulary
        rows = walk.text_rows.specialized(b"", *arrays)
        return lambda tokens: rows(tokens.encode(), cells, bases, unseen, table, blob, offsets)

    @functools.cached_property
    def walk_total(self) -> Callable[[str], float]:
        score, (cells, bases, unseen) = self._score_text, self._model
        table, blob, offsets = self._vocabulary
        return lambda tokens: score(
            tokens.encode(), NO_SPACE_ID, 0, cells, bases, unseen, table, blob, offsets
        )

    @functools.cached_property
    def score_sentence(self) -> Callable[[str], float]:
        score, spaced = self._score_text, self._tokenizer.spacer()
        cells, bases, unseen = self._model
        table, blob, offsets = self._vocabulary
        space_id = self._space_id(self._tokenizer) or NO_SPACE_ID

        def score_sentence(text: str) -> float:
            data = (spaced(text) if spaced else text).encode()
            return score(data, space_id, _AS_SENTENCES, cells, bases, unseen, table, blob, offsets)

        return score_sentence


def _ids(vocabulary: tuple[Array, Array, Array], words: pa.Array) -> Ids:
    ids = np.empty(len(words), np.int32)
    find_words(ids, *string_parts(words), *vocabulary)
    return np.maximum(ids, UNK_ID, out=ids)
