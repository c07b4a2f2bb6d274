"""Tables as input and output."""

import gzip
import io
import json

import pandas as pd
import pytest
from support import contents

import lmstore
from lmstore.io.sources import read_texts
from lmstore.settings import Reading

TEXTS = ["the cat, sat", 'a "dog"; ran\nfast', "=1+1"]
FRAME = pd.DataFrame({"id": ["007", "8", "9"], "text": TEXTS, "label": ["x y", "z", "z"]})
CSV = FRAME.to_csv(index=False)
JSONL = FRAME.to_json(orient="records", lines=True)


def read(path, **options):
    return [
        text for batch in read_texts(path, Reading(**options)) for text in batch.texts.to_pylist()
    ]


@pytest.mark.parametrize("batch_bytes", [200, 2**20])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.csv", CSV),
        ("semicolons.CSV", FRAME.to_csv(index=False, sep=";")),
        (
            "excel.csv",
            "\ufeffsep=;\r\n" + FRAME.to_csv(index=False, sep=";", lineterminator="\r\n"),
        ),
        ("title.csv", "My data, 2024,,\n\n" + CSV + ",,\n\n"),
        ("case.csv", CSV.replace("id,text", "id, Text ")),
        ("one.csv", "Survey answers\n" + FRAME[["text"]].to_csv(index=False)),
        ("only_text_column.csv", FRAME[["id", "text"]].to_csv(index=False).replace("text", "body")),
        ("a.tsv", FRAME.to_csv(index=False, sep="\t")),
        ("a.jsonl", "\n" + JSONL.replace("\n", "\r\n\r\n")),
        ("case.ndjson", JSONL.replace('"text"', '"TEXT"')),
        ("a.csv.gz", gzip.compress(CSV.encode())),
        ("a=b[1].parquet", FRAME.to_parquet()),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 25 else "",
)
def test_tables_as_people_save_them(tmp_path, name, content, batch_bytes):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    assert read(tmp_path / name, batch_bytes=batch_bytes) == TEXTS


def test_a_tsv_file_without_quoting(tmp_path):
    (tmp_path / "a.tsv").write_text('id\ttext\n1\t"Why," he said\n2\t"open\n')
    assert read(tmp_path / "a.tsv") == ['"Why," he said', '"open']


def test_a_column_makes_any_file_a_table(tmp_path):
    for content in (CSV, JSONL):
        (tmp_path / "data").write_text(content)
        assert read(tmp_path / "data", column="Label") == ["x y", "z", "z"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("two.csv", "title,body\na b,c d\n", "--column: 'title', 'body'"),
        ("bare.csv", "the cat sat on the mat\nand the dog ran off\n", "no header"),
        ("ragged.csv", "id,text\n1,a\n2,b\n3,c,d\n", "line 4"),
        ("open.csv", 'id,text\n1,"never closed\n2,b\n', "line 3"),
        ("array.json", '[{"text": "a"}]', "line 1.*not a JSON object"),
        ("cut.jsonl", '{"text": "a"}\n{"text": "b', "line 2"),
        ("list.jsonl", '{"text": ["a"]}', "not a string"),
        ("cut.parquet", "PAR1", "as Parquet"),
    ],
)
def test_ambiguous_tables_are_explained(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(lmstore.LmstoreError, match=message):
        read(tmp_path / name)


def test_a_frame_ingests_like_its_texts(make):
    assert contents(make(FRAME.assign(other=[object()] * 3))) == contents(make(TEXTS))


@pytest.mark.parametrize("source", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("target", ["tsv", "jsonl.gz", "parquet"])
def test_scores_go_beside_the_other_columns(cats, cli, tmp_path, source, target):
    content = {"csv": CSV.encode(), "jsonl": JSONL.encode(), "parquet": FRAME.to_parquet()}[source]
    (tmp_path / f"in.{source}").write_bytes(content)
    output = tmp_path / f"out.{target}"
    assert cli("score", tmp_path / f"in.{source}", "--output", output, "--db", cats.path).code == 0
    expected = pd.concat([FRAME, cats.model().score(TEXTS)], axis=1)
    if target == "tsv":
        found = pd.read_csv(output, sep="\t", dtype={"id": str})
        expected.loc[2, "text"] = "'=1+1"
    elif target == "parquet":
        found = pd.read_parquet(output)
    else:
        found = pd.DataFrame(map(json.loads, io.BytesIO(gzip.decompress(output.read_bytes()))))
    assert found.to_dict("list") == expected.to_dict("list")


def test_json_rows_keep_their_bytes(cats, tmp_path):
    lines = ['{"text": "a cat", "tokens": 1.50, "big": 123456789012345678901234567890}', "{ }"]
    (tmp_path / "in.jsonl").write_text("\n".join(lines))
    cats.model().write_scores(tmp_path / "in.jsonl", tmp_path / "out.jsonl")
    written = (tmp_path / "out.jsonl").read_text().splitlines()
    assert written[0].startswith(lines[0][:-1])
    assert [json.loads(line)["lm_tokens"] for line in written] == [3, 0]


def test_output_never_destroys_a_store_or_an_input(cats, copy, tmp_path):
    source, output = tmp_path / "in.jsonl", tmp_path / "out.csv"
    source.write_text(JSONL + "broken\n")
    output.write_text("old")
    store = lmstore.open(copy(cats, "store.parquet"))
    for target in (source, store.path):
        with pytest.raises(lmstore.UsageError, match="would destroy"):
            store.model().write_scores(source, target)
    with pytest.raises(lmstore.InputError):
        store.model().write_scores(source, output)
    assert output.read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 3
