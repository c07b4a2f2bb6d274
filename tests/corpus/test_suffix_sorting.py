import numpy as np
import pytest

from lmstore.corpus import doubling, suffix_sorting
from lmstore.runtime.budget import Budget
from lmstore.runtime.workspace import Workspace
from lmstore.text.symbols import EOS_ID


def repetitive(rng):
    """A phrase over and over, with a flaw, then one word over and over."""
    phrase = rng.choice([EOS_ID, 3, 4, 5], rng.integers(1, 70), p=[0.01, 0.8, 0.1, 0.09])
    tokens = np.tile(phrase, rng.integers(1, 14))
    tokens[rng.integers(len(tokens))] = 4
    return np.r_[tokens, np.full(rng.choice([0, 0, 600]), 3), EOS_ID].astype(np.int32)


@pytest.mark.parametrize("words", [6, 2**16])
def test_suffixes_are_in_order_on_repeated_text(words, tmp_path, monkeypatch):
    monkeypatch.setattr(suffix_sorting, "_BATCH", 64)
    monkeypatch.setattr(doubling, "_BLOCK", 100)
    rng = np.random.default_rng(words)
    for _ in range(8):
        ids = (tokens := repetitive(rng)).tolist()
        suffixes, buckets = suffix_sorting.sort_suffixes(
            tokens, words, Workspace(Budget.of(), tmp_path)
        )
        expected = sorted(range(len(ids)), key=lambda i, ids=ids: ids[i : ids.index(EOS_ID, i) + 1])
        assert suffixes.tolist() == expected
        assert np.diff(buckets).tolist() == np.bincount(tokens, minlength=words).tolist()
