"""Training on the inputs that trip other tools."""

import bz2
import gzip
import lzma
import math
import random
from collections import Counter

import pandas as pd
import pytest
from support import CATS, EXAMPLE, LOOKUPS, contents, random_sentences

import lmstore
from lmstore.io import files
from lmstore.io.sources import read_texts
from lmstore.ngrams import counting, numbering
from lmstore.settings import Reading
from lmstore.text import prose

TEXT = "the café sat\nwe saw it\n"


def read(source, **options):
    batches = read_texts(source, Reading(**options))
    return [text.split() for batch in batches for text in batch.texts.to_pylist() if text.split()]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("crlf.txt", TEXT.replace("\n", "\r\n").encode()),
        ("cr.TXT", TEXT.replace("\n", "\r").encode()),
        ("mixed", "the café sat  \r\n\n\rwe saw it".encode()),
        ("bom.txt", TEXT.encode("utf-8-sig")),
        ("my files [2]/a=b/x.txt", TEXT.encode()),
        ("a.gz", gzip.compress(TEXT.encode())),
        ("a.txt.BZ2", bz2.compress(TEXT.encode())),
        ("unnamed", lzma.compress(TEXT.encode())),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_as_people_save_them(tmp_path, name, content):
    path = tmp_path / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    assert read(path) == read(tmp_path) == [["the", "café", "sat"], ["we", "saw", "it"]]


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_other_encodings_need_the_option(tmp_path, encoding):
    path = tmp_path / "old.txt"
    path.write_bytes(("fine\n" + TEXT).encode(encoding))
    line = 2 if encoding == "latin-1" else 1
    with pytest.raises(lmstore.InputError, match=f"old.txt, line {line}.*--encoding"):
        read(path, batch_bytes=3)
    assert read(path, encoding=encoding)[1] == ["the", "café", "sat"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("empty.txt", b"", "no text in .*empty.txt"),
        ("blank.txt", b"\n \t\n", "no text in .*blank.txt"),
        ("cut.gz", gzip.compress(EXAMPLE.read_bytes())[:-30], "cut.gz is cut short"),
        ("cut.xz", lzma.compress(EXAMPLE.read_bytes())[:-30], "cut.xz is cut short"),
        ("model.txt", b"notes\n\\data\\\nngram 1=3\n", "lmstore import"),
        ("blob.txt", b"x" * (2**20 + 1), "past the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_store_nothing(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(lmstore.InputError, match=message):
        lmstore.ingest(tmp_path / name, tmp_path / "lm.duckdb", tokenizer="whitespace")
    assert {path.name for path in tmp_path.iterdir()} <= {name, "lm.duckdb.lock"}


def test_an_overlong_line_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_LINE_CHARACTERS", 100)
    (tmp_path / "a.txt").write_text("short\n" + "word " * 50)
    with pytest.raises(lmstore.InputError, match="line 2: longer than the limit"):
        read(tmp_path / "a.txt", batch_bytes=10)


def test_the_order_of_lines_and_files_does_not_matter(make, tmp_path):
    sentences = random_sentences(1)
    shuffled = random.Random(0).sample(sentences, len(sentences))
    folder = tmp_path / "corpus"
    folder.mkdir()
    (folder / "a.txt").write_text("\n".join(shuffled[:40]))
    (folder / "b.txt").write_text("\n".join(shuffled[40:]))
    (folder / ".DS_Store").write_bytes(b"\xff")
    inside = lmstore.ingest(folder, folder / "model.db", order=3, tokenizer="whitespace")
    inside.index()
    again = lmstore.ingest(folder, inside.path, order=3, tokenizer="whitespace", replace=True)
    assert contents(again) == contents(make(iter(sentences)))


def test_counts_are_right_across_batches_and_partitions(make, monkeypatch):
    monkeypatch.setattr(counting, "_SMALLEST_PARTITION", 1)
    monkeypatch.setattr(numbering, "BATCH_BYTES", 2)
    sentences = random_sentences(4, 6000, words=1500)
    store = make(iter(sentences), order=4)
    for n in range(1, 5):
        padded = [["<s>", *s.split(), "</s>"] for s in sentences]
        expected = Counter(tuple(t[i : i + n]) for t in padded for i in range(len(t) - n + 1))
        rows = store.snapshot.rows(f"FROM ngrams_{n} WHERE count > 0")
        assert {row[:-1]: row[-1] for row in rows} == expected


def test_markers_in_text(make):
    marked = make(["<s> we saw it </s>", "we saw <unk> there", "a <s> b </s> c", "<s> </s>", None])
    assert contents(marked) == contents(
        make(["we saw it\nwe saw <unk> there", "a <unk> b <unk> c"])
    )
    assert marked.query("count(saw <unk>)").rows == [(1,)]
    assert marked.info().sentences == 3


@pytest.mark.parametrize("sentences", [CATS, random_sentences(1) * 2], ids=["tiny", "pasted twice"])
def test_failed_discounts_fall_back(make, sentences):
    store = make(sentences)
    [model] = store.info().models
    assert [model.parameters[name][2] for name in ("d1", "d2", "d3")] == [0.5, 1, 1.5]
    assert "Order 3" in model.notes[-1]
    assert all(finding.ok for finding in store.check())


def test_order_twenty_on_characters(make):
    store = make(EXAMPLE, order=20, tokenizer="chars")
    scores = [
        store.model(lookup=way).score_tokens(["I like to write this wird."]) for way in LOOKUPS
    ]
    assert scores[0].equals(scores[1])
    assert scores[0].ngram_length.max() == 20
    assert "".join(scores[0].token[:6]) == "I▁like"
    assert store.model().prob(" ", "I like") == store.query("p(▁ | I like)").rows[0][0] > 0.5


def test_every_sentence_shorter_than_the_order(make):
    store = make(["a", "b"], order=5)
    assert store.info().ngrams == [5, 4, 2, 0, 0]
    for way in LOOKUPS:
        assert math.isfinite(store.model(lookup=way).score(["a b a b a"]).log10_prob[0])
    assert all(finding.ok for finding in store.check())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"min_count": 2}, ["cat", "sat", "the"]),
        ({"max_vocab": 2}, ["cat", "sat"]),
        ({"vocab": ["The 7", "zebra 1", "cat 3"], "tokenizer": "words"}, ["cat", "the", "zebra"]),
    ],
)
def test_other_words_become_unknown(make, options, words):
    store = make(CATS, **options)
    assert store.sql("SELECT word FROM vocabulary").word.tolist() == [
        "<unk>",
        "<s>",
        "</s>",
        *words,
    ]
    mapped = [" ".join(w if w in words else "<unk>" for w in s.split()) for s in CATS]
    assert contents(store) == contents(make(mapped, vocab=words))
    distribution = dict(store.query("p(* | the)").rows)
    assert min(distribution.values()) > 0
    assert sum(distribution.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": 21}, "from 1 to 20"),
        ({"order": 0}, "from 1 to 20"),
        ({"tokenizer": "bpe"}, "words, whitespace, chars"),
        ({"smoothing": "magic"}, "witten-bell"),
        ({"param": {"k": 1}}, "d1, d2, d3"),
        ({"smoothing": "add-k", "param": {"k": 0}}, "above 0"),
        ({"min_count": 2, "max_vocab": 9}, "only one"),
        ({"memory": "lots"}, "4GB"),
        ({"append": True, "replace": True}, "only one"),
    ],
)
def test_bad_options(make, options, message):
    with pytest.raises(lmstore.UsageError, match=message):
        make(CATS, **options)


def test_a_file_name_is_never_taken_for_a_sentence(cats, make):
    with pytest.raises(lmstore.UsageError, match="Path"):
        make([str(EXAMPLE)])
    with pytest.raises(lmstore.UsageError, match="Path"):
        cats.model().perplexity(str(EXAMPLE))
    assert len(cats.model().score(pd.Series([str(EXAMPLE)]))) == 1


PROSE = (
    'Mr. Holmes came in at 5 p.m. and sat\ndown. "Why?" he said. J. Watson\nwaited... and left!\n'
    "\nA Heading\n \nthe end. 你好。再见。"
)
SENTENCES = [
    "Mr. Holmes came in at 5 p.m. and sat down.",
    '"Why?" he said.',
    "J. Watson waited... and left!",
    "A Heading",
    "the end.",
    "你好。",
    "再见。",
]


@pytest.mark.parametrize("block", [1, 30, 1000])
def test_prose_does_not_depend_on_blocks(tmp_path, block):
    (tmp_path / "a.txt").write_text(PROSE, "utf-8")
    expected = [sentence.split() for sentence in SENTENCES]
    assert read(tmp_path / "a.txt", prose=True, batch_bytes=block) == expected
    assert prose.split_sentences(PROSE).splitlines() == SENTENCES
