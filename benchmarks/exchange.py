"""Pruning and mixing, and whether KenLM and IRSTLM agree about the files."""

import re
import subprocess

import numpy as np
import pandas as pd
from accuracy import kenlm_scores
from harness import Bench, lines, row, run, table

import lmstore


def measure(bench: Bench) -> None:
    small, test = bench.books("small.tok"), lines(bench.books("test.tok"))
    bench.ingest("pruning", small, "--tokenizer", "whitespace")
    store = bench.store("pruning")
    by_counts = store.prune("counts", counts=[0, 0, 1])
    by_entropy = store.prune("entropy", size=sum(store.info().models[1].ngrams))
    bench.lmplz("pruned", small, "--prune", 0, 0, 1, memory="2G")
    table("Pruning `small.tok`", "Model", "N-grams", "Perplexity on `test.tok`")
    for name, info in zip(
        ("Unpruned", "`--counts 0,0,1`", "`--size`, by entropy"), store.info().models, strict=True
    ):
        row(
            name,
            f"{sum(info.ngrams):,}",
            f"{store.model(info.model).perplexity(test).perplexity:.4f}",
        )
    row(
        "`lmplz --prune 0 0 1`",
        "",
        f"{10 ** -kenlm_scores(bench.kenlm('pruned'), test).mean():.4f}",
    )

    sizes(bench, store)
    _cutoffs(bench, store, test)

    wiki = bench.store("wiki", bench.wikitext("train"), "--tokenizer", "whitespace")
    joined = [bench.books("dev.tok"), bench.wikitext("dev")]
    mixed = lmstore.mix(
        [bench.store(), wiki], bench.work / "copy.duckdb", tune=joined, replace=True
    )
    report = mixed.info().models[0].mixture
    table(
        "Mixing, over the union of the vocabularies",
        "Model",
        "Weight",
        "Perplexity on the joined dev sets",
    )
    for name, weight, value in zip(
        ("Books", "WikiText-2"), report["weights"], report["part_perplexities"], strict=True
    ):
        row(name, f"{weight:.3f}", f"{value:,.1f}")
    row("The exact mixture", "", f"{report['exact_perplexity']:.1f}")
    row("The merged backoff model", "", f"{report['perplexity']:.1f}")

    table("Other tools on the same ARPA file", "File", "Result")
    smaller = lmstore.mix([store, wiki], bench.work / "copy.duckdb", replace=True).model()
    exports = {
        "plain": store.model(),
        "pruned by counts": by_counts,
        "pruned by entropy": by_entropy,
        "mixed": smaller,
    }
    for name, lm in exports.items():
        lm.store.export(bench.work / "export.arpa", model=lm.name)
        gap = np.abs(
            lm.score_tokens(test[:20_000]).log10_prob
            - kenlm_scores(bench.kenlm("export"), test[:20_000])
        )
        row(f"Our export, {name}", f"KenLM differs by at most {gap.max():.1e} per token")
    _irstlm(bench, lines(small)[:20_000], test[:2000])


def _cutoffs(bench: Bench, store: lmstore.Store, test: list[str]) -> None:
    table(
        "Counts of `small.tok` with a cut-off: perplexity on `test.tok`",
        "Dropped, per order",
        "By `import`",
        "By `prune --counts`",
    )
    store.export(path := bench.work / "counts.parquet")
    counts = pd.read_parquet(path)
    for limits in ([0, 0, 1], [0, 1, 2], [0, 40]):
        counts[counts["count"] > np.take(limits, counts.n - 1, mode="clip")].to_parquet(path)
        imported = lmstore.import_file(path, bench.work / "copy.duckdb", replace=True).model()
        name = ",".join(map(str, limits))
        models = imported, store.prune(name, counts=limits)
        row(f"`{name}`", *(f"{lm.perplexity(test).perplexity:.4f}" for lm in models))


def _irstlm(bench: Bench, train: list[str], test: list[str]) -> None:
    for name, texts in (("irst.train", train), ("irst.test", test)):
        (bench.work / name).write_text("".join(f"<s> {text} </s>\n" for text in texts), "utf-8")

    def irstlm(*arguments: str) -> str:
        return subprocess.run(
            ["irstlm", *arguments], cwd=bench.work, capture_output=True, text=True, check=True
        ).stdout

    irstlm("tlm", "-tr=irst.train", "-n=3", "-lm=wb", "-o=irst.arpa")
    store = lmstore.import_file(bench.work / "irst.arpa", bench.work / "copy.duckdb", replace=True)
    # With one word beyond its vocabulary, IRSTLM adds no penalty for OOVs.
    said = irstlm(
        "compile-lm", "irst.arpa", "--eval=irst.test", f"--dub={store.info().vocabulary + 1}"
    )
    ours = store.model().perplexity(test).perplexity
    row(
        "Written by IRSTLM",
        f"perplexity {ours:.2f}; IRSTLM says {re.search(r' PP=([0-9.]+)', said)[1]}",
    )


def sizes(bench: Bench, store: lmstore.Store) -> None:
    own, arpa, binary = (bench.work / f"shipped.{kind}" for kind in ("duckdb", "arpa", "bin"))
    own.unlink(missing_ok=True)
    for path in (own, arpa):
        store.export(path, model="counts")
    table("The model of `--counts 0,0,1` as a file", "File", "Size")
    row("A store of its own", f"{own.stat().st_size / 1e6:.1f} MB")
    for kind in ("probing", "trie", "-q 8 -b 8 -a 22 trie"):
        run("build_binary", *kind.split(), arpa, binary)
        row(f"KenLM's `{kind}`", f"{binary.stat().st_size / 1e6:.1f} MB")
