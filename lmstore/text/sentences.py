"""Turn a batch of texts into sentences of numbered tokens.

A chunk is what lies between white space. No token spans two, so only the distinct chunks are split.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa

from lmstore.runtime.arrays import (
    Bytes,
    Ids,
    offsets_of,
    string_parts,
    strings_from,
    strings_of,
    to_arrow,
    to_numpy,
    to_table,
)
from lmstore.runtime.compiling import at, helper, kernel
from lmstore.runtime.sql import scratch_database
from lmstore.text.marks import with_sorted_marks
from lmstore.text.symbols import BOS_ID, EOS_ID, SPECIAL_WORDS, UNK_ID
from lmstore.text.word_table import (
    BYTE_KINDS,
    LINE_BYTE,
    MISSING,
    WORD_BYTE,
    Offsets,
    Table,
    find_word,
    new_table,
    put_word,
    scan_word,
)

# Python splits this many sooner than DuckDB compiles the pattern.
_FEW_CHUNKS = 3000
_LONG_CHUNK_BYTES = 1000
LINE_END = -1
_SPACE_ID = len(SPECIAL_WORDS)
NO_SPACE_ID = -1
FIRST_SPELLING = len(SPECIAL_WORDS)

# Lines' ids, each line's length, and the tokens that ids past a tokenizer's own stand for.
Encoded = tuple[Ids, Offsets, list[str]]
# A tokenizer's `split` and `sql`.
Rules = tuple[Callable[[str], list[str]], Callable[[str], str]]


@dataclass(frozen=True)
class Chunks:
    """What sentences were put together from. A piece is one token of one distinct chunk."""

    distinct: pa.Array
    ids: Ids
    text_ends: Offsets
    piece_ids: Ids
    piece_offsets: Offsets

    def spellings(self, earlier_pieces: int, tokens: int) -> Ids:
        """For each token of the sentences, the number of its piece. Markers keep their own ids."""
        numbers = np.arange(len(self.piece_ids), dtype=np.int32) + FIRST_SPELLING + earlier_pieces
        pieces = np.where(self.piece_ids <= EOS_ID, self.piece_ids, numbers)
        # A line is written before its markers are dropped.
        ids, offsets = np.empty(tokens + 4, np.int32), np.zeros(len(self.text_ends) + 1, np.int64)
        _assemble(self.ids, self.text_ends, pieces, self.piece_offsets, NO_SPACE_ID, ids, offsets)
        return ids[:tokens]


@dataclass(frozen=True)
class Sentences:
    """Text `i` is `ids[offsets[i]:offsets[i + 1]]`: each of its lines, from `<s>` to `</s>`."""

    words: pa.Array  # the distinct tokens, the special words first; `ids` point into it
    ids: Ids
    offsets: Offsets
    chunks: Chunks | None = None

    def tokens_per_text(self) -> Offsets:
        """Without the sentence markers."""
        sentences_before = np.flatnonzero(self.ids == BOS_ID).searchsorted(self.offsets)
        return np.diff(self.offsets - 2 * sentences_before)


def number_tokens(texts: pa.Array, rules: Rules | None, space_token: str | None) -> Sentences:
    """Tokenize a `large_string` array. Null texts and blank lines get no tokens."""
    if texts.null_count:
        texts = texts.fill_null("")
    chunk_ids, text_ends, chunks = distinct_chunks(texts)
    pieces, piece_offsets = (
        _split(chunks, *rules) if rules else (chunks, np.arange(len(chunks) + 1))
    )
    reserved = strings_of([*SPECIAL_WORDS, *(space_token or "")])
    encoded = pa.concat_arrays([reserved, pieces]).dictionary_encode()
    piece_ids = to_numpy(encoded.indices)[len(reserved) :].copy()

    # A token takes a byte or more, or half as much after NFC. Pages never written cost nothing.
    _, bounds = string_parts(texts)
    ids = np.empty(2 * len(chunk_ids) + 2 * int(bounds[-1] - bounds[0]) + 1, np.int32)
    offsets = np.zeros(len(texts) + 1, np.int64)
    space_id = _SPACE_ID if space_token else NO_SPACE_ID
    _assemble(chunk_ids, text_ends, piece_ids, piece_offsets, space_id, ids, offsets)
    made_from = Chunks(chunks, chunk_ids, text_ends, piece_ids, piece_offsets)
    return Sentences(encoded.dictionary, ids[: offsets[-1]], offsets, made_from)


def wrap_lines(encoded: Encoded, tokens: pa.Array, lines_per_text: Offsets) -> Sentences:
    """Sentences from lines that a library has split and numbered."""
    flat, lengths, others = encoded
    spellings = pa.concat_arrays([tokens, strings_of(others)])
    is_used = np.zeros(len(spellings), bool)
    is_used[flat] = True
    used = np.flatnonzero(is_used)
    words = pa.concat_arrays([strings_of(SPECIAL_WORDS), spellings.take(to_arrow(used))])
    words = words.dictionary_encode()
    numbers = np.zeros(len(spellings), np.int32)
    numbers[used] = to_numpy(words.indices)[len(SPECIAL_WORDS) :]
    ends = offsets_of(lengths[lengths > 0])
    edges = np.column_stack([ends[:-1], ends[1:]]).ravel()
    markers = np.tile([BOS_ID, EOS_ID], len(ends) - 1)
    ids = np.insert(numbers.take(flat), edges, markers)
    line_starts = offsets_of(lengths + 2 * (lengths > 0))
    return Sentences(words.dictionary, ids, line_starts[offsets_of(lines_per_text)])


def number_chunks(texts: pa.Array) -> tuple[pa.Array, Ids, Offsets]:
    """What lies between white space: the distinct chunks, all of them as ids, and each text's share."""
    ids, text_ends, chunks = distinct_chunks(texts)
    is_chunk = ids != LINE_END
    return chunks, ids[is_chunk], np.diff(offsets_of(is_chunk)[text_ends], prepend=0)


