"""Reference values from other tools, on public data that is not in the repository."""

import pytest
from support import LOOKUPS

import lmstore


def test_kenlms_perplexities_on_wikitext(wikitext, make):
    store = make(wikitext / "train.txt", order=5)
    found = store.compare(wikitext / "test.txt", orders=[2, 3, 5]).sort_values("order")
    assert found.perplexity.tolist() == pytest.approx([269.857, 230.886, 224.812], rel=1e-4)
    assert set(found.tokens) == {244_102}
    assert store.model().perplexity(wikitext / "test.txt", adapt=True).perplexity < 132


@pytest.mark.parametrize("lookup", LOOKUPS)
def test_other_tools_arpa_files(data, tmp_path, lookup):
    def load(name):
        return lmstore.import_file(data / "arpa" / name, tmp_path / f"{name}.duckdb").model(
            lookup=lookup
        )

    found = load("earnest.arpa").perplexity(data / "arpa" / "earnest.txt")
    assert (round(found.perplexity, 4), found.tokens) == (2.3054, 19_585)
    for name in ("kaldi-input.arpa", "kaldi-missing_backoffs.arpa"):
        assert load(name).score_sentence("a b") == pytest.approx(-1.89388, abs=1e-5)
    assert load("sphinx-100.lm.gz").log10_prob("huggins", "david") == pytest.approx(-0.0361)
