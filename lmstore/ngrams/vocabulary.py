"""Which words get an id of their own, and in what order."""

from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from lmstore.errors import InputError, UsageError
from lmstore.io.sources import read_texts
from lmstore.runtime.arrays import Array, Ids, strings_of, to_arrow, to_numpy
from lmstore.settings import MAX_VOCABULARY, Reading, Texts, as_source, check_positive
from lmstore.text.symbols import SPECIAL_WORDS
from lmstore.text.tokenizers import Tokenizer

_SPECIAL = len(SPECIAL_WORDS)


@dataclass(frozen=True)
class VocabularyRule:
    """By default, every word that occurs is kept. Words that are not kept become `<unk>`."""

    min_count: int | None = None
    max_vocab: int | None = None
    listed: pa.Array | None = None

    def __post_init__(self) -> None:
        if sum(option is not None for option in vars(self).values()) > 1:
            raise UsageError("Give only one of --min-count, --max-vocab and --vocab.")
        check_positive("--min-count", self.min_count)
        check_positive("--max-vocab", self.max_vocab)

    @property
    def is_closed(self) -> bool:
        return self.listed is not None or self.max_vocab is not None or (self.min_count or 1) > 1


def choose_vocabulary(
    word_lists: list[pa.Array], counts: Array, rule: VocabularyRule
) -> tuple[pa.Array, Ids, Array]:
    """The sorted vocabulary, the id in it of each of the lists' words, and its own counts.

    `counts` goes with the lists' words, and the first list starts with the special words.
    """
    import pyarrow.compute as pc

    listed = [] if rule.listed is None else [rule.listed]
    encoded = pa.concat_arrays(word_lists + listed).dictionary_encode()
    distinct, positions = encoded.dictionary, to_numpy(encoded.indices)
    positions, listed_positions = positions[: len(counts)], positions[len(counts) :]
    totals = np.zeros(len(distinct), np.int64)
    np.add.at(totals, positions, counts)

    ordinary = _SPECIAL + to_numpy(pc.sort_indices(distinct[_SPECIAL:])).astype(np.int64)
    if listed:
        ordinary = ordinary[np.isin(ordinary, listed_positions)]
    else:
        ordinary = ordinary[totals[ordinary] >= (rule.min_count or 1)]
    if rule.max_vocab:
        ordinary = ordinary[np.sort(np.argsort(-totals[ordinary], kind="stable")[: rule.max_vocab])]
    kept = np.r_[:_SPECIAL, ordinary]
    if len(kept) > MAX_VOCABULARY:
        raise InputError(
            f"The text has {len(kept):,} different tokens, past the limit of {MAX_VOCABULARY:,}. "
            "Use --min-count or --max-vocab."
        )
    word_ids = np.zeros(len(distinct), np.int32)
    word_ids[kept] = np.arange(len(kept))
    kept_counts = np.zeros(len(kept), np.int64)
    np.add.at(kept_counts, word_ids, totals)
    return distinct.take(to_arrow(kept)), word_ids[positions], kept_counts


def unite_vocabularies(vocabularies: list[pa.Array]) -> tuple[pa.Array, list[Ids]]:
    """All the words, and the new id of each vocabulary's words. Their order does not change."""
    sizes = [len(words) for words in vocabularies]
    words, ids, _ = choose_vocabulary(vocabularies, np.ones(sum(sizes), np.int64), VocabularyRule())
    return words, np.split(ids, np.cumsum(sizes)[:-1])


def read_word_list(source: Texts, tokenizer: Tokenizer, encoding: str) -> pa.Array:
    """The tokens of a list of words. Counts or ids after the words are ignored."""
    batches = list(read_texts(as_source(source), Reading(encoding=encoding)))
    lines = [(line or "").split() for batch in batches for line in batch.texts.to_pylist()]
    if all(len(fields) == 2 and fields[1].isdecimal() for fields in lines if fields):
        lines = [fields[:1] for fields in lines]
    if not any(lines):
        name = source if isinstance(source, str | Path) else "The vocabulary"
        raise InputError(f"{name} lists no words. Give one word on each line.")
    return tokenizer.sentences(strings_of(chain(tokenizer.space_token or "", *lines))).words
