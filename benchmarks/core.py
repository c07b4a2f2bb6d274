"""Building and scoring the books 5-gram, against KenLM."""

import multiprocessing
from typing import Any

from harness import (
    Bench,
    command,
    duration,
    lines,
    medians,
    race,
    row,
    seconds,
    start_up_floor,
    table,
    versus,
    write,
)

_shared: dict[str, Any] = {}


def _score_half(half: int) -> list[float]:
    return list(map(_shared["kenlm"].score, _shared["texts"][half::2]))


def measure(bench: Bench) -> None:
    corpus = bench.books("train.tok")
    tokenized = (corpus, "--tokenizer", "whitespace")
    path = bench.work / "books.duckdb"
    to_arpa, to_binary = bench.lmplz("books", corpus), bench.build_binary("books")
    peer = to_arpa + to_binary
    raw = bench.ingest("raw", *sorted(corpus.parent.glob("train*.txt")), "--prose")
    indexed = bench.ingest("books", *tokenized, "--index")
    more = write(bench.work / "more.tok", lines(bench.books("test.tok"))[:20_000])
    ours, fitted, appended = medians(
        lambda: bench.ingest("books", *tokenized),
        lambda: bench.on_copy(path, "fit", "second"),
        lambda: bench.on_copy(path, "ingest", more, "--append"),
    )
    cold = seconds(lambda: command("query", "p(word | to write this)", "--db", path), 9)
    floor = start_up_floor()

    versus("Building")
    race("Text to a store, against `lmplz` + `build_binary`", ours.seconds, peer.seconds)
    race("The same, index included", indexed.seconds, peer.seconds)
    exported = command("export", bench.work / "ours.arpa", "--db", path)
    race("Text to ARPA, against `lmplz`", ours.seconds + exported.seconds, to_arpa.seconds)
    (bench.work / "ours.arpa").unlink()
    imported = command(
        "import", bench.work / "books.arpa", "--db", bench.work / "copy.duckdb", "--replace"
    )
    race("`import` of the ARPA file, against `build_binary`", imported.seconds, to_binary.seconds)

    table("Costs", "Measure", "lmstore", "Against", "Ratio")
    row(
        "Peak memory of ingest, against KenLM's",
        f"{ours.gigabytes:.2f} GB",
        f"{peer.gigabytes:.2f} GB",
        f"{ours.gigabytes / peer.gigabytes:.2f}",
    )
    size, binary = (p.stat().st_size / 1e9 for p in (path, bench.work / "books.bin"))
    row(
        "Store size, against the probing binary",
        f"{size:.2f} GB",
        f"{binary:.2f} GB",
        f"{size / binary:.2f}",
    )
    index = bench.store().index().stat().st_size / 1e9
    both = size + index
    row("The same with the index", f"{both:.2f} GB", f"{binary:.2f} GB", f"{both / binary:.2f}")
    costs = {"Cold `query` with no index, against importing duckdb and typer": (cold, floor)}
    costs["Raw books with `words` and `--prose`, against `train.tok`"] = raw.seconds, ours.seconds
    costs["`fit` of another 5-gram, against ingest"] = fitted.seconds, ours.seconds
    costs["`--append` of 1% more text, against ingest"] = appended.seconds, ours.seconds
    for name, (cost, base) in costs.items():
        row(name, duration(cost), duration(base), f"{cost / base:.2f}")
    scoring(bench)


def scoring(bench: Bench) -> None:
    texts, store, kenlm = lines(bench.books("test.tok")), bench.store(), bench.kenlm()
    lm = store.model(lookup="index")
    loop = seconds(lambda: list(map(kenlm.score, texts)), 5)
    _shared.update(kenlm=kenlm, texts=texts)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        two = seconds(lambda: pool.map(_score_half, [0, 1]), 5)
    versus("Scoring `test.tok`, against a `kenlm.Model.score` loop")
    batch = seconds(lambda: lm.score(texts), 5)
    race("`lm.score(texts)` with the index", batch, loop)
    race("The same, against KenLM in two processes", batch, two)
    race(
        "`lm.score(texts)` by SQL alone",
        seconds(lambda: store.model(lookup="sql").score(texts)),
        loop,
    )
    race(
        "`lm.score_sentence` in a loop",
        seconds(lambda: list(map(lm.score_sentence, texts)), 5),
        loop,
    )
    race("`lm.score(texts, adapt=True)`", seconds(lambda: lm.score(texts, adapt=True)), loop)
