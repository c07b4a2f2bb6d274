"""In Python, a text may be the list of its tokens."""

import math

import pandas as pd
import pyarrow as pa
import pytest
from support import CATS, LOOKUPS, contents

import lmstore

LISTS = [["the", "cat"], [], None, ["a", "dog", "sat"]]
TEXTS = ["the cat", "", None, "a dog sat"]


@pytest.mark.parametrize(
    "convert",
    [
        list,
        iter,
        pd.Series,
        pa.array,
        lambda t: pa.array([["x"], *t])[1:],
        lambda t: pa.chunked_array([t[:1], t[1:]]),
    ],
)
def test_lists_score_as_their_texts(cats, convert):
    assert cats.model().score(convert(LISTS)).equals(cats.model().score(TEXTS))


@pytest.mark.parametrize("lookup", LOOKUPS)
def test_tokens_are_taken_as_they_are(cats, lookup):
    lm = cats.model(lookup=lookup)
    assert lm.score_tokens([["The", "cat sat", "cat"]]).token.tolist() == [
        "The",
        "cat␠sat",
        "cat",
        "</s>",
    ]
    assert lm.score_sentence(["The", "cat"]) == pytest.approx(lm.score_sentence("zebra cat"))
    assert lm.prob(["sat"], ("the", "cat")) == lm.prob("sat", "the cat")
    assert math.isnan(lm.score_sentence([]))


def test_a_store_of_lists_splits_later_text_at_white_space(make, tmp_path):
    store = lmstore.ingest((line.title().split() for line in CATS), tmp_path / "a.duckdb", order=3)
    assert contents(store) == contents(make([line.title() for line in CATS]))
    assert store.info().tokenizer == "whitespace"


@pytest.mark.parametrize(
    "texts", [[["a"], "b c"], ["b c", ["a"]], [["a", None]], [["a", ""]], [[1, 2]]]
)
def test_what_is_not_tokens_is_refused(cats, texts):
    with pytest.raises(lmstore.UsageError):
        cats.model().score(texts)
