"""Surprisal in bits, on words and regions as they are written."""

import functools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lmstore.errors import UsageError
from lmstore.io.rows import Annotated, repeated_rows
from lmstore.io.sources import TextBatch, read_texts
from lmstore.io.tables import choose_column
from lmstore.runtime.arrays import Array, Floats, Ids, nullable, strings_of, to_table
from lmstore.scoring.stored_model import StoredModel
from lmstore.scoring.unknown import SpellingModel
from lmstore.settings import Reading, Texts
from lmstore.text.symbols import BOS, BOS_ID, BOUNDARY_ID, EOS, EOS_ID, UNK, UNK_ID

_WORD = re.compile(r"[^\s\x00]+")
_WORD_OR_BREAK = re.compile(rf"{_WORD.pattern}|[\r\n]")
_BITS_PER_LOG10 = math.log2(10)
# One of the rarest words may happen to fit the context, so several are tried.
_RAREST_WORDS = 3


@dataclass(frozen=True)
class _Measures:
    """A value per word."""

    bits: Floats
    oov: Array
    entropy: Floats | None


def surprisals(
    model: StoredModel, texts: Texts, reading: Reading, by: str | Sequence[str], entropy: bool
) -> Iterator[Annotated]:
    model.entry.require_probabilities("give a surprisal")
    batches = read_texts(texts, reading, suggest_prose=False)
    if not by:
        return _by_word(model, batches, entropy)
    return _by_region(model, batches, [by] if isinstance(by, str) else by, entropy)


def _by_word(
    model: StoredModel, batches: Iterator[TextBatch], entropy: bool
) -> Iterator[Annotated]:
    """A row per word, with the other columns of its text's row."""
    first_row = 0
    for batch in batches:
        if batch.is_tokenized:
            raise UsageError("Surprisal is for words as written. For tokens, use score_tokens.")
        words: list[str] = []
        places, starts_sentence = [], []
        for row, text in enumerate(batch.texts.to_pylist()):
            is_first = True
            for match in _WORD_OR_BREAK.finditer(text or ""):
                if not match[0].isspace():
                    words.append(match[0])
                    places.append((row, *match.span()))
                    starts_sentence.append(is_first)
                is_first = match[0].isspace()
        rows, starts, ends = np.array(places, np.int64).reshape(-1, 3).T
        found = _measure(model, words, starts_sentence, entropy)
        columns = {"row": first_row + rows, "word": strings_of(words), "start": starts, "end": ends}
        columns |= {"bits": found.bits, "oov": found.oov}
        columns |= {} if found.entropy is None else {"entropy": found.entropy}
        yield repeated_rows(batch, rows, to_table(columns))
        first_row += len(batch.texts)


def _by_region(
    model: StoredModel, batches: Iterator[TextBatch], by: Sequence[str], entropy: bool
) -> Iterator[Annotated]:
    """Each row is a region. Those of a source that agree in the columns `by` form one sentence."""
    held = list(batches)
    sentences: dict[tuple[object, ...], list[tuple[int, str]]] = {}
    source = row = 0
    for batch in held:
        source += batch.first_row == 0
        for key, text in zip(_keys(batch, by), batch.texts.to_pylist(), strict=True):
            sentences.setdefault((source, *key), []).extend(
                (row, w) for w in _WORD.findall(text or "")
            )
            row += 1
    regions = np.array([region for some in sentences.values() for region, _ in some], np.int64)
    words = [word for some in sentences.values() for _, word in some]
    found = _measure(
        model, words, [i == 0 for some in sentences.values() for i in range(len(some))], entropy
    )
    is_blank = np.bincount(regions, minlength=row) == 0
    columns = {
        "bits": nullable(np.where(is_blank, np.nan, np.bincount(regions, found.bits, row))),
        "oov": np.bincount(regions, found.oov, row) > 0,
    }
    if found.entropy is not None:
        before = np.full(row, np.nan)
        filled, first_words = np.unique(regions, return_index=True)
        before[filled] = found.entropy[first_words]
        columns["entropy"] = nullable(before)
    added = to_table(columns)
    for batch in held:
        yield Annotated(batch, added[: len(batch.texts)])
        added = added[len(batch.texts) :]


