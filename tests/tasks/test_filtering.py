import json
import math

import numpy as np
import pandas as pd
import pytest
from support import EXAMPLE

import lmstore
from lmstore.tasks.selection import quantiles

LINES = EXAMPLE.read_text().splitlines()
TEXTS = [
    "word this write to like I",
    "I like to write this word.\nMy brother likes to read.",
    None,
    "=qzx vvk jjw",
    "The cat sat by the fire.",
    " ",
]
FRAME = pd.DataFrame({"id": range(6), "text": TEXTS})


@pytest.fixture
def source(tmp_path):
    FRAME.to_parquet(tmp_path / "in.parquet")
    return tmp_path / "in.parquet"


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, [0, 1, 2, 3, 4, 5]),
        ({"max_perplexity": 1000}, [0, 1, 4]),
        ({"min_perplexity": 1000}, [3]),
        ({"percentile": 50}, [1, 4]),
        ({"percentile": 100}, [0, 1, 3, 4]),
        ({"max_perplexity": 0.5}, []),
        ({"max_oov_rate": 0}, [0, 1, 4]),
        ({"max_bits_per_byte": 5}, [0, 1, 4]),
        ({"max_repetition": 0}, [0, 1, 3, 4]),
        ({"min_tokens": 8}, [1, 4]),
        ({"min_tokens": 6, "max_tokens": 8}, [0, 4]),
    ],
)
def test_rows_keep_their_columns_and_order(example, source, tmp_path, options, kept):
    summary = example.model().filter(source, tmp_path / "out.parquet", **options)
    found = pd.read_parquet(tmp_path / "out.parquet")
    assert found[["id", "text"]].equals(FRAME.iloc[kept].reset_index(drop=True))
    assert (summary.rows, summary.kept, summary.blank) == (6, len(kept), 2)


def test_labels_and_scores(example, source, cli, tmp_path):
    assert (
        cli(
            "filter", source, "--label", "--output", tmp_path / "out.jsonl", "--db", example.path
        ).code
        == 0
    )
    rows = list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))
    assert [row["label"] for row in rows] == ["middle", "head", None, "tail", "head", None]
    assert rows[1]["perplexity"] == pytest.approx(example.model().perplexity([TEXTS[1]]).perplexity)


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.txt"])
def test_kept_rows_are_never_altered(example, tmp_path, name):
    content = {
        "a.jsonl": '{"text":  "=1+1" , "n": 1.0}\n',
        "a.csv": "text,n\n=1+1,007\n",
        "a.txt": " =1+1\n",
    }[name]
    (tmp_path / name).write_text(content)
    example.model().filter(tmp_path / name, tmp_path / f"out.{name}", percentile=100, scores=False)
    assert (tmp_path / f"out.{name}").read_text() == content


def test_unknown_words_rank_below_a_plain_sentence(make, tmp_path):
    lm = make(["<unk> <unk> <unk> <unk> <unk> <unk>"] * 20 + ["the cat sat", "a dog ran"]).model()
    texts = [" ".join(f"zq{letter}" for letter in "abcdefghij"), "<unk> " * 10, "the dog sat"]
    assert lm.score(texts).perplexity.argmax() == 2
    lm.filter(texts, tmp_path / "out.txt", percentile=33)
    assert (tmp_path / "out.txt").read_text() == "the dog sat\n"


def test_a_stream_cannot_be_read_twice(example, tmp_path):
    with pytest.raises(lmstore.UsageError, match="twice"):
        example.model().filter(iter(TEXTS), tmp_path / "out.txt", percentile=50)


@pytest.mark.parametrize("share", [0.001, 1 / 3, 0.5, 1])
def test_quantiles_are_exact(share):
    values = np.r_[np.random.default_rng(0).lognormal(5, 2, 999), np.inf]
    assert quantiles([values[:10], np.r_[values[10:], np.nan]], [share]) == [
        np.sort(values)[math.ceil(share * len(values)) - 1]
    ]


