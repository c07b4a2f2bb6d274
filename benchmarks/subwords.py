"""Raw text through a subword tokenizer, against the tokenizer's own library and KenLM."""

import re
import time
import unicodedata
from collections.abc import Callable
from pathlib import Path

import sentencepiece
import tokenizers
from harness import Bench, Usage, lines, race, row, seconds, table, versus, write
from huggingface_hub import hf_hub_download

from lmstore.text import ccnet

_TRAINING_LINES = 70_000
_DIGIT, _CONTROL = re.compile(r"\d"), re.compile("[\x00-\x1f\x7f-\x9f]")
_PUNCTUATION = {old: new for new, olds in ccnet.PUNCTUATION.items() for old in olds}


def plain_ccnet(text: str) -> str:
    """CCNet's steps at its own pace: two of them go through the characters in Python."""
    decomposed = unicodedata.normalize("NFD", text.strip().lower())
    text = _DIGIT.sub("0", "".join([c for c in decomposed if unicodedata.category(c) != "Mn"]))
    return _CONTROL.sub("", "".join(_PUNCTUATION.get(c, c) for c in text))


def measure(bench: Bench) -> None:
    spiece = hf_hub_download("google-t5/t5-small", "spiece.model")
    gpt2 = hf_hub_download("openai-community/gpt2", "tokenizer.json")
    pieces = sentencepiece.SentencePieceProcessor(spiece).encode_as_pieces
    encode = tokenizers.Tokenizer.from_file(gpt2).encode
    raw = lines(sorted(bench.books("").glob("train*.txt"))[0])[:_TRAINING_LINES]
    corpus = write(bench.work / "raw.txt", raw)
    ways = {
        "t5-small": (pieces, [spiece]),
        "t5-small, `--normalize ccnet`": (
            lambda text: pieces(plain_ccnet(text)),
            [spiece, "--normalize", "ccnet"],
        ),
        "GPT-2": (lambda text: encode(text).tokens, [gpt2]),
    }
    found = {name: _compare(bench, corpus, *way) for name, way in ways.items()}
    versus(
        f"From {corpus.stat().st_size / 1e6:.0f} MB of raw text to a model, and scoring `test.txt`"
    )
    for name, (building, scoring, _) in found.items():
        race(f"{name}: building", *building)
        race(f"{name}: scoring", *scoring)
    table("Perplexity of `test.txt`", "Tokenizer", "lmstore", "The tokenizer and KenLM")
    for name, (*_, perplexities) in found.items():
        row(name, *(f"{value:.5f}" for value in perplexities))


def _compare(
    bench: Bench, corpus: Path, split: Callable[[str], list[str]], options: list[str]
) -> list[tuple[float, float]]:
    ours = bench.ingest("pieces", corpus, "--tokenizer", *options)
    started = time.perf_counter()
    spaced = write(bench.work / "pieces.txt", [" ".join(split(line)) for line in lines(corpus)])
    splitting = Usage(time.perf_counter() - started, 0)
    peer = splitting + bench.lmplz("pieces", spaced) + bench.build_binary("pieces")
    texts, kenlm = lines(bench.books("test.txt")), bench.kenlm("pieces")
    totals = []

    def loop() -> None:
        rows = ((kenlm.score(" ".join(some)), len(some) + 1) for some in map(split, texts))
        totals[:] = map(sum, zip(*rows, strict=True))

    with bench.store("pieces") as store:
        lm = store.model(lookup="index")
        scoring = seconds(lambda: lm.score(texts)), seconds(loop, 1)
        perplexities = lm.perplexity(texts).perplexity, 10 ** (-totals[0] / totals[1])
    return [(ours.seconds, peer.seconds), scoring, perplexities]
