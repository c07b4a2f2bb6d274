"""SentencePiece's unigram tokenizer (Kudo 2018), run on the distinct chunks of a large batch.

The library is the authority, and normalizes. Here each distinct chunk gets its lattice of pieces
once, and the Viterbi search goes over those lattices. Like the library's, it adds up a whole line in
32 bits, because the rounding decides between paths that tie, such as `-` `--` and `--` `-`.
"""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from lmstore.runtime.arrays import Array, Bytes, Ids, string_parts, strings_of
from lmstore.runtime.compiling import at, helper, kernel
from lmstore.runtime.extras import require
from lmstore.text.chunks import LINE_END, distinct_chunks
from lmstore.text.sentences import Encoded
from lmstore.text.word_table import (
    MISSING,
    Offsets,
    Table,
    extend_key,
    fill_table,
    find_word,
    new_table,
)

_WORD_START = "▁"
_NORMALIZERS = ("nmt_nfkc", "nmt_nfkc_cf")
# Two constants of the library. A character that is no piece scores this much below the worst piece,
_UNKNOWN_PENALTY = np.float32(10)
# and a line's sum starts again from 0 once it is below this.
_LOWEST_SUM = np.float32(-100_000)
_MOST_DISTINCT_BYTES = 2**22
# An edge of a lattice is a piece, between two byte positions of its chunk.
_START, _END, _PIECE = range(3)