def test_printed_cuts_give_the_same_labels_in_one_pass(example, source, cli, tmp_path):
    options = source, "--db", example.path, "--output"
    header, values = cli("filter", *options, tmp_path / "a.csv", "--label").out.splitlines()
    cuts = [values[header.index(name) :].split()[0] for name in ("head_up_to", "middle_up_to")]
    assert cli("filter", *options, tmp_path / "b.csv", "--cuts", ",".join(cuts)).code == 0
    assert (tmp_path / "a.csv").read_text() == (tmp_path / "b.csv").read_text()
    summary = example.model().filter(iter(TEXTS), tmp_path / "c.csv", cuts=list(map(float, cuts)))
    assert repr(summary.head_up_to) == cuts[0]


@pytest.mark.parametrize(
    "options",
    [
        ["--cuts", "5"],
        ["--cuts", "9,5"],
        ["--cuts", "nan,5"],
        ["--max-oov-rate", "20"],
        ["--max-tokens", "0"],
        ["--max-difference", "0"],
    ],
)
def test_options_that_make_no_sense_are_refused(example, source, cli, tmp_path, options):
    result = cli("filter", source, "--output", tmp_path / "a.csv", "--db", example.path, *options)
    assert (result.code, options[0] in result.err) == (2, True)


def test_against_prefers_the_own_domain_and_never_gibberish(example, make, cli, tmp_path):
    shop = [f"buy the {kind} {thing} now" for kind in ("red", "big") for thing in ("hat", "pen")]
    other, own = make(shop, tokenizer="chars"), "The cat sat by the fire."
    texts = ["qzxv jkwq" * 9, f"{own} " * 9, shop[0], own, "ζξψ 語 ъъъ", "x" + " " * 500 + "q"]
    (tmp_path / "in.txt").write_text("\n".join(texts), "utf-8")
    command = "filter", tmp_path / "in.txt", "--db", example.path, "--against", other.path
    assert cli(*command, "--output", tmp_path / "all.parquet").code == 0
    found = pd.read_parquet(tmp_path / "all.parquet")
    assert found.text[found.difference < 0].tolist() == [own]
    theirs = other.model().score(texts, signals=True).bits_per_byte
    assert found.difference[2] == pytest.approx(found.bits_per_byte[2] - theirs[2])
    result = cli(*command, "--output", tmp_path / "a.txt", "--percentile", 10, "--format", "jsonl")
    assert result.rows[0]["max_difference"] == found.difference[3]
    assert (tmp_path / "a.txt").read_text() == own + "\n"


def test_against_treats_a_script_of_three_bytes_a_letter_alike(make, tmp_path):
    """There, even gibberish costs under 2.5 bits a byte."""
    letters = {ord("a") + i: 0x915 + i for i in range(26)}

    def spelled(texts):
        return [text.lower().translate(letters) for text in texts]

    lm = make(spelled(LINES), tokenizer="words").model()
    lm.filter(spelled([LINES[0], "eat tae hte oer ist"]), tmp_path / "all.parquet", against=lm)
    found = pd.read_parquet(tmp_path / "all.parquet")
    assert found.bits_per_byte.max() < 2.5
    # Both models are the same, so a bare difference could not tell the two texts apart.
    assert found.difference[0] == 0 < found.bits_per_byte[1] / 2 < found.difference[1]


def test_a_tiny_model_does_not_win_through_its_unknown_words(example, make):
    tiny, texts = make(["der hund", "die katze"]).model(), ["Trains walked beside warm gardens"]
    ours, theirs = (lm.score(texts, signals=True).iloc[0] for lm in (example.model(), tiny))
    assert theirs.perplexity < ours.perplexity
    assert theirs.bits_per_byte > ours.bits_per_byte


def test_progress_is_logged_where_there_is_no_terminal(example, source, cli, tmp_path, monkeypatch):
    command = "filter", source, "--output", f"{tmp_path}/out/", "--db", example.path
    assert not cli(*command).err
    monkeypatch.setattr("lmstore.cli.progress._LOG_SECONDS", 0)
    assert "Writing 1 shard: 100%" in cli(*command).err
