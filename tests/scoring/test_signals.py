import base64
import math
import random

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import EXAMPLE

import lmstore
from lmstore.scoring.repeats import REPEAT_CHARACTERS, measure_words, repeated_tokens
from lmstore.text.tokenizers import Whitespace

PROSE = "We walked to the library in the rain.\nThe train came into the city at night."
GOOD = "I like to write this word."
BLOB = base64.b32encode(random.Random(0).randbytes(1000)).decode()


@pytest.fixture(scope="module", params=["words", "chars", "sentencepiece", "wordpiece"])
def lm(request, example, tmp_path_factory):
    folder, tokenizer = tmp_path_factory.mktemp("signals"), request.param
    if tokenizer == "words":
        return example.model()
    if tokenizer == "sentencepiece":
        library = pytest.importorskip("sentencepiece", reason="needs the extra subword")
        library.SentencePieceTrainer.train(
            input=EXAMPLE, model_prefix=folder / "sp", vocab_size=120, minloglevel=2
        )
        tokenizer = folder / "sp.model"
    elif tokenizer == "wordpiece":
        library = pytest.importorskip("tokenizers", reason="needs the extra subword")
        # It knows only some words, so the model has seen [UNK] often.
        words = ["[UNK]", *dict.fromkeys((PROSE + " " + GOOD).replace(".", " .").split())]
        vocabulary = {word: number for number, word in enumerate(words)}
        engine = library.Tokenizer(library.models.WordPiece(vocabulary, unk_token="[UNK]"))
        engine.pre_tokenizer = library.pre_tokenizers.Whitespace()
        engine.save(tokenizer := str(folder / "tokenizer.json"))
    return lmstore.ingest(EXAMPLE, folder / "lm.duckdb", tokenizer=str(tokenizer), order=3).model()


def rated(lm, texts, folder, **options):
    lm.filter(texts, folder / "rated.parquet", **options)
    return pd.read_parquet(folder / "rated.parquet")


def test_junk_ranks_below_prose_under_any_tokenizer(lm, tmp_path):
    junk = [
        f"{PROSE}\n{PROSE}",
        PROSE + f"\n{GOOD}" * 5,
        f"{GOOD} " * 30,
        "the " * 200,
        ". " * 100,
        "\n".join(f"{number}. {GOOD}" for number in range(1, 30)),
        f"{PROSE} {BLOB}",
        f"{PROSE} {'a' * 2000}",
        f"{PROSE} {'語' * 2000}",
        BLOB,
    ]
    found = rated(lm, [PROSE, *junk], tmp_path).perplexity
    assert np.isfinite(found).all()
    assert (found[1:] > found[0]).all(), found


def test_a_blob_costs_its_bytes(lm):
    found = lm.score([PROSE, f"{PROSE} {BLOB}"], signals=True)
    assert found.bits_per_byte[1] > 5 > found.bits_per_byte[0]


def test_the_signals_of_a_small_text(cats):
    texts = ["the cat sat", " the   cat sat\n\n", "the cat sat\nthe cat sat", "the zebra sat", None]
    found = cats.model().score(texts, signals=True)
    bits = -found.log10_prob * math.log2(10)
    # Eleven bytes and the end, however the text is padded.
    assert found.bits_per_byte[:3].tolist() == pytest.approx([bits[0] / 12] * 3)
    assert found.bits_per_byte[3] > bits[3] / 14  # the spelling costs too
    assert found.oov_rate[:4].tolist() == [0, 0, 0, 1 / 4]
    assert found.repetition[:4].tolist() == [0, 0, 1 / 2, 0]
    assert found.iloc[4, -3:].isna().all()


def test_the_default_and_the_plain_perplexity(cats, tmp_path):
    lm, texts = cats.model(), ["the cat sat", "the cat sat\nthe cat sat", "the " + "z" * 80]
    scores = lm.score(texts)
    assert rated(lm, texts, tmp_path, plain=True).perplexity.equals(scores.perplexity)
    # The long word is ten unknown words, of which nine cost 0.5% of a million's share.
    blob = 10 ** (-(scores.log10_prob[2] - 6 + 9 * math.log10(0.005 / 1e6)) / 12)
    expected = [scores.perplexity[0], scores.perplexity[0] * 2**4, blob]
    assert rated(lm, texts, tmp_path).perplexity.tolist() == pytest.approx(expected)


def test_signals_through_the_command(cli, example, tmp_path):
    options = "--signals", "--db", example.path
    rows = cli("score", EXAMPLE, *options, "--format", "jsonl").rows
    assert cli("score", EXAMPLE, *options, "--output", tmp_path / "a.parquet").code == 0
    assert pd.read_parquet(tmp_path / "a.parquet").iloc[:, 1:].equals(pd.DataFrame(rows))
    assert list(rows[0])[-3:] == ["bits_per_byte", "oov_rate", "repetition"]
    assert cli("score", EXAMPLE, *options, "--tokens").code == 2


def plain_repeats(lines):
    tokens = [t for line in lines for t in ["<s>", *line, "</s>"]]
    tokens = ["0" if token.isdigit() else token for token in tokens]
    widths = [2 if token in ("<s>", "</s>") else len(token) + 1 for token in tokens]
    marks, seen = [False] * len(tokens), set()
    for end in range(1, len(tokens) + 1):
        starts = [s for s in range(end) if sum(widths[s:end]) >= REPEAT_CHARACTERS][-1:]
        spans = [("run", start) for start in starts]
        if tokens[end - 1] == "</s>":
            spans.append(("line", max(s for s in range(end) if tokens[s] == "<s>")))
        for kind, start in spans:
            if (key := (kind, *tokens[start:end])) in seen:
                marks[start:end] = [True] * (end - start)
            seen.add(key)
    return marks


WORDS = st.sampled_from(["a", "été", "longerword", "7", "1999", "x" * 30])


@settings(max_examples=100)
@given(st.lists(st.lists(st.lists(WORDS, min_size=1, max_size=12), max_size=4), max_size=3))
def test_repeats_match_a_plain_search(documents):
    texts = ["\n".join(map(" ".join, lines)) for lines in documents]
    sentences = Whitespace().sentences(pa.array(texts, pa.large_string()))
    found = repeated_tokens(sentences, *measure_words(sentences.words), spaced=True)
    assert found.tolist() == [mark for lines in documents for mark in plain_repeats(lines)]