def distinct_chunks(texts: pa.Array) -> tuple[Ids, Offsets, pa.Array]:
    """All chunks as ids, with LINE_END after each line; where each text's end; the distinct ones."""
    data, bounds = string_parts(texts)
    data, bounds = data[bounds[0] : bounds[-1]], bounds - bounds[0]
    chunk_ids = np.empty(len(data) + len(texts), np.int32)
    text_ends = np.empty(len(texts), np.int64)
    blob = np.empty(len(data), np.uint8)
    capacity, distinct = min(len(data) // 2, 2**17 - 2) + 1, MISSING
    while distinct == MISSING:
        offsets = np.zeros(capacity + 1, np.int64)
        distinct = _intern(data, bounds, new_table(capacity), blob, offsets, chunk_ids, text_ends)
        capacity *= 4
    used = text_ends[-1] if len(texts) else 0
    return chunk_ids[:used], text_ends, strings_from(blob, offsets[: distinct + 1])


def _split(
    chunks: pa.Array, split: Callable[[str], list[str]], sql: Callable[[str], str]
) -> tuple[pa.Array, Offsets]:
    """All the chunks' tokens, and where each chunk's begin."""
    if len(chunks) <= _FEW_CHUNKS and all(map(str.isascii, few := chunks.to_pylist())):
        tokens = list(map(split, few))
        return strings_of(chain.from_iterable(tokens)), offsets_of(np.array(list(map(len, tokens))))
    if (is_long := np.diff(string_parts(chunks)[1]) > _LONG_CHUNK_BYTES).any():
        texts = zip(chunks.to_pylist(), is_long.tolist(), strict=True)
        chunks = strings_of(with_sorted_marks(text) if is_long else text for text, is_long in texts)
    found = scratch_database().table(
        f"SELECT {sql('chunk')} FROM chunks", chunks=to_table({"chunk": chunks})
    )
    lists = found.column(0).combine_chunks()
    return lists.values.cast(pa.large_string()), to_numpy(lists.offsets).astype(np.int64)


@kernel
def _intern(
    data: Bytes,
    bounds: Offsets,
    table: Table,
    blob: Bytes,
    offsets: Offsets,
    chunk_ids: Ids,
    text_ends: Offsets,
) -> int:
    """Number the chunks. Returns how many differ, or MISSING if `offsets` has no room for them."""
    distinct = written = 0
    for text in range(len(text_ends)):
        position, limit = int(bounds[text]), int(bounds[text + 1])
        while position < limit:
            kind = BYTE_KINDS[data[position]]
            if kind != WORD_BYTE:
                chunk_ids[written] = LINE_END
                written += 1 if kind == LINE_BYTE else 0
                position += 1
                continue
            end, key = scan_word(data, position, limit)
            chunk, slot = find_word(table, blob, offsets, data, position, end, key)
            if chunk == MISSING:
                if distinct + 1 == len(offsets):
                    return MISSING
                chunk, length = distinct, end - position
                put_word(table, slot, key, length, chunk)
                for i in range(length):
                    blob[offsets[chunk] + i] = data[position + i]
                offsets[chunk + 1] = offsets[chunk] + length
                distinct += 1
            chunk_ids[written] = chunk
            written += 1
            position = end
        chunk_ids[written] = LINE_END
        written += 1
        text_ends[text] = written
    return distinct


@kernel
def _assemble(
    chunk_ids: Ids,
    text_ends: Offsets,
    piece_ids: Ids,
    piece_offsets: Offsets,
    space_id: int,
    ids: Ids,
    offsets: Offsets,
) -> None:
    """Replace each chunk by its tokens, and wrap each line in sentence markers."""
    start, end, text = 0, 1, 0
    for i in range(len(chunk_ids)):
        chunk = chunk_ids[i]
        if chunk == LINE_END:
            start = close_sentence(ids, start, end, space_id)
            end = start + 1
            if i + 1 == text_ends[text]:
                text += 1
                offsets[text] = start
            continue
        if space_id != NO_SPACE_ID and end > start + 1:
            ids[end] = space_id
            end += 1
        for piece in range(piece_offsets[chunk], piece_offsets[chunk + 1]):
            ids[end] = piece_ids[piece]
            end += 1


@helper
def close_sentence(ids: Ids, start: int, end: int, space_id: int) -> int:
    """Make a sentence of the tokens in `ids[start + 1:end]`, and return where it ends.

    Markers that were written out at its edges are not doubled. Elsewhere they are unknown words.
    """
    first = start + 1
    if first < end and ids[first] == BOS_ID:
        first += 2 if first + 1 < end and ids[first + 1] == space_id else 1
    if first < end and ids[end - 1] == EOS_ID:
        end -= 2 if first < end - 1 and ids[end - 2] == space_id else 1
    length = end - first
    for i in range(length):
        word = ids[at(first + i)]
        ids[at(start + 1 + i)] = UNK_ID if word <= EOS_ID else word
    if length > 0:
        ids[start] = BOS_ID
        ids[start + length + 1] = EOS_ID
    return start + length + 2 if length > 0 else start