def _keys(batch: TextBatch, by: Sequence[str]) -> list[tuple[str, ...]]:
    if not len(batch.texts):
        return []
    if batch.records is None:
        raise UsageError(
            f"--by needs a table with a row per word or region, and {batch.source} is plain text."
        )
    known = dict.fromkeys(batch.records.column_names, False)
    try:
        names = [choose_column(known, name, batch.source) for name in by]
    except UsageError as error:
        raise UsageError(str(error).replace("--column", "--by")) from None
    return [tuple(str(row.get(name)) for name in names) for row in batch.records.to_dicts()]


def _measure(
    model: StoredModel, words: list[str], starts_sentence: list[bool], entropy: bool
) -> _Measures:
    tokens, firsts = _tokenize(model, words, starts_sentence)
    encoded = strings_of(tokens).dictionary_encode()
    ids = model.lookup.word_ids(encoded.dictionary)[encoded.indices.to_numpy()]
    log10_probs = np.where(ids == BOS_ID, 0, model.lookup.walk(ids)[0]) if words else np.empty(0)
    log10_probs = with_spellings(model, tokens, ids, log10_probs)
    owners = np.searchsorted(firsts, np.arange(len(ids)), "right").clip(1) - 1
    entropy_after = functools.cache(
        lambda *history: _entropy(model.lookup.distribution(list(history)))
    )
    histories = (model.lookup.recent(tokens[max(i - model.order, 0) : i]) for i in firsts)
    return _Measures(
        0 - np.bincount(owners, log10_probs, len(words)) * _BITS_PER_LOG10,
        np.bincount(owners, ids == UNK_ID, len(words)) > 0,
        np.array([entropy_after(*history) for history in histories], np.float64)
        if entropy
        else None,
    )


def with_spellings(model: StoredModel, tokens: list[str], ids: Ids, log10_probs: Floats) -> Floats:
    """Unknown words also pay for their spelling, and never less than a rare word would."""
    log10_probs = log10_probs.astype(np.float64)
    unknown = np.array(
        [i for i in np.flatnonzero(ids == UNK_ID).tolist() if tokens[i] != UNK], np.int64
    )
    if len(unknown):
        spellings = model.derive(SpellingModel).log10_shares(strings_of(tokens[i] for i in unknown))
        log10_probs[unknown] = np.minimum(
            log10_probs[unknown] + spellings, _rare_words_there(model, ids, unknown)
        )
    return log10_probs


def _tokenize(
    model: StoredModel, words: list[str], starts_sentence: list[bool]
) -> tuple[list[str], list[int]]:
    """All the tokens, with `<s>` before each sentence, and where each word's begin."""
    tokenizer = model.tokenizer

    @functools.cache
    def split(word: str, is_first: bool) -> list[str]:
        own = tokenizer.split(word) if is_first else tokenizer.split_after_word(word)
        space = [tokenizer.space_token] if tokenizer.space_token and not is_first else []
        return space + [UNK if token in (BOS, EOS) else token for token in own]

    tokens: list[str] = []
    firsts = []
    for word, is_first in zip(words, starts_sentence, strict=True):
        tokens += [BOS] * is_first
        firsts.append(len(tokens))
        tokens += split(word, is_first)
    return tokens, firsts


def _rare_words_there(model: StoredModel, ids: Ids, positions: Array) -> Floats:
    """The log10 probability that the vocabulary's rarest words would have at these positions."""
    padded = np.concatenate([np.full(model.order, BOUNDARY_ID, np.int32), ids])
    history = [padded[positions + k] for k in range(1, model.order)]
    scores = (
        model.lookup.ngram_scores([*history, np.full(len(positions), word, np.int32)])
        for word in model.derive(_rarest_words)
    )
    return functools.reduce(np.minimum, scores, np.zeros(len(positions)))


def _rarest_words(model: StoredModel) -> Array:
    ordinary = np.arange(EOS_ID + 1, model.entry.ngrams[0], dtype=np.int32)
    ranked = np.argsort(model.lookup.ngram_scores([ordinary]), kind="stable")
    return ordinary[ranked[:_RAREST_WORDS]]


def _entropy(log10_probs: Floats) -> float:
    possible = log10_probs[np.isfinite(log10_probs)]
    return float(0 - 10**possible @ possible * _BITS_PER_LOG10)
