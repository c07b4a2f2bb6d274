"""Choose among the candidates in context: argmax over w of p(w in its sentence) p(typed | w).

Every candidate of a batch is scored in one call, in a window of its neighbours. The clearest
change in each neighbourhood is made, and the words around it are then looked at again.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from lmstore.errors import ModelError
from lmstore.runtime.arrays import Array, Floats, offsets_of
from lmstore.scoring.stored_model import StoredModel
from lmstore.tasks.spelling.candidates import LM_WEIGHT, NAME_COSTS, Candidate, Candidates
from lmstore.tasks.spelling.segments import CHUNK, Piece, cut_chunk, in_style_of
from lmstore.text.symbols import BOS_ID, BOUNDARY_ID, EOS_ID

_NONE = -2  # in place of a second word, or of a word that was joined to the one before
_ROUNDS = 4
_WIDEST_CONTEXT = 4
_LOWEST_LOG10 = -30  # stands for a probability of 0
_SENTENCE_STARTS = frozenset(".!?:\"“‘'(")


class Change(NamedTuple):
    start: int
    end: int
    # Best first, with their probabilities among the candidates and the typed word.
    corrections: list[tuple[str, float]]


class _Tokens:
    """A batch's tokens in a row, with markers around each line."""

    def __init__(self, texts: list[str], candidates: Candidates) -> None:
        self.tokens: list[str] = []
        self.places: list[tuple[int, int, int]] = []  # the text, and the span in it
        self.editable: list[int] = []
        ids: list[int] = []
        cut: dict[str, list[tuple[Piece, int]]] = {}
        lexicon = candidates.lexicon

        def mark(marker: int) -> None:
            ids.append(marker)
            self.tokens.append(".")
            self.places.append((-1, 0, 0))

        for row, text in enumerate(texts):
            offset = 0
            for line in text.replace("\r", "\n").split("\n"):
                mark(BOS_ID)
                for match in CHUNK.finditer(line):
                    chunk, at = match[0], offset + match.start()
                    if chunk not in cut:
                        cut[chunk] = [
                            (p, lexicon.id_of(p.token)) for p in cut_chunk(chunk, lexicon)
                        ]
                    for (start, end, token, editable), word_id in cut[chunk]:
                        if editable:
                            self.editable.append(len(ids))
                        ids.append(word_id)
                        self.tokens.append(token)
                        self.places.append((row, at + start, at + end))
                mark(EOS_ID)
                offset += len(line) + 1
        self.ids = np.column_stack([ids, np.full(len(ids), _NONE)]).astype(np.int32)


@dataclass(frozen=True)
class _Options:
    """A row per candidate, in the order of their positions."""

    positions: Array
    replaced: Array  # how many typed words it stands for
    ids: Array  # two columns
    costs: Floats
    spellings: Array


def _options(batch: _Tokens, texts: list[str], candidates: Candidates) -> _Options:
    tokens, id_of = batch.tokens, candidates.lexicon.id_of
    found = candidates.of({tokens[i].lower() for i in batch.editable})
    table: list[tuple[int, int, int, float, str]] = []
    runs: dict[str, tuple[int, int]] = {}

    def add(typed: str, replaced: int, options: list[Candidate]) -> tuple[int, int]:
        for spelling, cost in options:
            first, _, second = in_style_of(typed, spelling).partition(" ")
            table.append(
                (replaced, id_of(first), id_of(second) if second else _NONE, cost, spelling)
            )
        return len(table) - len(options), len(options)

    chosen, editable = [], set(batch.editable)
    for i in batch.editable:
        token = tokens[i]
        if token not in runs:
            runs[token] = add(token, 1, found[token.lower()])
        # A capital says less at the start of a sentence.
        is_capitalized = token[0].isupper() and not token.isupper()
        capital = is_capitalized * (1 if tokens[i - 1] in _SENTENCE_STARTS else 2)
        chosen.append((i, *runs[token], capital))
        if i + 1 in editable and (
            joined := candidates.joining(token.lower(), tokens[i + 1].lower())
        ):
            row, _, end = batch.places[i]
            if texts[row][end : batch.places[i + 1][1]] == " ":
                chosen.append((i, *add(token, 2, [joined]), capital))
    positions, firsts, sizes, capitals = np.array(chosen, np.int64).reshape(-1, 4).T
    rows = np.arange(sizes.sum()) + np.repeat(firsts - offsets_of(sizes)[:-1], sizes)
    numbers = np.array([row[:4] for row in table]).reshape(-1, 4)[rows]
    return _Options(
        np.repeat(positions, sizes),
        numbers[:, 0].astype(np.int64),
        numbers[:, 1:3].astype(np.int32),
        numbers[:, 3] + np.repeat(np.take(NAME_COSTS, capitals), sizes),
        np.array([row[4] for row in table], object)[rows],
    )


