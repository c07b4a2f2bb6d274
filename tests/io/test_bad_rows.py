"""Rows that cannot be read, and texts in nested fields."""

import json

import pandas as pd
import pyarrow as pa
import pytest

import lmstore

BAD = {
    "a.jsonl": (
        b'{"text":"one"}\n{"text": "cut\n[1]\n\n'
        b'{"text":5}\n{"text":"\\ud83d"}\n{"text":"\xff"}\n{"text":"two"}\n',
        [2, 3, 5, 6, 7],
    ),
    "a.csv": (b'id,text\n1,one\n2,a,b\n3,"a"b\n4,"x\n\xff"\n5,two\n', [3, 4, 5]),
    "a.txt": (b"\xfe\xfe\none\ncaf\xe9\ntwo\n", [1, 3]),
}


@pytest.mark.parametrize("options", [[], ["--percentile", 100]])
@pytest.mark.parametrize("name", BAD)
def test_bad_rows_stop_the_run_or_are_named_and_counted(example, cli, tmp_path, name, options):
    content, lines = BAD[name]
    (tmp_path / name).write_bytes(content)
    command = "filter", tmp_path / name, "--output", tmp_path / "out.txt", "--db", example.path
    assert cli(*command, *options).code == 1
    result = cli(*command, *options, "--skip-bad-rows", "--format", "jsonl")
    assert (result.rows[0]["rows"], result.rows[0]["skipped"]) == (2, len(lines))
    assert [result.err.count(f"{name}, line {line}:") for line in lines] == [1] * len(lines)
    assert (tmp_path / "out.txt").read_text() == "one\ntwo\n"


@pytest.mark.parametrize("rest", ['1,"open\n2,good\n3,"fine"\n', '1,"open\n2,good\n'])
def test_a_quote_that_may_swallow_good_rows_is_never_skipped(example, tmp_path, rest):
    (tmp_path / "a.csv").write_text("id,text\n" + rest)
    with pytest.raises(lmstore.InputError, match="line 2: a quote"):
        example.model().filter(tmp_path / "a.csv", tmp_path / "b.csv", skip_bad_rows=True)


NESTED = [
    {"doc": {"body": {"text": "the cat sat"}}},
    {"doc": None},
    {"doc": {"body": {"text": "a"}}},
]


@pytest.mark.parametrize("form", ["jsonl", "parquet", "dicts", "pandas", "arrow"])
def test_a_nested_column(cats, tmp_path, form):
    source = {
        "dicts": NESTED,
        "pandas": pd.DataFrame(NESTED),
        "arrow": pa.Table.from_pylist(NESTED),
    }.get(form, tmp_path / f"a.{form}")
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, NESTED)))
    pd.DataFrame(NESTED).to_parquet(tmp_path / "a.parquet")
    assert cats.model().score(source, column="doc.body.text").tokens.tolist() == [4, 0, 2]
    cats.model().filter(
        source, tmp_path / "b.jsonl", column="doc.body.text", min_tokens=3, scores=False
    )
    assert json.loads((tmp_path / "b.jsonl").read_text()) == NESTED[0]
    with pytest.raises(lmstore.UsageError, match="no field"):
        cats.model().score(source, column="doc.text")


def test_a_column_whose_name_has_a_dot_comes_first(cats):
    rows = [{"a.b": "the cat", "a": {"b": "the"}}]
    for source in (rows, pa.Table.from_pylist(rows)):
        assert cats.model().score(source, column="a.b").tokens.tolist() == [3]
