"""Remembering each chunk's ids between batches changes no score."""

from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import EXAMPLE

import lmstore
from lmstore.text import sentences

LINES = EXAMPLE.read_text().splitlines()
PARTS = [
    "I",
    "like",
    "to",
    "word.",
    "<s>",
    "</s>",
    "<unk>",
    "Größe",
    "字",
    "a" * 40,
    " ",
    " ",
    "\n",
]
TEXTS = st.none() | st.lists(st.sampled_from(PARTS) | st.text(st.characters(codec="utf-8"))).map(
    "".join
)


@pytest.fixture(scope="module", params=["words", "whitespace", "chars"])
def store(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("known") / "lm.duckdb"
    return lmstore.ingest(LINES, path, order=3, tokenizer=request.param)


def spelled(lm, texts):
    """`signals` needs each unknown word's spelling, so nothing is remembered for it."""
    return lm.score(texts, signals=True).iloc[:, :4]


@settings(max_examples=40)
@given(st.lists(st.lists(TEXTS, max_size=4), max_size=4))
def test_a_memory_that_keeps_filling_up(store, batches):
    lm = store.model(lookup="index")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sentences, "USUAL_CHUNKS", 3)
        patch.setattr(sentences, "_USUAL_BYTES", 30)
        for texts in batches:
            assert lm.score(texts).equals(spelled(lm, texts))


def test_threads_do_not_mix_their_chunks(store):
    lm = store.model(lookup="index")
    batches = [[f"{line} new{i}" for line in LINES[i:] * 20] for i in range(24)]
    with ThreadPoolExecutor(4) as pool:
        for texts, found in zip(batches, pool.map(lm.score, batches), strict=True):
            assert found.equals(spelled(lm, texts))


def test_sql_keeps_the_order_of_rows_that_threads_share(store):
    texts = [f"{line} {LINES[i % 7]} " * 3 if i % 9 else None for i, line in enumerate(LINES * 60)]
    found = store.sql("FROM lm_score_table('t', 'text')", tables={"t": pa.table({"text": texts})})
    expected = spelled(store.model(), texts)
    pd.testing.assert_frame_equal(found[expected.columns], expected, check_dtype=False)


def test_a_model_of_characters_that_has_no_space(make):
    lm = make(["ab", "ba"], tokenizer="chars").model(lookup="index")
    texts = ["<s>?a b"]
    assert lm.score(texts).equals(spelled(lm, texts))


def test_each_result_is_its_own(cats):
    first = cats.model().score(["the cat"])
    first.columns.name, first.loc[0, "tokens"] = "changed", 99
    second = cats.model().score(["the cat"])
    assert (first.tokens[0], second.tokens[0], second.columns.name) == (99, 3, None)
