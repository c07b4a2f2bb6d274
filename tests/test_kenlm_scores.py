"""Scores equal KenLM's, with no need for KenLM here.

`kenlm_scores.tsv` has, for each token of examples/held_out.txt and examples/documents.jsonl, what
`kenlm.Model.full_scores` gave for `lmplz -o N --discount_fallback < examples/corpus.txt` (0.3.0).
"""

import pandas as pd
import pytest
from support import EXAMPLE, LOOKUPS, ROOT

EXPECTED = pd.read_csv(ROOT / "tests" / "kenlm_scores.tsv", sep="\t", quoting=3, na_filter=False)


@pytest.mark.parametrize("order", [2, 5])
def test_every_token(make, order):
    store = make(EXAMPLE, order=order)
    texts = EXPECTED.groupby("row").token.agg(" ".join)
    for way in LOOKUPS:
        found = store.model(lookup=way).score_tokens(texts)
        assert found.token.tolist() == EXPECTED.token.tolist()
        assert found.oov.tolist() == EXPECTED.oov.tolist()
        assert found.ngram_length.tolist() == EXPECTED[f"length_{order}"].tolist()
        expected = EXPECTED[f"log10_prob_{order}"].tolist()
        assert found.log10_prob.tolist() == pytest.approx(expected, abs=1e-5)
