"""The square table of bigrams."""

import pandas as pd
import pytest

import lmstore

WORDS = "<s> The cat the sat </s>"
COUNTS = pd.DataFrame(
    [[2, 0, 0, 0], [0, 2, 0, 0], [0, 0, 1, 0], [0, 0, 0, 2]],
    index=["<s>", "the", "cat", "sat"],
    columns=["the", "cat", "sat", "</s>"],
)
TOTALS = pd.Series([3, 2, 2, 2], COUNTS.index)


def test_counts_and_probabilities_with_their_zeros(cats):
    assert cats.model().bigrams(WORDS, counts=True).equals(COUNTS)
    for name, expected in (
        ("mle", COUNTS.div(TOTALS, axis=0)),
        ("laplace", (COUNTS + 1).div(TOTALS + 8, axis=0)),
    ):
        pd.testing.assert_frame_equal(cats.model(name).bigrams(WORDS), expected)


def test_unknown_words_share_a_row(cats, cli):
    result = cli("bigrams", "cat yak gnu", "--counts", "--db", cats.path, "--format", "jsonl")
    assert result.rows == [{"first word": w, "cat": 0, "<unk>": 0} for w in ("cat", "<unk>")]
    assert "['yak', 'gnu']" in result.err


@pytest.mark.parametrize("words", ["", " ".join(f"w{i}" for i in range(51))])
def test_no_words_or_too_many(cats, words):
    with pytest.raises(lmstore.UsageError, match="1 to 50"):
        cats.model().bigrams(words)
