import io
import json
import math

import numpy as np
import pandas as pd
import pytest

import lmstore
from lmstore.tasks.filtering import quantiles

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
    spool = io.BytesIO(np.r_[values, np.nan].tobytes())
    assert quantiles(spool, [share]) == [np.sort(values)[math.ceil(share * len(values)) - 1]]
