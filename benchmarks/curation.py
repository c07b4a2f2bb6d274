"""`filter` on a mix of prose and junk, and over shards against a SentencePiece and KenLM loop."""

import random
import shutil
import sys
from pathlib import Path

import orjson
import pandas as pd
from harness import Bench, command, duration, lines, row, run, table, times, write
from huggingface_hub import hf_hub_download
from junk import GIBBERISH, PROSE, make_mix, wikipedia
from xopen import xopen

import lmstore

_BOOK_LINES = 60_000
_SHARDS, _SHARD_BYTES = 16, 62_500_000
_LIMIT = 150

# It reads and writes with the libraries that lmstore uses, or with Python's own `gzip` and `json`.
PEER = """
import sys, gzip, json, multiprocessing, pathlib, kenlm, orjson, sentencepiece, xopen
model, pieces = kenlm.Model(sys.argv[1]), sentencepiece.SentencePieceProcessor(sys.argv[2])
opened, loads, dumps = {
    "fast": (lambda *given: xopen.xopen(*given, threads=0), orjson.loads, orjson.dumps),
    "own": (lambda *given: gzip.open(*given, 6), json.loads, lambda row: json.dumps(row).encode()),
}[sys.argv[6]]
def work(path):
    target = pathlib.Path(sys.argv[4], path.name)
    with opened(path, "rb") as rows, opened(target, "wb") as out:
        for row in map(loads, rows):
            total = count = 0
            for line in row["text"].split("\\n"):
                tokens = pieces.encode_as_pieces(line)
                total, count = total + model.score(" ".join(tokens)), count + len(tokens) + 1
            row["perplexity"] = 10 ** (-total / count)
            if row["perplexity"] <= float(sys.argv[5]):
                out.write(dumps(row) + b"\\n")
with multiprocessing.get_context("fork").Pool(2) as pool:
    pool.map(work, sorted(pathlib.Path(sys.argv[3]).iterdir())[: int(sys.argv[7])], 1)
"""


def measure(bench: Bench) -> None:
    ranking(bench, "test")
    make_shards(bench)
    speed(bench)


def spiece() -> str:
    return hf_hub_download("google-t5/t5-small", "spiece.model")


def model(bench: Bench, corpus: str, tokenizer: str) -> lmstore.Model:
    """Of `books`, of `wikipedia`, of `both`, or of the half `dev` of the `mix`."""
    path = bench.work / f"{corpus}.txt"
    if not path.exists():
        books = lines(sorted(bench.books("").glob("train*.txt"))[0])[:_BOOK_LINES]
        wiki = wikipedia(bench, "train")
        mix = make_mix(bench, "dev").text.tolist()
        write(path, {"books": books, "wikipedia": wiki, "both": books + wiki, "mix": mix}[corpus])
    given = spiece() if tokenizer == "t5-small" else tokenizer
    return bench.store(f"{corpus}-{tokenizer}", path, "--tokenizer", given, "--index").model()


def ranking(bench: Bench, half: str) -> None:
    mix, output = make_mix(bench, half), bench.work / "ranked.parquet"

    def ranked(lm: lmstore.Model, **options: object) -> pd.DataFrame:
        lm.filter(mix, output, label=True, **options)
        return pd.read_parquet(output)

    table("Prose in the head of the mix", "Tokenizer", "Default", "`--plain`")
    for tokenizer in ("words", "t5-small"):
        both = [ranked(model(bench, "both", tokenizer), plain=plain) for plain in (False, True)]
        row(tokenizer, *(f"{f[f.label == 'head'].kind.isin(PROSE).mean():.1%}" for f in both))
    table(
        f"The top fifth of the mix by `--against`: {len(mix) // 5} documents",
        *("Model", "Against", "Of the model's kind", "Gibberish", "Other junk"),
    )
    for wanted, other in (PROSE, PROSE[::-1], ("wikipedia", "mix")):
        for own, theirs in (("words", "words"), ("t5-small", "t5-small"), ("words", "t5-small")):
            found = ranked(model(bench, wanted, own), against=model(bench, other, theirs))
            kinds = found.nsmallest(len(mix) // 5, "difference").kind
            counts = kinds == wanted, kinds.isin(GIBBERISH), ~kinds.isin(PROSE + GIBBERISH)
            row(f"{wanted}, {own}", f"{other}, {theirs}", *(count.sum() for count in counts))


def make_shards(bench: Bench) -> None:
    """Passages of the books that the model has not seen, and that model for KenLM."""
    if (bench.work / "shards").exists():
        return
    store = model(bench, "both", "t5-small").store
    command("export", bench.work / "both.arpa", "--db", store.path)
    bench.build_binary("both")
    texts = [text for path in sorted(bench.books("").glob("train*.txt")) for text in lines(path)]
    rng, number = random.Random(0), 0
    (bench.work / "shards").mkdir()
    for shard in range(_SHARDS):
        with xopen(bench.work / "shards" / f"{shard:02}.jsonl.gz", "wb", threads=0) as file:
            size = 0
            while size < _SHARD_BYTES:
                start, number = rng.randrange(_BOOK_LINES, len(texts)), number + 1
                text = "\n".join(texts[start : start + rng.randint(1, 20)])
                size += file.write(orjson.dumps({"id": number, "text": text}) + b"\n")


def speed(bench: Bench) -> None:
    shards, kept = bench.work / "shards", bench.work / "kept"
    store = model(bench, "both", "t5-small").store.path
    table(
        "`filter` over `.jsonl.gz` shards, whole process",
        *("JSON", "lmstore", "Peak memory", "The loop's libraries", "The loop", "Speed"),
    )
    for count, libraries in ((_SHARDS // 4, "own"), (_SHARDS, "fast")):
        options = "--output", _emptied(kept), "--max-perplexity", _LIMIT, "--db", store
        ours = command("filter", *sorted(shards.iterdir())[:count], *options)
        given = bench.work / "both.bin", spiece(), shards, _emptied(kept), _LIMIT, libraries, count
        peer = run(sys.executable, "-c", PEER, *given).seconds
        size, memory = f"{count * _SHARD_BYTES / 1e9:g} GB", f"{ours.gigabytes:.2f} GB"
        names = "`gzip`, `json`" if libraries == "own" else "ISA-L, `orjson`"
        row(size, duration(ours.seconds), memory, names, duration(peer), times(peer / ours.seconds))


def _emptied(folder: Path) -> Path:
    """So that no run resumes another."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder
