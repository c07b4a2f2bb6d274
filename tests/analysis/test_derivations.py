"""Each printed expression gives the printed value, which is the lookup's.

`test_methods.py` holds this for every method, with and without a cut-off.
"""

import random
import re

import pytest
from support import CATS, checked_derivation, evaluate, random_sentences

import lmstore

SENTENCES = random_sentences(1, 150, 12)
# Every word follows `w0`, and `w1` is followed only by `</s>`, often: Katz's two special cases.
DENSE = ["w0 w0", "w0 <unk>", *["w0 w1"] * 7]


def queries(count):
    rng = random.Random(0)
    words = ["w0", "w0", "w1", "w1", "w2", "w5", "w11", "never", "</s>"]
    yield f"p(<s> {SENTENCES[0]} </s>)"
    for _ in range(count):
        yield f"p({rng.choice(['', '<s>'])} {' '.join(rng.choices(words, k=8))})"


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("derivations")
    whole, dense = (
        lmstore.ingest(text, folder / f"{name}.duckdb", order=3, tokenizer="whitespace")
        for name, text in (("whole", SENTENCES), ("dense", DENSE))
    )
    return {"whole": whole, "dense": dense}


def test_the_special_cases_of_katz(stores):
    lm = stores["dense"].fit("katz", "katz", order=2)
    notes = " ".join(step.note for step in checked_derivation(lm, "p(w0 w0 w1 </s> w1 w0)").steps)
    assert "Every word was seen" in notes
    assert "one extra event" in notes


def test_a_parameter_near_one_keeps_its_digits(stores):
    lm = stores["dense"].fit("sure", "jelinek-mercer", param={"lambda": 0.99999987654321})
    checked_derivation(lm, "p(w0 | w1)")


@pytest.mark.parametrize("kind", ["arpa", "mixed", "pruned"])
def test_models_without_a_formula(stores, tmp_path, kind):
    whole, path = stores["whole"], tmp_path / "lm.duckdb"
    if kind == "arpa":
        whole.export(tmp_path / "lm.arpa")
        lm = lmstore.import_file(tmp_path / "lm.arpa", path).model()
    elif kind == "mixed":
        lm = lmstore.mix([whole, stores["dense"]], path).model()
    else:
        lm = whole.prune("pruned", counts=[0, 1, 1])
    assert lm.method == kind
    legends = [checked_derivation(lm, query).legend for query in queries(3)]
    assert {"log10_prob(h w)", "log10_backoff(h)"} <= set().union(*legends)


@pytest.mark.parametrize(
    ("model", "query", "formula", "arithmetic"),
    [
        ("laplace", "p(cat | the)", "(c(the cat) + 1) / (c(the) + V)", "(2 + 1) / (2 + 8)"),
        ("laplace", "p(cat | never)", "(c(<unk> cat) + 1) / (c(<unk>) + V)", "(0 + 1) / (0 + 8)"),
        ("mle", "p(sat | cat)", "c(cat sat) / c(cat)", "1 / 2"),
        ("mle", "p(cat)", "c(cat) / N", "2 / 12"),
    ],
)
def test_the_textbooks_terms(cats, model, query, formula, arithmetic):
    [step] = [step for step in cats.model(model).explain(query).steps if step.used]
    assert [(e.formula, e.arithmetic) for e in step.equations] == [(formula, arithmetic)]


def test_continuation_counts_are_named_on_their_row(cats):
    top, lower = cats.model().explain("cat", "the").steps
    assert (top.continuation, top.count, lower.continuation, lower.count) == (False, 2, True, 1)
    assert top.equations[0].formula.endswith("* p_cont(cat)")
    assert "c_cont(cat)" in lower.equations[0].formula
    assert "continuation" in lower.note


def test_words_that_look_like_symbols_stay_words(make):
    lm = make(["h w V", *CATS], order=2, smoothing="laplace").model()
    assert lm.explain("h", "V").steps[0].equations[0].formula == "(c(V h) + 1) / (c(V) + V)"


def test_the_command_prints_sums_that_hold(cli, cats):
    text = cli("query", "p(<s> the dog sat </s>)", "--explain", "--db", cats.path).out
    sums = re.findall(r"^(?: +|product )= (.*) = ([^,\n]*)", text.replace(", log10 =", ","), re.M)
    assert len(sums) == 4 * 2 * 2 + 1  # factors, orders, equations; and the product
    for arithmetic, value in sums:
        assert evaluate(arithmetic) == pytest.approx(float(value), rel=3e-5)
