"""The engine for large batches gives the very pieces of the SentencePiece library."""

import io
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import EXAMPLE

from lmstore.runtime.arrays import strings_of
from lmstore.text import subwords
from lmstore.text.unigram import Unigram

sentencepiece = pytest.importorskip("sentencepiece", reason="needs the extra subword")

# The runs give pieces such as `-` and `--`, whose orders tie.
LINES = EXAMPLE.read_text().splitlines() + ["a -- b - c ---- d .. e . f ... größer"] * 5
AWKWARD = "a- .\t\f\n\r▁\xa0\u2003\u200b\x01¨½ﬁö\u0308字{}<s>"


def trained(**options):
    model = io.BytesIO()
    options = {"vocab_size": 130, "minloglevel": 2, "hard_vocab_limit": False} | options
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(LINES), model_writer=model, **options
    )
    return model.getvalue()


@pytest.fixture(scope="module")
def content():
    return trained()


def in_batch(tokenizer, texts):
    sentences = tokenizer.sentences(strings_of(texts))
    tokens = sentences.words.take(sentences.ids).to_pylist()
    return [tokens[a:b] for a, b in zip(sentences.offsets, sentences.offsets[1:], strict=False)]


def both_ways(tokenizer, texts):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(subwords, "_LARGE_BATCH_BYTES", 0)
        ours = in_batch(tokenizer, texts)
        patch.setattr(subwords, "_LARGE_BATCH_BYTES", 2**60)
        return ours, in_batch(tokenizer, texts)


def engine_of(content):
    return Unigram.of(sentencepiece.SentencePieceProcessor(model_proto=content))


@settings(max_examples=200)
@given(
    st.lists(st.text(st.sampled_from(AWKWARD + "\0\v") | st.characters(codec="utf-8")), max_size=4),
    st.sampled_from([None, "ccnet"]),
)
def test_any_text_gets_the_librarys_pieces(content, texts, normalize):
    tokenizer = subwords.SentencePiece(content=content, normalize=normalize)
    ours, theirs = both_ways(tokenizer, texts * 3)
    assert ours == theirs


@pytest.mark.parametrize("words", [30, 30_000])
def test_ties_go_as_in_the_library_however_long_the_line(content, words):
    rng = random.Random(words)
    runs = [mark * length for mark in "-." for length in range(1, 12)]
    chunks = " ".join(LINES).split() + runs * 20 + [f"x{c}y {c}" for c in AWKWARD if c > "\r"]
    texts = [" ".join(rng.choices(chunks, k=words)) for _ in range(60_000 // words)]
    assert engine_of(content).encode(strings_of(texts))
    ours, theirs = both_ways(subwords.SentencePiece(content=content), texts)
    assert ours == theirs


@pytest.mark.parametrize(
    "options",
    [
        {"model_type": "bpe"},
        {"normalization_rule_name": "identity"},
        {"add_dummy_prefix": False},
        {"remove_extra_whitespaces": False},
        {"treat_whitespace_as_suffix": True},
        {"split_by_whitespace": False},
        {"user_defined_symbols": ["like"]},
        {"byte_fallback": True, "vocab_size": 400},
    ],
)
def test_other_models_are_left_to_the_library(options):
    assert engine_of(trained(**options)) is None
