import logging
import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import EXAMPLE, LOOKUPS, random_sentences

import lmstore

TEXTS = ["the cat sat", "", None, "a zebra sat\nthe cat", " \n", "the <unk> ran"]


@pytest.fixture(params=LOOKUPS)
def lm(request, cats):
    return cats.model(lookup=request.param)


def test_rows_stay_aligned(lm):
    scores = lm.score(TEXTS)
    assert list(scores) == ["log10_prob", "tokens", "oovs", "perplexity"]
    assert scores.tokens.tolist() == [4, 0, 0, 7, 0, 4]
    assert scores.oovs.tolist() == [0, 0, 0, 1, 0, 1]
    assert scores.log10_prob.tolist() == pytest.approx(
        [lm.score_sentence(t) for t in TEXTS], nan_ok=True
    )
    assert scores.log10_prob[3] == pytest.approx(
        lm.score(["a zebra sat", "the cat"]).log10_prob.sum()
    )
    assert scores.perplexity.isna().tolist() == [False, True, True, False, True, False]


@pytest.mark.parametrize(
    "convert",
    [
        tuple,
        iter,
        pd.Series,
        pa.array,
        lambda t: pa.chunked_array([t[:2], t[2:]]),
        lambda t: np.array(t, object),
        lambda t: pd.Series(t, dtype="category"),
        lambda t: pd.DataFrame({"id": range(6), "Text": t}),
        lambda t: pa.table({"body": t}),
    ],
)
def test_kinds_of_input(lm, convert):
    assert lm.score(convert(TEXTS)).equals(lm.score(TEXTS))


def test_a_series_keeps_its_index(lm):
    assert lm.score(pd.Series(["a", float("nan")], index=["x", "y"])).index.tolist() == ["x", "y"]


def test_no_input(lm):
    assert len(lm.score([])) == len(lm.score_tokens([""])) == len(lm.score(pd.Series([]))) == 0
    with pytest.raises(lmstore.InputError, match="no text"):
        lm.perplexity(["", None])


@pytest.mark.parametrize("texts", [[1.5], 7, b"bytes", {"a": "b"}, ["\ud800"]])
def test_what_is_not_text_is_refused(lm, texts):
    with pytest.raises(lmstore.LmstoreError):
        lm.score(texts)


def test_a_sentence_must_be_a_string(lm):
    for wrong in ([1], "\ud800"):
        with pytest.raises(lmstore.LmstoreError):
            lm.score_sentence(wrong)


def test_tokens_and_perplexity(lm):
    tokens = lm.score_tokens(["", "The zebra sat"])
    assert tokens.token.tolist() == ["the", "zebra", "sat", "</s>"]
    assert tokens.row.tolist() == [1] * 4
    assert tokens.ngram_length.tolist() == [2, 1, 1, 2]
    assert tokens.oov.tolist() == [False, True, False, False]
    result = lm.perplexity(["", "The zebra sat"])
    assert (result.tokens, result.oovs, result.sentences) == (4, 1, 1)
    assert result.perplexity == pytest.approx(10 ** -tokens.log10_prob.mean())
    assert result.perplexity_without_oov == pytest.approx(
        10 ** -tokens.log10_prob[~tokens.oov].mean()
    )


def test_mle_gives_minus_infinity(cats):
    assert cats.model("mle").perplexity(["the dog"]).perplexity == math.inf


def test_only_the_end_of_a_long_history_matters(example):
    lm = example.model()
    assert lm.prob("word", "x y z like to write this") == lm.prob("word", "like to write this")
    assert lm.log10_prob("this word", "to write") == pytest.approx(
        lm.log10_prob("this", "to write") + lm.log10_prob("word", "to write this")
    )


def test_a_batch_takes_a_fixed_number_of_queries(example, caplog):
    lm = example.model(lookup="sql")
    with caplog.at_level(logging.DEBUG, "lmstore.sql"):
        lm.score(EXAMPLE.read_text().splitlines() * 50)
    assert len(caplog.records) == 2


def test_input_is_streamed(example):
    taken = []
    endless = (taken.append(1) or "a word " * 100 for _ in iter(int, 1))
    assert len(next(example.model(lookup="index").score_batches(endless)))
    assert len(taken) < 20_000


def test_long_input_gives_the_same_by_both_paths(make):
    store = make(random_sentences(1, 3000, words=300), order=5)
    texts = [*random_sentences(1, 2000, words=320), " ".join(random_sentences(1, 500, words=300))]
    by_sql, by_index = (store.model(lookup=way).score_tokens(texts) for way in LOOKUPS)
    assert by_sql.equals(by_index)
    assert set(by_sql.ngram_length) == {1, 2, 3, 4, 5}


def test_the_kenlm_view(lm):
    view = lm.as_kenlm()
    assert (view.order, "cat" in view, b"cat" in view, "zebra" in view) == (2, True, True, False)
    assert view.score("the cat") == pytest.approx(lm.score_sentence("the cat"))
    tokens = lm.score_tokens(["the zebra"])
    expected = tokens[["log10_prob", "ngram_length", "oov"]].itertuples(index=False, name=None)
    assert list(view.full_scores("the zebra")) == list(expected)
    assert view.score("the zebra", eos=False) == pytest.approx(tokens.log10_prob[:2].sum())
    assert view.perplexity("the zebra") == pytest.approx(lm.perplexity(["the zebra"]).perplexity)
    assert view.score("") == pytest.approx(lm.log10_prob("</s>", "<s>"))
    stored = lm.store.sql(
        "SELECT log10_prob FROM probabilities_1 WHERE w1 = 'sat' AND model = 'default'"
    )
    assert view.score("sat", bos=False, eos=False) == stored.log10_prob[0]
