"""The array stages against plain Python, both interpreted and compiled."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lmstore.ngrams import union
from lmstore.ngrams.trie import Level, context_blocks, row_blocks, unigram_level, word_columns
from lmstore.runtime.arrays import offsets_of, repeated
from lmstore.runtime.budget import Budget
from lmstore.runtime.workspace import Workspace
from lmstore.smoothing.grouping import group_by_statistics

WORDS = 6
FAMILIES = st.lists(
    st.lists(st.sampled_from([0, 1, 1, 1, 2, 3, 5, 6, 126, 127, 128, 2**40]), max_size=12),
    min_size=1,
    max_size=30,
)
SENTENCES = st.lists(st.lists(st.integers(0, WORDS - 1), min_size=1, max_size=5), min_size=1)


@pytest.fixture(autouse=True, params=["never", "always"])
def jit(request, monkeypatch):
    monkeypatch.setenv("LMSTORE_JIT", request.param)


@given(FAMILIES)
def test_repeated(families):
    sizes, values = np.array(list(map(len, families))), np.arange(len(families), dtype=np.int32)
    assert repeated(values, offsets_of(sizes)).tolist() == np.repeat(values, sizes).tolist()


@given(FAMILIES, st.integers(0, 30))
def test_a_group_has_one_set_of_statistics(families, wholes):
    def statistics(context):
        counts = families[context]
        tallies = [counts.count(r) for r in range(1, 6)]
        return sum(counts), sum(map(bool, counts)), tallies, context < wholes

    counts = np.array([count for family in families for count in family], np.int64)
    starts = offsets_of(np.array(list(map(len, families))))
    groups = group_by_statistics(counts, starts, None, range(wholes), all_differ=False)
    for context, group in enumerate(groups.of_contexts):
        assert statistics(context) == statistics(groups.contexts[group])
    assert groups.row_counts[groups.of_rows].tolist() == counts.tolist()
    assert (groups.row_contexts[groups.of_rows] == repeated(groups.of_contexts, starts)).all()


def trie_of(sentences):
    """Levels over the sentences' own words, those words, and the counts by n-gram."""
    counts = Counter(
        tuple(s[i : i + n]) for s in sentences for n in (1, 2, 3) for i in range(len(s) - n + 1)
    )
    orders = [sorted(gram for gram in counts if len(gram) == n) for n in (1, 2, 3)]
    words = [word for (word,) in orders[0]]
    levels = [unigram_level(len(words), np.array([counts[g] for g in orders[0]], np.int32))]
    for contexts, grams in pairwise(orders):
        sizes = np.array([sum(g[:-1] == context for g in grams) for context in contexts], int)
        columns = [words.index(g[-1]) for g in grams], offsets_of(sizes), map(counts.get, grams)
        levels.append(Level(*(np.array(list(column), np.int32) for column in columns)))
    return levels, np.array(words, np.int32), counts


@given(SENTENCES, SENTENCES)
def test_a_union_in_small_blocks_adds_the_counts(tmp_path, monkeypatch, first, second):
    monkeypatch.setattr(union, "row_blocks", lambda length: row_blocks(length, 3))
    monkeypatch.setattr(union, "context_blocks", lambda *given: context_blocks(*given, 3))
    tries, ids, counts = zip(trie_of(first), trie_of(second), strict=True)
    levels = union.unite_levels(tries, list(ids), WORDS, Workspace(Budget.of("768MB"), tmp_path))
    found = [
        (gram, count)
        for n, level in enumerate(levels, 1)
        for rows in row_blocks(len(level), 4)
        for *gram, count in zip(*word_columns(levels[:n], rows), level.counts[rows], strict=True)
        if count
    ]
    expected = [(list(gram), count) for gram, count in (counts[0] + counts[1]).items()]
    assert found == sorted(expected, key=lambda pair: (len(pair[0]), pair[0]))
