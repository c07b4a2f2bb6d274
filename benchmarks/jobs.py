"""The commands that work on a whole store: on 40 sentences, WikiText-2, and ten times that."""

from pathlib import Path
from typing import Any

from accuracy import renamed
from curation import spiece
from harness import (
    EXAMPLE,
    Bench,
    Usage,
    duration,
    growth,
    lines,
    row,
    run,
    table,
    versus_cell,
    write,
)
from scale import write_tenfold


def jobs(bench: Bench, corpus: Path) -> dict[str, list[Any]]:
    """Each command's arguments. It gets a fresh copy of the corpus's store."""
    work, plain = bench.work, ["--tokenizer", "whitespace"]
    texts = lines(corpus)
    more = write(work / "more.txt", [f"new {text}" for text in texts[::100]])
    bench.ingest("other", more, *plain)
    other, whole = work / "other.duckdb", work / "whole.duckdb"
    ingest = ["ingest", corpus, *plain, "--replace"]
    return {
        "`ingest`": ingest,
        "`ingest --append`": ["ingest", more, "--append"],
        "`ingest --keep-text --index`": [*ingest, "--keep-text", "--index"],
        "`ingest` of t5-small's pieces": ["ingest", corpus, "--tokenizer", spiece(), "--replace"],
        "`merge`": ["merge", whole, other, "--replace"],
        "`fit`": ["fit", "second"],
        "`fit --tune`": ["fit", "second", "--tune", more],
        "`compare --orders`": ["compare", more, "--orders", "1,2,3"],
        "`index`": ["index"],
        "`export`": ["export", work / "job.arpa"],
        "`import`": ["import", work / "job.arpa", "--replace"],
        "`export` of a KenLM binary": ["export", work / "job.bin"],
        "`import` of a KenLM binary": ["import", work / "job.bin", "--replace"],
        "`export --counts`": ["export", work / "job.tsv"],
        "`import --counts`": ["import", work / "job.tsv", "--replace"],
        "`prune --counts`": ["prune", "small", "--counts", "0,0,1"],
        "`prune --entropy`": ["prune", "small", "--entropy", 1e-7],
        "`mix`": ["mix", whole, other, "--replace"],
        "`check`": ["check"],
        "`plot zipf`": ["plot", "zipf", "--output", work / "job.png"],
    }


def run_jobs(bench: Bench, corpus: Path) -> dict[str, Usage]:
    bench.ingest("whole", corpus, "--tokenizer", "whitespace")
    whole = bench.work / "whole.duckdb"
    return {name: bench.on_copy(whole, *job) for name, job in jobs(bench, corpus).items()}


def peers(bench: Bench, corpus: Path) -> dict[str, tuple[str, float]]:
    """KenLM changes a model only by starting over."""

    def lmplz(name: str, *options: Any, order: int = 5) -> float:
        return bench.lmplz(
            name, corpus, "--discount_fallback", *options, order=order, memory="2G"
        ).seconds

    def irstlm(*arguments: Any) -> float:
        return run("irstlm", *arguments).seconds

    counts = bench.work / "peer.counts"
    to_arpa, to_binary = lmplz("peer"), bench.build_binary("peer").seconds
    building = "`lmplz` + `build_binary`", to_arpa + to_binary
    pruned = lmplz("pruned", "--prune", 0, 0, 1)
    counted = irstlm("ngt", f"-i={corpus}", "-n=5", "-gooout=y", f"-o={counts}")
    return {
        **dict.fromkeys(("`ingest`", "`ingest --append`", "`merge`", "`fit`"), building),
        "`compare --orders`": (
            "`lmplz`, three times",
            sum(lmplz("low", order=n) for n in (1, 2, 3)),
        ),
        "`index`": ("`build_binary`", to_binary),
        "`export`": ("`lmplz`", to_arpa),
        "`import`": ("`build_binary`", to_binary),
        "`export` of a KenLM binary": ("`build_binary`", to_binary),
        "`import` of a KenLM binary": building,
        "`export --counts`": ("IRSTLM's `ngt`", counted),
        "`import --counts`": building,
        "`prune --counts`": ("`lmplz --prune`", pruned),
    }


def measure(bench: Bench) -> None:
    corpus = renamed(bench.wikitext("train"), bench.work / "wiki.train")
    write_tenfold(corpus, bench.work / "wiki.tenfold")
    run_jobs(bench, write(bench.work / "wiki.part", lines(corpus)[:3000]))  # compiles the kernels
    tiny, usual, tenfold = (
        run_jobs(bench, source) for source in (EXAMPLE, corpus, bench.work / "wiki.tenfold")
    )
    theirs = peers(bench, corpus)
    table(
        "Whole stores", "Command", "40 sentences", "WikiText-2", "Against", "Tenfold: time, memory"
    )
    for name, usage in usual.items():
        peer, spent = theirs.get(name, ("our `ingest`", usual["`ingest`"].seconds))
        cells = duration(tiny[name].seconds), versus_cell(usage.seconds, spent), peer
        row(name, *cells, growth(usage, tenfold[name]))
