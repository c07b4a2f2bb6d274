"""Questions that the counts alone answer."""

import pytest

import lmstore

SENTENCES = ["as big as a house", "as red as a rose", "as red as a * b", "as red as a", "2*3 a"]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("counts") / "lm.duckdb"
    return lmstore.ingest(SENTENCES, path, tokenizer="whitespace")


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("as * as a *", 3),
        ("as * as a \\*", 1),
        ("\\* *", 1),
        ("as * as a </s>", 1),
        ("<s> *", 5),
        ("*", 22),
        ("2*3 *", 1),
        ("never *", 0),
    ],
)
def test_a_star_matches_any_word(store, pattern, expected):
    assert store.query(f"count({pattern})").rows == [(expected,)]


def test_a_pattern_past_the_order_is_refused(store):
    with pytest.raises(lmstore.UsageError, match="up to 5 tokens"):
        store.query("count(as * as a * *)")


def test_pairs_that_avoid_each_other_come_last(make):
    store = make(["the a the b the c the d"] * 50 + ["the the", "new york", "new york"], order=2)
    ranked = store.sql("FROM collocations ORDER BY log_likelihood DESC")
    assert ranked.iloc[-1].tolist()[:2] == ["the", "the"]
    assert ((ranked.log_likelihood > 0) == (ranked.pmi > 0)).all()
