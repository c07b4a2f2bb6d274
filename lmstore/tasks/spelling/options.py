"""A batch of lines as a row of tokens, and every change that could be made to them."""

from typing import NamedTuple

import numpy as np

from lmstore.runtime.arrays import Array, Floats, offsets_of
from lmstore.scoring.stored_model import StoredModel
from lmstore.tasks.spelling.candidates import Candidate, Candidates
from lmstore.tasks.spelling.evidence import (
    COMMON,
    OfChange,
    OfContext,
    OfPlace,
    weights_for,
)
from lmstore.tasks.spelling.letters import folded, in_style_of
from lmstore.tasks.spelling.lexicon import Lexicon
from lmstore.tasks.spelling.segments import CHUNK, Line, cut_chunk
from lmstore.tasks.spelling.writer import Writer
from lmstore.text.symbols import BOS_ID, BOUNDARY_ID, EOS_ID, UNK_ID

NONE = -2  # in place of a second word, or of a word that was joined to the one before
WIDEST_CONTEXT = 4
_LOWEST_LOG10 = -30  # stands for a probability of 0
_SENTENCE_STARTS = frozenset(".!?:\"“„‘'(«¿¡")
# Further uses of a word in the document say no more.
_MOST_USES = 4


class Tokens:
    """With markers around each line."""

    def __init__(self, lines: list[Line], lexicon: Lexicon) -> None:
        rows: list[tuple[int, int, str, bool, int]] = []
        cut: dict[str, list[tuple[int, int, str, bool, int]]] = {}
        chunk_starts, sizes, firsts = [], [], []
        for line in lines:
            firsts.append(len(rows))
            rows.append((0, 0, ".", False, BOS_ID))
            chunk_starts.append(0)
            sizes.append(1)
            for match in CHUNK.finditer(line.prose):
                if (chunk := match[0]) not in cut:
                    cut[chunk] = [(*p, lexicon.id_of(p.token)) for p in cut_chunk(chunk, lexicon)]
                rows += cut[chunk]
                chunk_starts.append(line.start + match.start())
                sizes.append(len(cut[chunk]))
            rows.append((0, 0, ".", False, EOS_ID))
            sizes[-1] += 1
        starts, ends, self.tokens, editable, ids = zip(*rows, strict=True)
        offsets = np.repeat(chunk_starts, sizes)
        self.starts, self.ends = offsets + starts, offsets + ends  # within the line's text
        self.lines = np.repeat(np.arange(len(lines)), np.diff([*firsts, len(rows)]))
        self.editable = np.flatnonzero(editable)
        self.ids = np.column_stack([ids, np.full(len(ids), NONE)]).astype(np.int32)


class _Entry(NamedTuple):
    """A candidate for a typed token, wherever that stands."""

    first_id: int
    second_id: int
    replaced: int  # how many typed words it stands for
    uses: int
    candidate: Candidate