@dataclass(frozen=True)
class Unigram:
    engine: Any
    scores: Array  # by the library's id
    # Every start of a piece, in a hash table, and the piece that it spells in full or MISSING.
    prefixes: tuple[Table, Bytes, Offsets]
    pieces: Ids
    longest: int  # in characters

    @classmethod
    def of(cls, engine: Any) -> "Unigram | None":
        """None for a model with other rules, or one whose pieces may depend on the words beside them."""
        messages = require("sentencepiece.sentencepiece_model_pb2", "subword")
        model = messages.ModelProto.FromString(engine.serialized_model_proto())
        kinds = messages.ModelProto.SentencePiece
        ids = {p.piece: i for i, p in enumerate(model.pieces) if p.type == kinds.NORMAL}
        if (
            model.trainer_spec.model_type != messages.TrainerSpec.UNIGRAM
            or model.normalizer_spec.name not in _NORMALIZERS
            or engine.normalize(" a\tb\f c ") != "▁a▁b▁c"
            or any(p.type in (kinds.USER_DEFINED, kinds.BYTE, kinds.UNUSED) for p in model.pieces)
            or any(_WORD_START in piece[1:] or "\0" in piece for piece in ids)
            or _WORD_START not in ids
        ):
            return None
        scores = np.array([piece.score for piece in model.pieces], np.float32)
        scores[engine.unk_id()] = scores[list(ids.values())].min() - _UNKNOWN_PENALTY
        starts = list(dict.fromkeys(start for piece in ids for start in accumulate(piece)))
        table, spellings = new_table(len(starts)), string_parts(strings_of(starts))
        fill_table(*spellings, table)
        pieces = np.array([ids.get(start, MISSING) for start in starts], np.int32)
        return cls(engine, scores, (table, *spellings), pieces, max(map(len, ids)))

    def encode(self, texts: pa.Array) -> tuple[Encoded, Offsets] | None:
        """The texts' lines, and how many each has. None if the library should do it."""
        data, bounds = string_parts(texts)
        data = data[bounds[0] : bounds[-1]]
        # NUL separates the chunks below. A vertical tab ends a chunk, but the library drops it.
        if (data == 0).any() or (data == ord("\v")).any():
            return None
        chunk_ids, text_ends, chunks = distinct_chunks(texts)
        # Without spaces, as in Chinese, few chunks come twice.
        if string_parts(chunks)[1][-1] > min(len(data) // 2, _MOST_DISTINCT_BYTES):
            return None
        normalized = self.engine.normalize(" \0 ".join([*chunks.to_pylist(), ""]))
        spelled = normalized.replace(_WORD_START + "\0", "\0").encode()
        letters = np.frombuffer(spelled, np.uint8)
        chunk_starts = np.r_[0, np.flatnonzero(letters == 0) + 1]
        edges = np.empty((len(normalized) * (self.longest + 1), 3), np.int32)
        edge_starts, unknown = np.zeros(len(chunk_starts), np.int64), self.engine.unk_id()
        _find_edges(letters, *self.prefixes, self.pieces, unknown, edges, edge_starts)

        sizes, line_ends = np.diff(chunk_starts), np.flatnonzero(chunk_ids == LINE_END)
        most_pieces = int(sizes.take(chunk_ids[chunk_ids != LINE_END]).sum())
        ids, lengths = np.empty(most_pieces, np.int32), np.empty(len(line_ends), np.int64)
        runs = np.empty((most_pieces, 3), np.int32)
        lattices = chunk_starts, edges, edge_starts, int(sizes.max(initial=0))
        count = _best_paths(chunk_ids, *lattices, self.scores, unknown, ids, lengths, runs)
        others: dict[bytes, int] = {}
        ids[runs[:count, _PIECE]] = [
            others.setdefault(spelled[start:end], len(self.scores) + len(others))
            for start, end, _ in runs[:count].tolist()
        ]
        encoded = ids[: lengths.sum()], lengths, [characters.decode() for characters in others]
        return encoded, np.diff(line_ends.searchsorted(text_ends), prepend=0)


@helper
def _is_continuation(byte: int) -> bool:
    return byte & 0xC0 == 0x80


@kernel
def _find_edges(
    letters: Bytes,
    table: Table,
    blob: Bytes,
    offsets: Offsets,
    pieces: Ids,
    unknown: int,
    edges: Array,
    edge_starts: Offsets,
) -> None:
    """The pieces in each chunk, by their start. A NUL ends each chunk, and is in no piece."""
    count = chunk = first = 0
    for start in range(len(letters)):
        if letters[start] == 0:
            chunk, first = chunk + 1, start + 1
            edge_starts[chunk] = count
        elif not _is_continuation(letters[start]):
            key, end, prefix, characters = np.uint64(0), start, 0, 0
            while prefix != MISSING and letters[at(end)] != 0:
                key, end = extend_key(key, letters[at(end)]), end + 1
                if _is_continuation(letters[at(end)]):
                    continue
                prefix, _ = find_word(table, blob, offsets, letters, start, end, key)
                piece = MISSING if prefix == MISSING else pieces[at(prefix)]
                characters += 1
                if piece != MISSING or characters == 1:
                    edges[count, _START], edges[count, _END] = start - first, end - first
                    edges[count, _PIECE] = unknown if piece == MISSING else piece
                    count += 1


@kernel
def _best_paths(
    chunk_ids: Ids,
    chunk_starts: Offsets,
    edges: Array,
    edge_starts: Offsets,
    longest_chunk: int,
    scores: Array,
    unknown: int,
    ids: Ids,
    lengths: Offsets,
    runs: Array,
) -> int:
    """Fill `ids` and each line's length. Returns the number of runs of unknown characters.

    A run is one token. Its row in `runs` has its bounds among the letters, and its place in `ids`.
    """
    sums, arrivals = np.empty(longest_chunk, np.float32), np.empty(longest_chunk, np.int64)
    path = np.empty(longest_chunk, np.int64)
    total, written, line, line_start, run_count = np.float32(0), 0, 0, 0, 0
    for chunk in chunk_ids:
        if chunk == LINE_END:
            lengths[line] = written - line_start
            total, line, line_start = np.float32(0), line + 1, written
            continue
        first = chunk_starts[at(chunk)]
        size = chunk_starts[at(chunk + 1)] - first - 1
        sums[0] = total
        for i in range(1, size + 1):
            sums[at(i)] = -np.inf
        for e in range(edge_starts[at(chunk)], edge_starts[at(chunk + 1)]):
            start, end = at(edges[at(e), _START]), at(edges[at(e), _END])
            if sums[start] < _LOWEST_SUM:
                offset = sums[start]
                for i in range(size + 1):
                    sums[i] -= offset
            candidate = sums[start] + scores[at(edges[at(e), _PIECE])]
            if candidate > sums[end]:
                sums[end], arrivals[end] = candidate, e
        total, steps = sums[at(size)], 0
        while size > 0:
            path[at(steps)] = arrivals[at(size)]
            size, steps = edges[at(arrivals[at(size)]), _START], steps + 1
        for step in range(steps - 1, -1, -1):
            edge = at(path[at(step)])
            if edges[edge, _PIECE] != unknown:
                ids[at(written)] = edges[edge, _PIECE]
                written += 1
                continue
            if written == line_start or ids[written - 1] != unknown:
                runs[run_count, _START] = first + edges[edge, _START]
                runs[run_count, _PIECE], ids[written] = written, unknown
                run_count, written = run_count + 1, written + 1
            runs[run_count - 1, _END] = first + edges[edge, _END]
    return run_count
