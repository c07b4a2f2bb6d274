"""Fixed costs and the headline jobs, in turns with the version that LMSTORE_BASELINE names."""

import compileall
import os
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from subprocess import check_output

from harness import EXAMPLE, Bench, duration, row, run, table

# Prints the time of `lm.score` for one short document, and for all the lines.
_SCORING = """
import pathlib, statistics, sys, timeit, lmstore
lm = lmstore.open(sys.argv[1]).model(lookup="index")
texts = pathlib.Path(sys.argv[2]).read_text("utf-8").splitlines()
documents = [" ".join(texts[i : i + 2]) for i in range(0, 4000, 2)]
lm.score(texts)
short = timeit.timeit(lambda: [lm.score(text) for text in documents], number=1) / len(documents)
print(short, statistics.median(timeit.repeat(lambda: lm.score(texts), number=1, repeat=5)))
"""


class Version:
    """A checkout, with stores of its own, since a version cannot open those of a later one."""

    def __init__(self, checkout: Path, name: str, bench: Bench) -> None:
        self._python = "env", f"PYTHONPATH={checkout}", sys.executable, "-P"
        self._name, self._bench = name, bench
        for folder in ("lmstore", "cli"):
            compileall.compile_dir(checkout / folder, quiet=1)

    def store(self, name: str) -> Path:
        return self._bench.work / f"{self._name}-{name}.duckdb"

    def command(self, store: str, *arguments: object) -> float:
        return run(*self._python, "-m", "lmstore", *arguments, "--db", self.store(store)).seconds

    def ingest(self, store: str, *arguments: object) -> float:
        self.store(store).unlink(missing_ok=True)
        os.sync()
        return self.command(store, "ingest", *arguments)

    def scoring(self) -> list[float]:
        given = self.store("books"), self._bench.books("test.tok")
        return list(map(float, check_output([*self._python, "-c", _SCORING, *given]).split()))


def measure(bench: Bench) -> None:
    if not (baseline := os.environ.get("LMSTORE_BASELINE")):
        print("\nSuite `baseline` needs LMSTORE_BASELINE.")
        return
    checkouts = {"this": Path(__file__).parent.parent, "other": Path(baseline)}
    versions = [Version(path, name, bench) for name, path in checkouts.items()]
    plain = "--tokenizer", "whitespace"
    for version in versions:
        version.ingest("wiki", bench.wikitext("train"), *plain, "--index")
        version.command("wiki", "perplexity", bench.wikitext("test"))

    def compare(names: list[str], turns: int, job: Callable[[Version], list[float]]) -> None:
        rounds = [[job(version) for version in versions] for _ in range(turns)]
        for i, name in enumerate(names):
            ours, theirs = (statistics.median(r[k][i] for r in rounds) for k in (0, 1))
            row(name, duration(ours), duration(theirs), f"{ours / theirs:.2f}")

    table("Against another version", "Measure", "This version", "The other", "Ratio")
    compare(["`ingest` of 40 sentences"], 11, lambda v: [v.ingest("tiny", EXAMPLE)])
    compare(["`query`"], 11, lambda v: [v.command("tiny", "query", "p(word | write this)")])
    test = bench.wikitext("test")
    compare(["`perplexity` of WikiText-2"], 11, lambda v: [v.command("wiki", "perplexity", test)])
    corpus = bench.books("train.tok")
    compare(["`ingest` of the books"], 3, lambda v: [v.ingest("books", corpus, *plain)])
    compare(["`lm.score` of one short document", "`lm.score` of `test.tok`"], 3, Version.scoring)
    for version in versions:
        version.ingest("books", EXAMPLE)  # frees the disk