def _gains(model: StoredModel, ids: Array, options: _Options, rows: Array) -> Floats:
    """The log10 odds of each of these candidates against what was typed."""
    width = min(model.order - 1, _WIDEST_CONTEXT)
    padding = np.full(width + 2, BOUNDARY_ID, np.int32)
    stream = np.concatenate([padding, ids[ids != _NONE], padding])
    starts = offsets_of((ids != _NONE).sum(axis=1))[options.positions[rows]] + len(padding)
    replaced = options.replaced[rows]
    # The typed words are scored like a candidate, once for all candidates of the same span.
    spans, owners = np.unique(starts * 2 + replaced - 1, return_inverse=True)
    typed = np.column_stack(
        [stream[spans // 2], np.where(spans % 2, stream[spans // 2 + 1], _NONE)]
    )
    starts, replaced = np.r_[starts, spans // 2], np.r_[replaced, spans % 2 + 1]
    steps = np.arange(width)
    windows = np.column_stack(
        [
            np.full(len(starts), BOUNDARY_ID, np.int32),
            stream[starts[:, None] - width + steps],
            np.concatenate([options.ids[rows], typed]),
            stream[(starts + replaced)[:, None] + steps],
        ]
    )
    present = windows != _NONE
    values = np.zeros(windows.shape)
    values[present] = model.lookup.walk(windows[present])[0]
    is_scored = (windows != BOS_ID) & (windows != BOUNDARY_ID)
    scores = np.where(is_scored, np.maximum(values, _LOWEST_LOG10), 0)[:, width + 1 :].sum(axis=1)
    return LM_WEIGHT * (scores[: len(rows)] - scores[len(rows) :][owners]) - options.costs[rows]  # type: ignore[no-any-return]


def find_changes(model: StoredModel, texts: list[str], alternatives: int = 1) -> list[list[Change]]:
    """For each text, its changes from left to right."""
    if not model.tokenizer.yields_words:
        raise ModelError("Spelling needs a vocabulary of words. Ingest with --tokenizer words.")
    candidates = model.derive(Candidates)
    batch = _Tokens(texts, candidates)
    changes: list[list[Change]] = [[] for _ in texts]
    if batch.editable:
        for position, last, corrections in _decide(
            model, batch, _options(batch, texts, candidates)
        ):
            (row, start, _), end = batch.places[position], batch.places[last][2]
            styled = [
                (in_style_of(texts[row][start:end], s), p) for s, p in corrections[:alternatives]
            ]
            changes[row].append(Change(start, end, styled))
    return [sorted(some) for some in changes]


def _decide(
    model: StoredModel, batch: _Tokens, options: _Options
) -> Iterator[tuple[int, int, list[tuple[str, float]]]]:
    ids, positions = batch.ids, options.positions
    lasts = positions + options.replaced - 1
    settled, due = np.zeros(len(ids), bool), np.ones(len(ids), bool)
    for _ in range(_ROUNDS):
        rows = np.flatnonzero(due[positions] & ~settled[positions] & ~settled[lasts])
        if not len(rows):
            return
        gains = _gains(model, ids, options, rows)
        best = np.zeros(len(ids))
        np.maximum.at(best, positions[rows], gains)
        clearest = np.flatnonzero((best > 0) & (best == maximum_filter1d(best, 5)))
        cuts = np.searchsorted(positions[rows], np.r_[clearest, clearest + 1]).reshape(2, -1)
        for position, first, end in zip(clearest.tolist(), *cuts.tolist(), strict=True):
            ranked = first + np.argsort(-gains[first:end], kind="stable")
            winner = rows[ranked[0]]
            last = int(lasts[winner])
            if settled[position : last + 1].any():
                continue
            ranked = ranked[lasts[rows[ranked]] == last]
            odds = 10 ** (gains[ranked] - best[position])
            probs = odds / (odds.sum() + 10 ** -best[position])
            yield (
                position,
                last,
                list(zip(options.spellings[rows[ranked]], probs.tolist(), strict=True)),
            )
            ids[last], settled[position : last + 1] = _NONE, True
            ids[position] = options.ids[winner]
        due = maximum_filter1d(best, 2 * _WIDEST_CONTEXT + 1) > 0


def corrected(text: str, changes: list[Change]) -> str:
    parts, done = [], 0
    for start, end, corrections in changes:
        parts += [text[done:start], corrections[0][0]]
        done = end
    return "".join([*parts, text[done:]])