class Options:
    """`words` are the positions that may change. The other arrays have a row per candidate."""

    def __init__(self, batch: Tokens, candidates: Candidates, writer: Writer) -> None:
        self._batch, self._lexicon = batch, candidates.lexicon
        self.words = words = batch.editable
        tokens = [batch.tokens[i] for i in words.tolist()]
        befores = [batch.tokens[i] for i in (words - 1).tolist()]
        numbers = {token: number for number, token in enumerate(dict.fromkeys(tokens))}
        types = np.array([numbers[token] for token in tokens])
        spellings = list(map(folded, numbers))
        writer.read(zip([spellings[n] for n in types.tolist()], befores, strict=True))
        found = candidates.of(set(spellings))
        doubts = [found[spelling] for spelling in spellings]

        entries = [
            self._entry(token, 1, candidate, writer)
            for token, doubt in zip(numbers, doubts, strict=True)
            for candidate in doubt.candidates
        ]
        bounds = offsets_of(np.array([len(doubt.candidates) for doubt in doubts]))
        sizes = np.diff(bounds)[types]
        owners = np.repeat(np.arange(len(words)), sizes)
        rows = np.arange(len(owners)) + np.repeat(bounds[types] - offsets_of(sizes)[:-1], sizes)
        joins = []
        adjacent = (np.diff(words) == 1) & (batch.starts[words[1:]] - batch.ends[words[:-1]] == 1)
        for i in np.flatnonzero(adjacent).tolist():
            if joined := candidates.joining(folded(tokens[i]), folded(tokens[i + 1])):
                joins.append(i)
                entries.append(self._entry(tokens[i], 2, joined, writer))
        owners = np.r_[owners, np.array(joins, np.int64)]
        order = np.argsort(owners, kind="stable")
        self.owners = owners = owners[order]  # places in `words`
        self._rows = rows = np.r_[rows, bounds[-1] : len(entries)][order]
        self._entries = entries

        table = np.array([entry[:4] for entry in entries], np.int32).reshape(-1, 4)[rows]
        self.positions, self.ids = words[owners], table[:, :2]
        self.lasts = self.positions + table[:, 2] - 1

        kinds = np.array([doubt.kind for doubt in doubts])[types]
        contexts = np.array([writer.contexts[spelling] for spelling in spellings])[types]
        self.repeats = np.log2(contexts.clip(1, _MOST_USES)) * (kinds != COMMON)
        is_capital = np.array([t[0].isupper() and not t.isupper() for t in numbers])[types]
        is_first = np.array([before in _SENTENCE_STARTS for before in befores])
        self.word_kinds, self.is_capital = kinds, is_capital
        # Of two words that may be one, the more doubtful decides.
        judged = owners + (kinds[owners + table[:, 2] - 1] < kinds[owners])
        self.kinds = kinds[judged]
        inside = (is_capital & ~is_first)[owners]
        place = OfPlace(
            np.ones(len(owners)),
            (is_capital & is_first)[owners],
            inside,
            inside * -np.log10(self._lexicon.unknown_rate),
            np.log2(1 + table[:, 3].clip(0, _MOST_USES)),
        )
        changes = np.array([entry.candidate.evidence for entry in entries], np.float32)
        self._without_context = np.column_stack(
            [
                np.array([doubt.evidence for doubt in doubts], np.float32)[types[judged]],
                changes.reshape(-1, len(OfChange._fields))[rows],
                np.array(place, np.float32).T,
            ]
        )
        self._weights = weights_for(self._lexicon.unknown_rate).T.astype(np.float32)

    def _entry(self, typed: str, replaced: int, candidate: Candidate, writer: Writer) -> _Entry:
        first, _, second = in_style_of(typed, candidate.spelling).partition(" ")
        id_of, uses = self._lexicon.id_of, writer.contexts.get(candidate.spelling, 0)
        return _Entry(id_of(first), id_of(second) if second else NONE, replaced, uses, candidate)

    def spelling(self, row: int) -> str:
        return self._entries[int(self._rows[row])].candidate.spelling

    def log10_odds(self, model: StoredModel, rows: Array) -> Floats:
        """Of these candidates against what was typed, for the reference writer."""
        return (self.evidence(model, rows) @ self._weights)[np.arange(len(rows)), self.kinds[rows]]  # type: ignore[no-any-return]

    def evidence(self, model: StoredModel, rows: Array) -> Floats:
        """With a column for each of `NAMES`."""
        context = np.array(self._context(model, rows), np.float32).T
        return np.column_stack([self._without_context[rows], context])

    def _context(self, model: StoredModel, rows: Array) -> OfContext:
        ids, width = self._batch.ids, min(model.order - 1, WIDEST_CONTEXT)
        padding = np.full(width + 2, BOUNDARY_ID, np.int32)
        stream = np.concatenate([padding, ids[ids != NONE], padding])
        starts = offsets_of((ids != NONE).sum(axis=1))[self.positions[rows]] + len(padding)
        replaced = self.lasts[rows] - self.positions[rows] + 1
        # The typed words are scored like a candidate, once for all candidates of the same span.
        spans, owners = np.unique(starts * 2 + replaced - 1, return_inverse=True)
        typed = np.column_stack(
            [stream[spans // 2], np.where(spans % 2, stream[spans // 2 + 1], NONE)]
        )
        starts, replaced = np.r_[starts, spans // 2], np.r_[replaced, spans % 2 + 1]
        steps, middles = np.arange(width), np.concatenate([self.ids[rows], typed])
        windows = np.column_stack(
            [
                np.full(len(starts), BOUNDARY_ID, np.int32),
                stream[starts[:, None] - width + steps],
                middles,
                stream[(starts + replaced)[:, None] + steps],
            ]
        )
        present = windows != NONE
        values, lengths = np.zeros((2, *windows.shape), np.float32)
        values[present], lengths[present] = model.lookup.walk(windows[present])
        is_scored = (windows != BOS_ID) & (windows != BOUNDARY_ID)
        values = np.where(is_scored, np.maximum(values, _LOWEST_LOG10), 0)[:, width + 1 :]
        lengths = ((lengths - 1) * (is_scored & present))[:, width + 1 :]
        sums = np.array([values.sum(axis=1), values[:, 2:].sum(axis=1), lengths.sum(axis=1)])
        # An unknown typed word may be any that the corpus lacks. A candidate is just one of those.
        unknown = (middles == UNK_ID).sum(axis=1)
        sums[0, : len(rows)] += unknown[: len(rows)] * self._lexicon.log10_unseen_boost
        sums[0, len(rows) :] += unknown[len(rows) :] * self._lexicon.log10_unknown_boost
        context, following, matched = sums[:, : len(rows)] - sums[:, len(rows) :][:, owners]
        best = np.full(len(spans), -np.inf, np.float32)
        np.maximum.at(best, owners, context)
        return OfContext(context, following, matched, best[owners] - context)
