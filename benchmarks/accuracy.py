"""lmstore's numbers against KenLM's, token by token."""

from pathlib import Path

import numpy as np
from harness import Bench, lines, row, table

import lmstore


def kenlm_scores(model: object, texts: list[str]) -> np.ndarray:
    return np.array([score for text in texts for score, _, _ in model.full_scores(text)])


def renamed(source: Path, target: Path) -> Path:
    """`lmplz` refuses a literal <unk> and counts blank lines, so both tools get neither."""
    target.write_text("\n".join(lines(source)).replace("<unk>", "<rare>") + "\n", "utf-8")
    return target


def measure(bench: Bench) -> None:
    table(
        "Agreement with KenLM",
        "Training text",
        "Order",
        "lmstore",
        "KenLM",
        "OOVs",
        "Largest log10 difference: SQL",
        "index",
    )
    wiki = [
        renamed(bench.wikitext(part), bench.work / f"wiki.{part}") for part in ("train", "test")
    ]
    cases = [("books", bench.books("train.tok"), bench.books("test.tok"), 5)]
    cases += [("small", bench.books("small.tok"), bench.books("test.tok"), 5)]
    cases += [(f"wiki{order}", *wiki, order) for order in (2, 3, 5)]
    for name, train, test, order in cases:
        if name != "books":
            bench.lmplz(name, train, "--discount_fallback", order=order, memory="2G")
        texts = lines(test)
        expected = kenlm_scores(bench.kenlm(name), texts)
        store: lmstore.Store = bench.store(
            name, train, "--tokenizer", "whitespace", "--order", order
        )
        found = [store.model(lookup=way).score_tokens(texts) for way in ("sql", "index")]
        perplexities = (f"{10 ** -values.mean():.5f}" for values in (found[0].log10_prob, expected))
        gaps = (f"{np.abs(f.log10_prob - expected).max():.1e}" for f in found)
        row(f"`{train.name}`", order, *perplexities, f"{found[0].oov.sum():,}", *gaps)
