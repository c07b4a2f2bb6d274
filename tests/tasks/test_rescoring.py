import json

import pandas as pd
import pytest
from support import EXAMPLE

import lmstore

REFERENCES = [line.upper().rstrip(".?") for line in EXAMPLE.read_text().splitlines()[:12]]


def nbest(system_is_right=False):
    """In each list, one hypothesis is right and the other has its first two words swapped."""
    lists = []
    for number, reference in enumerate(REFERENCES):
        first, second, rest = reference.split(" ", 2)
        texts = [f"{second} {first} {rest}", reference]
        hyps = [{"text": text, "score": -3.0 * rank} for rank, text in enumerate(texts)]
        lists.append({"id": f"u{number}", "ref": texts[not system_is_right], "hyps": hyps})
    return lists


def test_tuning_lowers_the_error_rate(example, cli, tmp_path):
    (path := tmp_path / "dev.jsonl").write_text("\n".join(map(json.dumps, nbest())))
    result = cli("rescore", path, "--tune", path, "--db", example.path, "--format", "jsonl")
    assert [(row["id"], row["text"]) for row in result.rows] == [
        (f"u{i}", r) for i, r in enumerate(REFERENCES)
    ]
    before = 100 * 2 * len(REFERENCES) / sum(len(reference.split()) for reference in REFERENCES)
    assert f"WER: {before:.2f}% before, 0.00% after, 0.00% at best" in result.err
    assert example.compare(path, task="rescore").wer[0] == 0


def test_tuning_keeps_zero_if_the_model_cannot_help(example):
    lists = nbest(system_is_right=True)
    assert example.model().rescore(lists, tune=lists).attrs["weights"] == {
        "lm": 0,
        "length": 0,
        "oov": 0,
    }


def test_frames_and_tables(example, tmp_path):
    frame = pd.DataFrame({"id": one["id"], **hyp} for one in nbest() for hyp in one["hyps"])
    frame.to_csv(tmp_path / "lists.csv", sep=";", index=False)
    lm = example.model()
    for lists in (frame, pd.DataFrame(nbest()), tmp_path / "lists.csv"):
        assert lm.rescore(lists, lm_weight=9).text.tolist() == REFERENCES
        assert set(lm.rescore(lists, lm_weight=0)["rank"]) == {1}


def test_gibberish_and_silence_are_not_free(make):
    lm = make(["<unk> <unk>"] * 9 + ["a b"] * 3).model()
    hyps = [{"text": text, "score": 0} for text in ("qx zv", "", "a b")]
    assert lm.rescore([{"hyps": hyps}], length_weight=0).text[0] == "a b"


def test_moses_lists_with_bleu(example, tmp_path):
    pytest.importorskip("sacrebleu", reason="needs the extra mt")
    lines = [
        f"{i}||| {h['text'].lower()} ||| lm: -1 ||| {h['score']}"
        for i, one in enumerate(nbest())
        for h in one["hyps"]
    ]
    (path := tmp_path / "nbest.txt").write_text("\r\n".join(lines))
    metrics = (
        example.model()
        .rescore(path, references=REFERENCES, tune=path, tune_references=REFERENCES)
        .attrs["metrics"]
    )
    assert (
        metrics["bleu_before"] < metrics["bleu_after"] == metrics["bleu_best"] == pytest.approx(100)
    )
    assert metrics["chrf_before"] < metrics["chrf_after"]


def test_word_error_rates_equal_jiwers(example):
    jiwer = pytest.importorskip("jiwer", reason="needs the extra dev")
    lists = [
        {"ref": a, "hyps": [{"text": b, "score": 0}]}
        for a, b in zip(REFERENCES, REFERENCES[::-1], strict=True)
    ]
    found = example.model().rescore(lists).attrs["metrics"]["wer_after"]
    assert found == pytest.approx(100 * jiwer.wer(REFERENCES, REFERENCES[::-1]))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ('{"id": 1, "hyps": [{"text": "a"}]}', {}, "finite score"),
        ('{"text": "a"}', {}, "needs hyps"),
        ("0 ||| a ||| b ||| 1\nbroken", {}, "line 2"),
        ("3 ||| a ||| b ||| 1", {"references": ["a"]}, "1 references for 4"),
        ("", {}, "no hypotheses"),
    ],
)
def test_bad_lists(example, tmp_path, content, options, message):
    (tmp_path / "lists").write_text(content)
    with pytest.raises(lmstore.InputError, match=message):
        example.model().rescore(tmp_path / "lists", **options)
