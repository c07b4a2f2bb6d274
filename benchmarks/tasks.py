"""Prediction, rescoring and filtering."""

import heapq
import random
import sys

import pandas as pd
from harness import Bench, command, lines, race, row, run, seconds, table, versus

KENLM_FILTER = """
import sys, kenlm, pyarrow as pa, pyarrow.parquet as pq
model, source, writer = kenlm.Model(sys.argv[1]), pq.ParquetFile(sys.argv[2]), None
for batch in source.iter_batches():
    values = [model.perplexity(text) for text in batch["text"].to_pylist()]
    kept = batch.append_column("perplexity", pa.array(values)).filter([v <= 500 for v in values])
    writer = writer or pq.ParquetWriter(sys.argv[3], kept.schema)
    writer.write(kept)
writer.close()
"""


def measure(bench: Bench) -> None:
    for part in (prediction, filtering, rescoring):
        part(bench)


def prediction(bench: Bench) -> None:
    lm, kenlm = bench.store().model(lookup="index"), bench.kenlm()
    words = lm.store.sql("FROM vocabulary").word.tolist()
    sentences = [
        s for s in map(str.split, lines(bench.books("test.tok"))[5000:5200]) if 10 <= len(s) <= 30
    ][:50]
    versus("Prediction, against looping `kenlm` over the vocabulary")
    for name, length in (("`next`, a full history", 4), ("`next`, a history of two words", 2)):
        histories = [" ".join(s[2 : 2 + length]) for s in sentences]
        ours = seconds(lambda h=histories: [lm.next(history) for history in h]) / len(histories)
        start = histories[0] + " "
        race(
            name,
            ours,
            seconds(
                lambda s=start: heapq.nlargest(
                    10, [kenlm.score(s + w, False, False) for w in words]
                )
            ),
        )
    gaps = [" ".join([*s[:5], "___", *s[6:]]) for s in sentences]
    ours = seconds(lambda: [lm.fill(text, k=10) for text in gaps]) / len(gaps)
    peer = (
        seconds(
            lambda: [max(kenlm.score(text.replace("___", w)) for w in words) for text in gaps[:3]],
        )
        / 3
    )
    race("`fill`", ours, peer)


def filtering(bench: Bench) -> None:
    store, texts = bench.store(), lines(bench.books("test.tok"))
    store.index()
    bench.kenlm()
    source, output = bench.work / "documents.parquet", bench.work / "kept.parquet"
    table(
        "`filter`, Parquet to Parquet, whole process",
        "Input",
        "lmstore",
        "A `kenlm` loop",
        "Speed",
        "Peak memory with the index",
    )
    for copies in (1, 10, 30):
        pd.DataFrame({"id": range(len(texts) * copies), "text": texts * copies}).to_parquet(
            source, row_group_size=100_000
        )
        ours = min(
            (
                command(
                    "filter",
                    source,
                    "--output",
                    output,
                    "--max-perplexity",
                    500,
                    "--db",
                    store.path,
                )
                for _ in range(2)
            ),
            key=lambda usage: usage.seconds,
        )
        peer = run(sys.executable, "-c", KENLM_FILTER, bench.work / "books.bin", source, output)
        row(
            f"`test.tok` x {copies}",
            f"{ours.seconds:.1f} s",
            f"{peer.seconds:.1f} s",
            f"{peer.seconds / ours.seconds:.1f}x",
            f"{ours.gigabytes:.2f} GB",
        )
    rng = random.Random(0)
    long = [text for text in texts if len(text.split()) >= 10]
    store.model().filter(
        long + [" ".join(rng.sample(t.split(), len(t.split()))) for t in long], output
    )
    ranks = pd.read_parquet(output).perplexity.rank()[len(long) :]
    print(
        f"\nAUC against word-shuffled lines: {(ranks.mean() - (len(long) + 1) / 2) / len(long):.4f}."
    )


def rescoring(bench: Bench) -> None:
    lm = bench.store("spoken", bench.books("train.spoken"), "--order", 4).model()
    clean, other = (bench.data / "asr" / f"dev_{name}.jsonl" for name in ("clean", "other"))
    table("`rescore` on `dev_other`", "Weights", "WER before", "After", "At best")
    for name, tune in (("Default", None), ("Tuned on `dev_clean`", clean)):
        row(
            name,
            *(f"{value:.2f}%" for value in lm.rescore(other, tune=tune).attrs["metrics"].values()),
        )
